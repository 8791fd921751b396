"""Options for reading a corpus."""

import codecs
import dataclasses
from collections import ChainMap
from collections.abc import Mapping

from selector.errors import UsageError, check_choice, check_range
from selector.files.signatures import KINDS
from selector.keywords import read_count
from selector.options import Fields
from selector.progress import log


@dataclasses.dataclass(frozen=True)
class Reading:
    field: Fields = None
    pair_field: Fields = None
    format: str | None = None
    encoding: str | None = None
    header: bool | None = None
    on_error: str = "stop"
    max_record_size: int = 64 << 20
    for_target: bool = False  # then a telling name outranks `format`
    needs_fields: bool = False  # a field was named for this corpus alone, so plain text would ignore it
    other_fields: tuple[str, ...] = ()  # that are read beside the text, where a format can leave fields out
    stride: int = dataclasses.field(default=1, compare=False)  # times the usual amount is read at once
    # The warnings so far, by their kind. In a reading that is `quiet`, they are in front of those of the corpus.
    warned: ChainMap[str, str] = dataclasses.field(default_factory=ChainMap, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_record_size", read_count(self.max_record_size))
        check_range("max_record_size", self.max_record_size, 1, 1 << 30)
        check_choice("format", self.format or "text", *KINDS)
        if self.encoding:
            try:
                b"a".decode(self.encoding, "ignore")  # also refuses codecs that are not for text
            except LookupError:
                raise UsageError(f"there is no encoding '{self.encoding}'; try utf-8, utf-16 or cp1252") from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    @property
    def sides(self) -> list[list[str]]:
        """The fields that make up the text, and then its pair if there is one."""
        return [field_names(self.field) or ["text"], *filter(None, [field_names(self.pair_field)])]

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self.warned:
            self.warned[kind] = message
            if len(self.warned.maps) == 1:
                log.warning(message)

    def quiet(self) -> "Reading":
        """Return the reading for a worker, which only keeps its `warnings`."""
        return dataclasses.replace(self, warned=self.warned.new_child())

    @property
    def warnings(self) -> dict[str, str]:
        return dict(self.warned.maps[0])

    def repeat(self, warnings: Mapping[str, str]) -> None:
        """Give a worker's warnings."""
        for kind, message in warnings.items():
            self.warn_once(kind, message)


def field_names(fields: Fields) -> list[str]:
    return [] if fields is None else [str(fields)] if isinstance(fields, str | int) else list(map(str, fields))
