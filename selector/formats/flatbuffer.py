"""Just enough of FlatBuffers to find the sizes in Arrow's metadata."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """Fields go by their number, and their types by the codes of `struct`. Bad positions raise ValueError."""

    data: bytearray
    start: int

    @classmethod
    def root(cls, data: bytearray) -> "Table":
        return cls(data, struct.unpack_from("<I", data)[0])

    def has(self, field: int) -> bool:
        return self._position(field) != self.start

    def number(self, field: int, code: str) -> int:
        return self._read(code, self._position(field))[0] if self.has(field) else 0

    def table(self, field: int) -> "Table":
        return Table(self.data, self._target(field))

    def structs(self, field: int, code: str) -> list[tuple[int, ...]]:
        return [self._read(code, at) for at in self._items(field, code)]

    def set_number(self, field: int, code: str, value: int) -> None:
        """Overwrite a field that is present."""
        struct.pack_into("<" + code, self.data, self._position(field), value)

    def set_structs(self, field: int, code: str, values: Iterable[tuple[int, ...]]) -> None:
        """Overwrite a vector with as many items."""
        for at, value in zip(self._items(field, code), values, strict=True):
            struct.pack_into("<" + code, self.data, at, *value)

    def _read(self, code: str, at: int) -> tuple[int, ...]:
        if not 0 <= at <= len(self.data) - struct.calcsize("<" + code):
            raise ValueError("its metadata is damaged")
        return struct.unpack_from("<" + code, self.data, at)

    def _position(self, field: int) -> int:
        """Return where a field is, or the table's own start if it is absent."""
        layout = self.start - self._read("i", self.start)[0]
        entry = 4 + 2 * field
        is_listed = entry < self._read("H", layout)[0]
        return self.start + self._read("H", layout + entry)[0] if is_listed else self.start

    def _target(self, field: int) -> int:
        if not self.has(field):
            raise ValueError("its metadata is incomplete")
        at = self._position(field)
        return at + self._read("I", at)[0]

    def _items(self, field: int, code: str) -> range:
        if not self.has(field):
            return range(0)
        at, size = self._target(field), struct.calcsize("<" + code)
        return range(at + 4, at + 4 + size * self._read("I", at)[0], size)
