"""An ordered map over several streams, which threads read side by side.

A stream can be read by only one thread at a time. So a thread takes from the earliest stream that is free, and opens
the next only when none is. Slow reading, such as decompressing, thus spreads over as many streams as it needs, and
few results come before their turn.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from selector.files.spool import Spool

# For each worker: the results of the first stream that may wait, those of all streams, and the streams.
WAITING_IN_TURN, WAITING, OPEN_STREAMS = 2, 256, 2
SMALL_BYTES = 32 << 10  # a larger result that comes before its stream's turn waits on disk
END = object()


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item")
Result = TypeVar("Result", bound=Sized)
Outcome = Callable[[], Any]  # returns a result or END, or raises


def map_streams(
    function: Callable[[Item], Result], streams: Sequence[Iterator[Item]], workers: int
) -> Iterator[tuple[int, Result]]:
    """Yield the number of the stream and the result for each item, in order. Errors are raised in their turn.

    Threads are daemons, so that Ctrl-C need not wait for them.
    """
    if workers == 1:
        for number, items in enumerate(streams):
            yield from ((number, function(item)) for item in items)
        return
    shared = _Shared(function, streams, workers)
    for _ in range(workers):
        threading.Thread(target=shared.work, daemon=True).start()
    try:
        for number in range(len(streams)):
            while (result := shared.next_outcome()()) is not END:
                yield number, result
            shared.end_turn()
    finally:
        shared.stop()


@dataclass
class _Stream:
    number: int
    is_free: bool = True  # neither being read nor spent
    started: int = 0  # items that workers have taken
    delivered: int = 0
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by the number of the item
    early: Spool[list[Any]] = field(default_factory=Spool)

    @property
    def waiting(self) -> int:
        return self.started - self.delivered


class _Shared(Generic[Item, Result]):
    """What the threads share. Its one lock is never held while reading or computing."""

    def __init__(self, function: Callable[[Item], Result], streams: Sequence[Iterator[Item]], workers: int) -> None:
        self._function, self._streams, self._workers = function, streams, workers
        self._open = [_Stream(0)]  # the first is the one whose turn it is
        self._waiting = 0
        self._is_stopped = not streams
        lock = threading.Lock()
        self._has_work, self._has_outcome = threading.Condition(lock), threading.Condition(lock)

    def next_outcome(self) -> Outcome:
        with self._has_outcome:
            first = self._open[0]
            self._has_outcome.wait_for(lambda: first.delivered in first.outcomes)
            first.delivered += 1
            self._waiting -= 1
            self._has_work.notify()
            return first.outcomes.pop(first.delivered - 1)

    def end_turn(self) -> None:
        with self._has_work:
            following = self._open[0].number + 1
            self._open = self._open[1:] or [_Stream(following)]
            self._is_stopped = following == len(self._streams)
            self._has_work.notify()

    def stop(self) -> None:
        with self._has_work:
            self._is_stopped = True
            self._has_work.notify_all()

    def work(self) -> None:
        while claimed := self._claim():
            stream, item = claimed
            try:
                outcome = self._outcome(stream)
            except BaseException as error:
                outcome = functools.partial(_raise, error)
            with self._has_outcome:
                stream.outcomes[item] = outcome
                self._has_outcome.notify()

    def _claim(self) -> tuple[_Stream, int] | None:
        """Wait for a stream to read from, and return it with the number of its next item."""
        with self._has_work:
            while not self._is_stopped:
                if stream := self._stream_to_read():
                    stream.is_free = False
                    stream.started += 1
                    self._waiting += 1
                    self._has_work.notify()  # there may be work for one more
                    return stream, stream.started - 1
                self._has_work.wait()
        return None

    def _stream_to_read(self) -> _Stream | None:
        first, following = self._open[0], self._open[-1].number + 1
        if first.waiting >= WAITING_IN_TURN * self._workers:  # whoever takes the results is the slowest
            return None
        if self._waiting >= WAITING * self._workers:
            return first if first.is_free else None
        free = next((stream for stream in self._open if stream.is_free), None)
        if free or following == len(self._streams) or len(self._open) >= OPEN_STREAMS * self._workers:
            return free
        self._open.append(_Stream(following))
        return self._open[-1]

    def _outcome(self, stream: _Stream) -> Outcome:
        item: Any = next(self._streams[stream.number], END)
        if item is END:
            return lambda: END
        with self._has_work:
            stream.is_free = True
            self._has_work.notify()
        result = self._function(item)
        if result.nbytes <= SMALL_BYTES or stream is self._open[0]:
            return lambda: result
        position = stream.early.append([result])
        return lambda: stream.early.at(position)[0]


def _raise(error: BaseException) -> None:
    raise error
