"""Refuse a field that no record has, where a format lets each record have its own."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from selector.corpus.pairing import Chunks
from selector.corpus.side import Side, is_columnar
from selector.errors import DataError
from selector.formats.chunk import Chunk
from selector.formats.reading import Reading

FILES_LOOKED_AT, CHUNKS_OF_EACH = 32, 16


def check_files(side: Side, reading: Reading, fields: Mapping[str, str]) -> None:
    """Look at the starts of some files, until each field is seen."""
    files = (replace(side, parts=[part]) for part in side.parts[:: len(side.parts) // FILES_LOOKED_AT + 1])
    starts = (itertools.islice(file.chunks(reading, True, True, int), CHUNKS_OF_EACH) for file in files)
    stream = ((file, (chunk,)) for start in starts for file, chunk in start)
    for _ in checking_fields(stream, fields, stops=True):
        pass


def checking_fields(stream: Chunks, fields: Mapping[str, str], stops: bool = False) -> Chunks:
    """Pass the chunks on, to the end or, if it `stops`, until each field is seen. `fields` has the option of each."""
    from selector.formats.cells import pa, table_of

    def has(chunk: Chunk, field: str) -> bool:
        """A column of Parquet is there even if it has no type."""
        return table_of([chunk], [field], fields[field]).schema.types != [pa.null()] or is_columnar(chunk.format)

    unseen, documents = list(fields), None
    for file, chunks in stream:
        if unseen:
            documents = chunks[0]
            unseen = [field for field in unseen if not has(documents, field)]
        if stops and not unseen:
            return
        yield file, chunks
    if unseen and documents:
        names = ", ".join(name[:40] for name in itertools.islice(documents.format.objects(documents)[0], 20)) or "none"
        quotes = "; text goes in single quotes" if fields[unseen[0]] == "--where" else ""
        raise DataError(
            f"{fields[unseen[0]]} names the field '{unseen[0]}', but no record that was looked at has a value for it "
            f"({documents.where(0)} has: {names}){quotes}"
        )
