"""What selector wrote into a corpus's folder is not more of the corpus."""

import os
from collections.abc import Iterable, Iterator

from selector.files.folders import Warn, passed_over
from selector.files.manifests import MANIFESTS, MARKS, SHARDS, WORK_LOCK, files_listed, side_files
from selector.files.sources import File, Source


def marks_around(sources: list[Source]) -> list[Source]:
    """Return the manifests and locks in the folders that hold these local files."""
    top = _common_folder(sources)
    parents = {os.path.dirname(source.name) for source in sources}
    folders = {top, *(folder for parent in parents for folder in _up_to(top, parent))}
    paths = (os.path.join(folder, name) for folder in sorted(folders) for name in MARKS)
    return [File(path) for path in paths if os.path.isfile(path)]


def without_own_outputs(found: list[Source], warn: Warn) -> list[Source]:
    """Take out the marks, and the outputs that they tell of, unless those are just what was asked for.

    They are if they lie in the topmost folder, or if there is nothing else.
    """
    sources = [source for source in found if os.path.basename(source.name) not in MARKS]
    top = _common_folder(sources)
    listed, beside_shards, work = set[tuple[str, str]](), set[tuple[str, str]](), set[str]()
    for mark in found:
        folder, name = os.path.split(mark.name)
        if name == WORK_LOCK:
            work.add(folder)
        elif name == SHARDS or (name in MANIFESTS and folder != top):
            with mark.open(again=True) as file:
                data = file.read()
            listed.update((folder, each) for each in files_listed(name, data) if folder != top)
            beside_shards.update((folder, each) for each in side_files(name, data))

    def is_work(source: Source) -> bool:
        return bool(work) and not work.isdisjoint(_up_to(top, os.path.dirname(source.name)))

    data_files = [each for each in sources if os.path.split(each.name) not in beside_shards and not is_work(each)]
    kept = [each for each in data_files if os.path.split(each.name) not in listed] or data_files or sources or found
    if len(kept) < len(sources):
        names = {source.name for source in kept}
        warn(passed_over([source.name for source in sources if source.name not in names], "selector's own output"))
    return kept


def _common_folder(sources: Iterable[Source]) -> str:
    return os.path.dirname(os.path.commonprefix([source.name for source in sources]))


def _up_to(top: str, folder: str) -> Iterator[str]:
    """Yield the folder and those above it, short of the top."""
    while len(folder) > len(top):
        yield folder
        folder = os.path.dirname(folder)
