import io

import numpy as np
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st
from samples import POOL

from selector.formats.strings import as_array
from selector.text.text import Text
from selector.text.tokenizers import SPACES, PieceTokenizer

SETTINGS = [{}, {"model_type": "bpe", "byte_fallback": True}, {"normalization_rule_name": "identity"}]
SETTINGS += [{"split_by_whitespace": False}, {"add_dummy_prefix": False}, {"remove_extra_whitespaces": False}]
WORDS = [*POOL[0].split(), *SPACES, " ", "  ", "▁", "\0", "\u200b", "\u0301", "ﬁ", "´", "Ω", "\ufeff", "<s>"]


@pytest.fixture(scope="module", params=SETTINGS, ids=str)
def both(request):
    model = io.BytesIO()
    settings = {"vocab_size": 400, "hard_vocab_limit": False, "minloglevel": 2} | request.param
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(POOL), model_writer=model, **settings)
    return PieceTokenizer(as_array(model.getvalue())), sentencepiece.SentencePieceProcessor(
        model_proto=model.getvalue()
    )


@given(st.lists(st.lists(st.sampled_from(WORDS)).map("".join), min_size=1))
def test_word_by_word_gives_sentencepieces_own_pieces(both, lines):
    (ours, theirs), text = both, Text.of(lines)
    tokens = ours.tokenize(text)
    expected = [theirs.id_to_piece(theirs.encode(line)) for line in text.strings.texts()]
    assert ours.spell(text, np.arange(len(tokens.hashes))) == [piece for line in expected for piece in [*line, "\n"]]
    assert tokens.counts.tolist() == list(map(len, expected))
