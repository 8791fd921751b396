"""Start Ray tasks, and take their results in order."""

import collections
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from selector.errors import DataError

RETRIES = 5
TASKS_PER_CORE = 4  # under way at once


def packed(value: Any) -> bytes:
    """Arrays that Ray unpacks itself are read-only, and Numba would compile every kernel again for them."""
    return pickle.dumps(value, protocol=4)


class Tasks:
    """Tasks return `packed` values, and `get` is the driver's only way to them."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray

    @property
    def cores(self) -> int:
        return max(int(self._ray.cluster_resources().get("CPU", 1)), 1)

    def remote(self, function: Callable[..., Any], **options: Any) -> Any:
        """Return a function that starts a task, and returns the reference to its result.

        By default Ray ends a worker after each task that took a GPU, and the model would be loaded again for each.
        """
        return self._ray.remote(max_retries=RETRIES, max_calls=0, **options)(function).remote

    def put(self, value: Any) -> Any:
        """Ray's own pickler also sends a user's scoring function that the workers could not import."""
        return self._ray.put(self._ray.cloudpickle.dumps(value, protocol=4))

    def get(self, reference: Any) -> Any:
        try:
            return pickle.loads(self._ray.get(reference))
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            raise DataError(f"Ray gave up on a task ({' '.join(str(error).split())[:200]}); run again") from error

    def in_order(self, references: Iterable[Any]) -> Iterator[Any]:
        """Tasks start as their references are taken, a few ahead of the results."""
        ahead = TASKS_PER_CORE * self.cores
        waiting: collections.deque[Any] = collections.deque()
        try:
            for reference in references:
                waiting.append(reference)
                if len(waiting) > ahead:
                    yield self.get(waiting.popleft())
            while waiting:
                yield self.get(waiting.popleft())
        finally:  # after a failure, none may go on writing
            for reference in waiting if self._ray.is_initialized() else ():
                self._ray.cancel(reference, force=True)
