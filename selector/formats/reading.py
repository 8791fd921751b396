"""Options for reading a corpus."""

import codecs
import dataclasses

from selector.amounts import read_count
from selector.errors import UsageError, check_choice, check_range
from selector.files.signatures import KINDS
from selector.options import Fields
from selector.progress import log


@dataclasses.dataclass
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

    def __post_init__(self) -> None:
        self.max_record_size = read_count(self.max_record_size)
        check_range("max_record_size", self.max_record_size, 1, 1 << 30)
        check_choice("format", self.format or "text", *KINDS)
        if self.encoding:
            try:
                b"a".decode(self.encoding, "ignore")  # also refuses codecs that are not for text
            except LookupError:
                raise UsageError(f"there is no encoding '{self.encoding}'; try utf-8, utf-16 or cp1252") from None
            self.encoding = codecs.lookup(self.encoding).name
        self.warned: dict[str, str] = {}

    @property
    def sides(self) -> list[list[str]]:
        """The fields that make up the text, and then its pair if there is one."""
        return [_names(self.field) or ["text"], *filter(None, [_names(self.pair_field)])]

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self.warned:
            self.warned[kind] = message
            log.warning(message)


def _names(fields: Fields) -> list[str]:
    return [] if fields is None else [str(fields)] if isinstance(fields, str | int) else list(map(str, fields))
