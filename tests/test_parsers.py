import random

import pytest
from parsers import CHECKS


@pytest.mark.parametrize("name", CHECKS)
def test_a_parser_agrees_with_its_reference(name):
    for seed in range(1000):
        CHECKS[name](random.Random(seed))
