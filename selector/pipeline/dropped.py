"""The list of the records that were dropped, as JSON Lines in pool order."""

import functools
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from selector.corpus.batch import Batch
from selector.files.spool import Spool
from selector.formats.fields import as_json
from selector.pipeline.records import Origins
from selector.pipeline.run import PoolRun
from selector.scan.counts import Cause
from selector.scan.rows import Rows, in_pool_order, with_places
from selector.scan.stages import RecordFilter, Records
from selector.text.tokens import WORDS

SHOWN_BYTES = 200  # of each record's text


def write_dropped(run: PoolRun, file: IO[bytes]) -> None:
    causes, origins = list(run.counts.dropped), Origins(run.pool)
    rows = (_alike(block, number) for number, own in enumerate(run.counts.dropped.values()) for block in own)
    describe = functools.partial(_described, causes, run.plan.record_filters)
    described = run.scan.derive(in_pool_order(_with_matches_placed(rows, run, origins)), describe)
    for block in described:
        for entry, described_as in zip(_entries(block, causes, origins), block["details"]):
            file.write(as_json(entry | described_as).encode(errors="backslashreplace") + b"\n")


def _alike(block: Rows, cause: int) -> Rows:
    """Give the rows of every cause the same columns."""
    size = len(block)
    return block.only("index", "file", "score", "tokens").plus(
        counted=block.columns.get("counted", np.full(size, -1, np.int32)),
        cause=np.full(size, cause, np.int32),
        matched=block.columns.get("matched", np.full(size, -1)),
        similarity=block.columns.get("similarity", np.full(size, np.nan, np.float32)),
        matched_file=np.zeros(size, np.int32),
        matched_line=np.zeros(size, np.int64),
    )


def _with_matches_placed(blocks: Iterable[Rows], run: PoolRun, origins: Origins) -> Iterator[Rows]:
    """Look up the file and line of each record for whose sake another was dropped. The rows come in no order."""
    waiting = Spool[Rows]()
    for block in blocks:
        has_match = block["matched"] >= 0
        yield block.where(~has_match)
        waiting.append(_swapped(block.where(has_match)))
    for block in run.scan.derive(in_pool_order(waiting), _placed):
        lines = origins.lines(block["matched_file"], block["first_byte"], block["line"])
        yield _swapped(block.plus(matched_line=lines).without("line", "first_byte", "start", "end"))


def _swapped(block: Rows) -> Rows:
    return block.plus(index=block["matched"], matched=block["index"])


def _placed(block: Rows, batch: Batch) -> Rows:
    return with_places(block, batch).plus(matched_file=np.full(len(block), batch.file, np.int32))


def _described(causes: list[Cause], filters: list[RecordFilter], block: Rows, batch: Batch) -> Rows:
    """Add a column of `details`: what each record's filter says of it, and the start of its text."""
    details: list[dict[str, Any]] = [{} for _ in range(len(block))]
    for number, cause in enumerate(causes):
        rows = np.flatnonzero(block["cause"] == number)
        if len(rows) and cause.filter is not None:
            for row, said in zip(rows, filters[cause.filter].details(Records(batch.take(rows), WORDS))):
                details[row] |= said
    for name, side in zip(("text", "pair"), batch.texts()):
        for own, text in zip(details, side.shorten(SHOWN_BYTES).texts()):
            own[name] = text
    return with_places(block, batch).plus(details=np.array(details, object))


def _entries(block: Rows, causes: list[Cause], origins: Origins) -> Iterator[dict[str, Any]]:
    files, matched_files = origins.names(block["file"]), origins.names(block["matched_file"][block["matched"] >= 0])
    lines = origins.lines(block["file"], block["first_byte"], block["line"])
    matched_names = iter(matched_files)
    for row in range(len(block)):
        entry = {"index": int(block["index"][row]), "file": files[row], "line": int(lines[row])}
        entry |= {name: int(block[name][row]) for name in ("start", "end") if name in block.columns}
        entry["reason"] = causes[block["cause"][row]].reason
        entry["score"], entry["tokens"] = float(str(block["score"][row])), int(block["tokens"][row])
        if block["counted"][row] >= 0:
            entry["counted"] = int(block["counted"][row])
        if block["matched"][row] >= 0:
            index, line = int(block["matched"][row]), int(block["matched_line"][row])
            entry["matched"] = {"index": index, "file": next(matched_names), "line": line}
        if not np.isnan(block["similarity"][row]):
            entry["similarity"] = round(float(block["similarity"][row]), 3)
        yield entry
