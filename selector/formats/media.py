"""Pictures, sounds and films in records. They tell records apart, but their paths and Base64 are not text."""

import re
from typing import Any

SUFFIXES = "jpg jpeg png gif webp bmp tif tiff heic avif wav mp3 flac ogg opus m4a aac mp4 webm avi mov mkv".split()  # noqa: SIM905
_KINDS = "image|img|picture|photo|screenshot|audio|video|media|multimedia|inline_?data|file_?data"
_ASPECTS = r"url|uri|path|file|name|id|data|bytes|b64|base64|\d+"
NAME = re.compile(rf"(input_|output_)?({_KINDS}|{'|'.join(SUFFIXES)})s?(_?({_ASPECTS})s?)*", re.IGNORECASE)
FILE = re.compile(rf"\S+\.({'|'.join(SUFFIXES)})", re.IGNORECASE | re.ASCII)
BASE64 = re.compile(r"(?=.*?\d)(?=.*?[a-z])(?=.*?[A-Z])[\w+/-]{200,}=*", re.ASCII)  # a genome has no such mixture
INLINE = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[\w+/=-]*|<(img|image|audio|video)>[^<>\s]+</\1>", re.ASCII)


def is_media_name(name: Any) -> bool:
    return isinstance(name, str) and bool(NAME.fullmatch(name))


def is_media_part(part: dict[str, Any]) -> bool:
    return is_media_name(part.get("type"))


def is_media_file(text: str) -> bool:
    return " " not in text and bool(FILE.fullmatch(text))


def media_in(text: str) -> list[str]:
    """Return the parts of a message's text that stand for media."""
    if is_media_file(text) or (" " not in text and BASE64.fullmatch(text)):
        return [text]
    return [found[0] for found in INLINE.finditer(text)] if ";base64," in text or "</" in text else []


def without_media(text: str) -> str:
    for found in media_in(text):
        text = text.replace(found, " ", 1)
    return text
