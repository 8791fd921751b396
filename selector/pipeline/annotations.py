"""The fields that are added to the records written."""

import re
from dataclasses import dataclass, field

import numpy as np

from selector.corpus.origins import Origins
from selector.errors import UsageError
from selector.formats.fields import plain_name
from selector.keywords import Options
from selector.scan.rows import Rows

TYPES: dict[str, type] = {
    "score": np.float32,
    "weight": np.float32,
    "file": str,
    "line": np.int64,
    "target": str,
    "start": np.int64,
    "end": np.int64,
}


@dataclass(frozen=True)
class Annotations:
    names: dict[str, str]  # of the fields, by what they hold
    targets: list[str] = field(default_factory=list)  # the names of several
    are_optional: bool = False  # nobody asked for them, so plain text may go without

    @classmethod
    def asked(cls, options: Options, of_passages: bool) -> "Annotations | None":
        names = _score_and_weight(options)
        if "origin" in options or of_passages:
            roles = ["file", "line", *(["start", "end"] if of_passages else [])]
            names |= {role: f"origin_{role}" for role in roles}
        return cls(names, are_optional=not options.keys() & {"annotate", "origin"}) if names else None

    def with_targets(self, targets: list[str]) -> "Annotations":
        if not targets or "file" not in self.names:
            return self
        return Annotations(self.names | {"target": "origin_target"}, targets, self.are_optional)

    @property
    def types(self) -> dict[str, type]:
        return {name: TYPES[role] for role, name in self.names.items()}

    def values(self, block: Rows, origins: Origins) -> dict[str, np.ndarray]:
        """Return each field's values for these rows, which have their records."""
        columns = block.columns | (origins_of(block, origins, self.targets) if "file" in self.names else {})
        return {name: columns[role] for role, name in self.names.items()}


def origins_of(block: Rows, origins: Origins, targets: list[str]) -> dict[str, np.ndarray]:
    """Return the `file` and `line` of rows that have their records and, if there are several targets, the `target`."""
    lines = origins.lines(block["file"], block["first_byte"], block["line"])
    found = {"file": origins.names(block["file"]), "line": lines}
    return found | {"target": np.array(targets, object)[block["target"]]} if targets else found


def _score_and_weight(options: Options) -> dict[str, str]:
    if "annotate" not in options:
        if options.keys() & {"score_field", "weight_field"}:
            raise UsageError("--score-field and --weight-field need --annotate")
        return {}
    score, weight = checked_names(options.get("score_field", "score"), options.get("weight_field", "weight"))
    return {"score": score, "weight": weight}


def checked_names(score: str, weight: str) -> list[str]:
    if not all(re.fullmatch(r"(?!origin_)[A-Za-z_][\w-]*", name, re.ASCII) for name in (score, weight)):
        raise UsageError("--score-field and --weight-field take names of ASCII letters, digits, _ and -, not origin_*")
    if plain_name(score) == plain_name(weight):
        raise UsageError("--score-field and --weight-field must differ")
    return [score, weight]
