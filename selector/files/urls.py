"""Tell URLs from local paths, and keep their secrets out of sight."""

import os
import re

from selector.errors import UsageError

URL = re.compile(r"[a-z][\w+.:-]*://", re.IGNORECASE)
WEB = re.compile(r"https?://", re.IGNORECASE)
LOCAL = re.compile(r"^(?:file|local)://(?:localhost(?=/))?", re.IGNORECASE)
SQUEEZED = re.compile(r"([a-z][a-z\d+]+:)/(?!/)")  # what pathlib makes of a URL

PASSWORD = re.compile(r"(?<=://)[^/?#\s]*@")
# One with a space, or with a / ? or # that a parser takes for the end of the host. What follows its colon is no port.
UNESCAPED_PASSWORD = re.compile(r"(?<=://)[^/?#\s:@\[]*:(?!\d*[/\s:]|\d+[?#,;')])(?:(?!://)[^@\n])*@")
REST_OF_WORD = r"(?:[^\s']|'(?=\S))*"
REST_OF_QUERY = rf"{REST_OF_WORD}(?:(?:(?!://).)*&[\w.%-]+={REST_OF_WORD})?"  # a value may have spaces
WEB_QUERY = re.compile(r"(https?://[^\s?#]*)[?#]" + REST_OF_QUERY, re.IGNORECASE)
OTHER_QUERY = re.compile(r"(://.*?)\?[\w.%-]+=" + REST_OF_QUERY)  # a bare `?` is a wildcard there


def is_remote(path: str | os.PathLike[str]) -> bool:
    name = os.fspath(path)
    return bool(URL.match(name)) and not LOCAL.match(name)


def can_be_written(path: str) -> bool:
    return not (is_remote(path) and (WEB.match(path) or "::" in path or "?" in path))


def local_path(path: str | os.PathLike[str]) -> str:
    """Return a path that is not remote as the operating system knows it, without any `file://`."""
    name = os.fspath(path)
    squeezed = SQUEEZED.match(name)
    if squeezed and not os.path.isdir(squeezed[1]):
        raise UsageError(f"{squeezed[0]}... is a URL that has lost a slash; give it as a string with ://, not a Path")
    return LOCAL.sub("", name)


def local_folder(path: str | os.PathLike[str], option: str) -> str:
    """Return the path of a folder that needs locks, and so cannot be remote."""
    if is_remote(path):
        shown = without_secrets(os.fspath(path))
        raise UsageError(f"{option} cannot be remote, as {shown} is; give a folder on a local or mounted disk")
    return local_path(path)


def check_password(url: str) -> None:
    """Refuse a URL whose password would be taken for a port and a path, and so be shown or sent to another host."""
    if UNESCAPED_PASSWORD.search(PASSWORD.sub("", url)):
        is_web = WEB.match(url.rpartition("::")[2])  # fsspec decodes no escapes
        remedy = "write these as %20, %2F, %3F and %23" if is_web else "give it in the settings of the fsspec plug-in"
        raise UsageError(f"{without_secrets(url)}: its password has a space, /, ? or #; {remedy}")


def without_secrets(text: str) -> str:
    """Take the passwords and signed queries out of all the URLs in a text."""
    text = UNESCAPED_PASSWORD.sub("", PASSWORD.sub("", text))
    text = WEB_QUERY.sub(r"\1", text)
    return OTHER_QUERY.sub(r"\1", text)
