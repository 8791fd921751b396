"""Look into the places that outputs go to, on disk or in a store."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from selector.files.remote import open_file
from selector.files.urls import is_remote, local_path

if TYPE_CHECKING:
    from selector.files.uploads import Place


class Step(NamedTuple):
    """One change to what others can see: an output takes its name, or a file goes."""

    path: str
    removes: bool = False


def place_of(url: str | os.PathLike[str]) -> "Place":
    from selector.files.uploads import Place

    return Place(os.fspath(url))


def address_of(folder: str) -> str:
    """Return the same for all the spellings of a folder."""
    if not is_remote(folder):
        return os.path.realpath(local_path(folder)).replace(os.sep, "/")
    place = place_of(folder)
    return f"{place.scheme}://{place.filesystem.storage_options.get('host', '')}/{place.path}"


def is_folder_now(path: str | os.PathLike[str]) -> bool:
    return place_of(path).is_folder() if is_remote(path) else os.path.isdir(local_path(path))


def names_in(folder: str) -> list[str]:
    return place_of(folder).names() if is_remote(folder) else os.listdir(local_path(folder))


def status_of(path: str) -> os.stat_result | None:
    if is_remote(path):
        place = place_of(path)
        return place.status(place.path)
    return os.stat(path) if os.path.exists(path) else None


def read(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def remove(path: str) -> None:
    if is_remote(path):
        place_of(path).remove()
    else:
        Path(path).unlink(missing_ok=True)
