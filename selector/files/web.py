"""Files on web servers.

This uses urllib because it sends a URL as it is, obeys the proxy variables, and gives up every byte that came before a
connection broke. urllib3 rewrites a URL's escapes, and aiohttp drops what it had buffered.
"""

import base64
import re
import string
import urllib.request
from http import HTTPStatus
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote_to_bytes, urlsplit

from selector.errors import DataError
from selector.files.remote import Body, Remote, with_retries
from selector.files.urls import PASSWORD, check_password

DEFAULT_PORTS = {"http": 80, "https": 443}
PIECE_BYTES = 1 << 18
TIMEOUT = 120  # seconds of silence
CONTENT_RANGE = re.compile(r"bytes[ =](\d+)-\d+/(\d+)?")


class WebFile(Remote):
    """Only GET is used, since a signature is for one method and some servers have no HEAD."""

    def __init__(self, url: str) -> None:
        check_password(url)
        self._url = url
        self.name = re.split("[?#]", PASSWORD.sub("", url, count=1))[0]
        self.has_secret = self.name != url
        self.version, self.has_ranges = with_retries(self._probe, "read", self.name)
        self.size = self.version[0]

    def current_version(self) -> tuple[Any, ...]:
        return with_retries(self._probe, "read", self.name)[0]

    def check_unchanged(self) -> None:
        self._compare(self.current_version())

    def check_before_resuming(self) -> None:
        """There is nothing to do, since `fetch` checks each answer."""

    def fetch(self, start: int, end: int | None) -> Body:
        last = "" if end is None else min(end, self.size or 0) - 1
        try:
            response = self._get({"Range": f"bytes={start}-{last}"} if self.has_ranges else {})
        except HTTPError as error:
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise self.changed() from None
            raise
        with response:
            self._compare(_version(response))
            if self.size is None:  # without it, a broken connection would pass for the end
                self.size = _span(response)[1]
            _skip(response, start - _span(response)[0])
            while data := response.read1(PIECE_BYTES):
                yield data

    def _probe(self) -> tuple[tuple[Any, ...], bool]:
        """Return the file's version, and whether the server sends ranges of it."""
        try:
            response = self._get({"Range": "bytes=0-0"})
        except HTTPError as error:
            if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
            response = self._get({})  # the file is empty
        with response:
            version = _version(response)
            return version, response.status == HTTPStatus.PARTIAL_CONTENT and version[0] is not None

    def _compare(self, version: tuple[Any, ...]) -> None:
        """A server need not repeat every header in every answer."""
        if any(old != new for old, new in zip(self.version, version) if None not in (old, new)):
            raise self.changed()

    def _authorization(self) -> str | None:
        parts = urlsplit(self._url)
        if parts.username is None:
            return None
        return "Basic " + base64.b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()

    def _get(self, headers: dict[str, str]) -> Any:
        url = PASSWORD.sub("", self._url, count=1) if urlsplit(self._url).username is not None else self._url
        url = quote(url, safe=string.punctuation)  # only what cannot be sent at all, such as a space
        credentials = _Credentials(url, self._authorization())
        cookies = urllib.request.HTTPCookieProcessor(CookieJar(_OwnCookies()))
        request = urllib.request.Request(url, headers={"User-Agent": "corpus-selector", **headers})
        try:
            return urllib.request.build_opener(credentials, cookies).open(request, timeout=TIMEOUT)
        except HTTPError as error:
            error.close()  # it holds the connection
            if error.code == HTTPStatus.UNAUTHORIZED and credentials.are_withheld_from(error.url):
                raise DataError(
                    f"cannot read {self.name}: it redirects to {_origin(error.url)}, which asks for credentials "
                    "that were not given for it; if you trust it, give the file's URL there"
                ) from None
            raise


class _Credentials(urllib.request.HTTPRedirectHandler):
    """Keeps credentials to their scheme, host and port. urllib's own handler takes http://host for https://host."""

    def __init__(self, url: str, authorization: str | None) -> None:
        self._origin, self._authorization = _origin(url), authorization

    def are_withheld_from(self, url: str) -> bool:
        return self._authorization is not None and _origin(url) != self._origin

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._authorization and not self.are_withheld_from(request.full_url):
            request.add_unredirected_header("Authorization", self._authorization)
        return request

    https_request = http_request

    def redirect_request(self, request: urllib.request.Request, *answer: Any) -> Any:  # type: ignore[override]
        request.remove_header("Proxy-authorization")  # urllib would copy it, though the next server may have no proxy
        return super().redirect_request(request, *answer)


class _OwnCookies(DefaultCookiePolicy):
    """A cookie may stand for the password. It goes back to its origin, or over HTTPS to the domain that it names."""

    def set_ok(self, cookie: Cookie, request: urllib.request.Request) -> bool:
        cookie.set_nonstandard_attr("origin", _origin(request.full_url))
        return super().set_ok(cookie, request)

    def return_ok(self, cookie: Cookie, request: urllib.request.Request) -> bool:
        origin = _origin(request.full_url)
        is_shared = cookie.domain_specified and origin.startswith("https:")
        return (is_shared or cookie.get_nonstandard_attr("origin") == origin) and super().return_ok(cookie, request)


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or DEFAULT_PORTS.get(parts.scheme)}"


def _span(response: Any) -> tuple[int, int | None]:
    """Return where in the file the response starts, and the file's size if it is stated."""
    if response.status == HTTPStatus.OK:
        return 0, response.length
    found = CONTENT_RANGE.match(response.headers.get("Content-Range", ""))
    if response.status != HTTPStatus.PARTIAL_CONTENT or not found:
        raise ValueError(f"the answer {response.status} {response.reason} is neither the file nor a stated part of it")
    return int(found[1]), int(found[2]) if found[2] else None


def _version(response: Any) -> tuple[Any, ...]:
    """Work directories hold these, in the places of `stores.MARKS`."""
    return _span(response)[1], response.headers["ETag"], None, None, response.headers["Last-Modified"]


def _skip(response: Any, count: int) -> None:
    """Pass over what a server without ranges sends again."""
    if count < 0:
        raise ValueError("the server sent another range than was asked for")
    while count:
        data = response.read1(min(count, PIECE_BYTES))
        if not data:
            raise ConnectionError("the connection breaks, and the server cannot resume a download")
        count -= len(data)
