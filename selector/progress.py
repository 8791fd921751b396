"""Messages and progress bars. Both go to standard error, and both follow the `selector` logger's level."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

log = logging.getLogger("selector")


@contextlib.contextmanager
def progress(label: str | None, total: int | None, unit: str = "B") -> Iterator[Callable[[int], object]]:
    """Yields a function that advances the bar. Only a terminal gets one, and only once the work proves slow."""
    if not (label and log.isEnabledFor(logging.INFO) and sys.stderr and sys.stderr.isatty()):
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, leave=False, delay=0.3) as bar:
        yield bar.update
