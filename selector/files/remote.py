"""What remote files share: retries while a failure may pass, and a download that goes on from where it broke."""

import contextlib
import functools
import http.client
import io
import itertools
import random
import re
import ssl
import textwrap
import time
from abc import abstractmethod
from collections.abc import Callable, Generator
from email.utils import mktime_tz, parsedate_tz
from typing import IO, Any, TypeVar
from urllib.error import URLError

from selector.errors import DataError, SelectorError
from selector.files.sources import Source
from selector.files.urls import without_secrets
from selector.progress import log

HEAD_BYTES = 16 << 10  # enough to tell the format by

ATTEMPTS = 10
# Common Crawl asks for up to 1,000 retries of a 503, at least a second apart: https://status.commoncrawl.org
BUSY_RETRIES = 1000
FIRST_WAIT, LONGEST_WAIT = 1, 15  # seconds; each wait is random, from the first up to a limit that doubles
QUIET_SECONDS, MOST_SECONDS = 10, 5 * 3600  # of waiting in all: before we say so, and before we give up
BUSY_STATUSES = (429, 503)
PASSING_STATUSES = (408, 500, 502, 504, *BUSY_STATUSES)
LASTING_ERRORS = (
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
    http.client.InvalidURL,
    ssl.SSLCertVerificationError,
)
# The clients' own errors go by name, since any may be missing. The Hub's is built on requests, httpx or httpx2.
PASSING_NAMES = {
    *("OSError", "HTTPException", "error_temp"),  # the standard library, and requests
    *("TimeoutException", "NetworkError", "RemoteProtocolError", "ProxyError"),  # httpx
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("ConnectionError", "HTTPClientError"),  # botocore
}
LASTING_NAMES = {"OfflineModeIsEnabled"}
BARE_QUERY = re.compile(r"\?[\w.%-]+=\S*")  # plug-ins quote paths without their schemes
QUOTA_RESET = re.compile(r"\br=0\s*;\s*t=(\d+)")  # in the Hub's RateLimit header
Result = TypeVar("Result")
Body = Generator[bytes, None, None]  # closing it ends the connection

_jitter = random.Random()  # not the caller's generator, whose draws should not depend on the network


class Remote(Source):
    """Each pass over the pool downloads it again, so nothing has to fit on the local disk."""

    has_ranges = True

    @abstractmethod
    def fetch(self, start: int, end: int | None) -> Body:
        """Make one attempt to yield the bytes from `start`. It may stop before `end`, or go beyond."""

    def open(self, again: bool) -> IO[bytes]:
        return Download(self)  # type: ignore[return-value]

    def check_before_resuming(self) -> None:
        self.check_unchanged()


class Download(io.RawIOBase):
    def __init__(self, source: Remote) -> None:
        self._source = source
        self._body: Body | None = None
        self._unread = memoryview(b"")  # of the body's last block
        self._position = 0
        self._last_jump: int | None = None
        self._has_failed = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._source.has_ranges

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if not self.seekable():
            raise io.UnsupportedOperation(f"the server of {self._source.name} does not send ranges")
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._source.size or 0}
        position = origins[whence] + offset
        if position < 0:
            raise OSError(f"cannot seek before the start of {self._source.name}")
        if position != self._position:
            self._hang_up()
            self._position = self._last_jump = position
        return position

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, unless the file ends. The count of attempts starts afresh whenever bytes arrive."""
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view) and (self._source.size is None or self._position < self._source.size):
            attempt = functools.partial(self._attempt, len(view) - filled)
            block = self._unread or memoryview(with_retries(attempt, "read", self._source.name))
            if not block:
                break
            count = min(len(block), len(view) - filled)
            view[filled : filled + count], self._unread = block[:count], block[count:]
            filled += count
            self._position += count
        return filled

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _attempt(self, wanted: int) -> bytes:
        try:
            if self._has_failed:
                self._source.check_before_resuming()
            self._has_failed = False
            return self._receive(wanted)
        except Exception:
            self._has_failed = True
            self._hang_up()
            raise

    def _receive(self, wanted: int) -> bytes:
        if self._body and ((data := next(self._body, b"")) or self._source.size is None):
            return data
        self._hang_up()
        self._body = self._source.fetch(self._position, self._end_of_request(wanted))
        data = next(self._body, b"")
        if not data and self._source.size is not None:
            raise ConnectionError(f"the data stops at byte {self._position:,} of {self._source.size:,}")
        return data

    def _end_of_request(self, wanted: int) -> int | None:
        """A reader that goes straight on gets all the rest. One that jumps gets little more than it asks for."""
        if self._last_jump is not None:
            return self._position + max(wanted, (self._position - self._last_jump) // 4)
        return None if self._position else max(wanted, HEAD_BYTES)

    def _hang_up(self) -> None:
        if self._body:
            self._body.close()
        self._body, self._unread = None, memoryview(b"")


class Refused(DataError):
    """The store has answered, and would answer the same again."""


def with_retries(action: Callable[[], Result], verb: str, name: str) -> Result:
    """Return what `action` returns. If it keeps failing, the error says that we cannot `verb` the file `name`."""
    faults, waited, longest = 0, 0.0, FIRST_WAIT
    for attempt in itertools.count(1):
        try:
            return action()
        except SelectorError:
            raise
        except Exception as error:  # each plug-in has errors of its own, and their tracebacks may show secrets
            failure = Failure(error)
        problem = f"cannot {verb} {name} ({failure.reason()})"
        if not failure.may_pass():
            raise Refused(f"{problem}; {failure.remedy()}")
        faults = 0 if failure.status in BUSY_STATUSES else faults + 1
        if faults == ATTEMPTS or attempt > BUSY_RETRIES:
            break
        wait = max(_jitter.uniform(FIRST_WAIT, longest), failure.asked_wait())
        if waited + wait > MOST_SECONDS:
            raise DataError(f"{problem}; the server is busy for another {wait:,.0f} seconds, so run again after that")
        if waited <= QUIET_SECONDS < waited + wait:
            limit = f"{ATTEMPTS} attempts" if faults else f"{MOST_SECONDS // 3600} hours"
            log.warning(f"{problem}; waiting {wait:,.0f} s, and trying again for up to {limit} in all")
        time.sleep(wait)
        waited, longest = waited + wait, min(2 * longest, LONGEST_WAIT)
    raise DataError(
        f"{problem}; gave up after {attempt:,} attempts, so check the server and the network, and run again"
    )


class Failure:
    """Plug-ins wrap the errors of their HTTP clients, so the server's answer may be with a cause."""

    def __init__(self, error: BaseException) -> None:
        self.errors: list[BaseException] = []  # the one that was raised, and then its causes
        cause: object = error
        while isinstance(cause, BaseException) and cause not in self.errors:
            self.errors.append(cause)
            cause = cause.reason if isinstance(cause, URLError) else cause.__cause__
        answers = [each for each in map(_answer, self.errors) if isinstance(each[0], int) and each[0] >= 300]
        status, headers = answers[0] if answers else (None, None)
        self.status: int | None = status
        self.headers: dict[str, str] = {name.lower(): value for name, value in (headers or {}).items()}

    def may_pass(self) -> bool:
        if self.status:
            return self.status in PASSING_STATUSES
        kinds = {kind.__name__ for error in self.errors for kind in type(error).__mro__}
        if kinds & LASTING_NAMES or any(isinstance(error, LASTING_ERRORS) for error in self.errors):
            return False
        return bool(kinds & PASSING_NAMES)

    def asked_wait(self) -> float:
        """Return the seconds that the server asks us to wait. A date is by the server's clock, if it tells that."""
        asked = self.headers.get("retry-after", "").strip()
        if asked.isdecimal():
            return float(asked)
        if then := _time_of(asked):
            return then - (_time_of(self.headers.get("date", "")) or time.time())
        reset = QUOTA_RESET.search(self.headers.get("ratelimit", ""))
        return float(reset[1]) if reset else 0

    def reason(self) -> str:
        error = self.errors[0]
        said = BARE_QUERY.sub("", without_secrets(str(error)))
        reason = textwrap.shorten(said, 300, placeholder="...") or type(error).__name__
        if isinstance(error, FileNotFoundError) and not self.may_pass():
            reason = f"not found: {reason}"
        advice = without_secrets(self.headers.get("x-error-message", ""))  # the Hub's, which is never cut short
        return reason if advice in reason else f"{reason}: {advice}"

    def remedy(self) -> str:
        if self.headers.get("x-error-code") == "GatedRepo":
            return "ask for access on the repository's page, and set HF_TOKEN or log in"
        if isinstance(self.errors[0], PermissionError) or self.status in (401, 403):
            return "check the credentials, or whether the link has expired"
        return "check the URL and the settings for its scheme"


def _answer(error: BaseException) -> tuple[Any, Any]:
    """Return the HTTP status and headers, if the error has them."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders")
    if hasattr(response, "status_code"):  # requests and httpx
        return response.status_code, response.headers  # type: ignore[union-attr]
    return getattr(error, "status", None), getattr(error, "headers", None)  # urllib and aiohttp


def _time_of(date: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        if parts := parsedate_tz(date):
            return mktime_tz(parts)
    return None
