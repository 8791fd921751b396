"""Model files: a zip of NumPy arrays and one JSON document. Nothing in one is ever executed."""

import dataclasses
import functools
import hashlib
import io
import json
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import entry_points
from typing import IO, Any, TypeVar

import numpy as np

from selector import migrate
from selector.errors import DataError, UsageError

FORMAT_VERSION = 3
DIGEST_VERSION = 1  # it stays, since work directories of every format name their scores by digests
Class = TypeVar("Class", bound=type)
LOCAL_FIELDS = {"device", "cache", "batch_size"}  # they describe a machine, not a model, so files lack their values
ENTRY_POINTS = "selector.methods"
SEALS = "arrays.json"  # each array's type, shape and checksum, in a file that has them
PROVENANCE = "provenance.json"  # apart from the model, whose digest must not depend on where its inputs were
_CLASSES: dict[str, type] = {}
# What a file's readers, and the constructors and checks of its classes, raise when it holds something else.
MALFORMED = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class Damaged(Exception):
    """Raised by a storable class's `check_stored`, which `load` calls. The message says what is wrong."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Damaged(f"{what} is wrong")


def require_array(array: object, what: str, dtype: type, *shape: int | None) -> None:
    """A None in the shape stands for any length."""
    if not isinstance(array, np.ndarray) or array.dtype != dtype:
        raise Damaged(f"the type of {what} is wrong")
    if array.ndim != len(shape) or any(wanted not in (None, found) for wanted, found in zip(shape, array.shape)):
        raise Damaged(f"the shape of {what} is wrong")


def seal(array: np.ndarray) -> str:
    """Describe an array so that any change to it shows."""
    return f"{array.dtype.descr} {array.shape} {zlib.crc32(np.ascontiguousarray(array).ravel().view(np.uint8).data)}"


def storable(cls: Class) -> Class:
    """Let a dataclass be saved in model files. Its name and its fields' names become part of their format.

    A field may hold numbers, strings, None, NumPy arrays, storable objects, and lists or dictionaries of them.
    """
    if not dataclasses.is_dataclass(cls):
        raise UsageError(f"{cls.__name__} must be a dataclass to be storable; put @storable above @dataclass")
    _CLASSES[_stored_name(cls)] = cls
    return cls  # type: ignore[return-value]


def is_storable(item: object) -> bool:
    return _CLASSES.get(_stored_name(type(item))) is type(item)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("selector.")


def _stored_name(cls: type) -> str:
    """Only our own classes go by their bare names, so that no other can take their place."""
    return cls.__name__ if _is_ours(cls) else f"{cls.__module__}:{cls.__qualname__}"


def _check_plain(value: Any, owner: str) -> None:
    """Refuse what would come back from JSON as something else."""
    if type(value) is dict and all(type(key) is str and key not in ("$class", "$array") for key in value):
        value = list(value.values())
    if type(value) is list:
        for each in value:
            _check_plain(each, owner)
    elif isinstance(value, dict | list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        raise UsageError(
            f"{owner} cannot be saved, as it holds {value!r:.60}; use lists, arrays of numbers, and plain "
            "dictionaries whose keys are strings"
        )


def _users_class(stored: str, file: str) -> type:
    """A file never names code to import. Only a package that is installed as a method is imported for it."""
    if stored not in _CLASSES:
        for entry in entry_points(group=ENTRY_POINTS):
            if entry.module.split(".")[0] == stored.partition(":")[0].split(".")[0]:
                entry.load()
    if stored not in _CLASSES:
        raise DataError(f"{file} needs the class {stored}; install or import what defines it, and load again")
    return _CLASSES[stored]


def _fields_of(item: Any) -> dict[str, Any]:
    return {field.name: getattr(item, field.name) for field in dataclasses.fields(item) if field.init}


def within(item: Any) -> Iterator[Any]:
    """Yield a storable object and all those that it holds."""
    if isinstance(item, list):
        for each in item:
            yield from within(each)
    elif is_storable(item):
        yield item
        yield from within(list(_fields_of(item).values()))


def _document(value: object, version: int, name_array: Callable[[np.ndarray], Any]) -> str:
    def describe(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return {"$array": name_array(item)}
        if isinstance(item, np.generic):
            return item.item()
        if not is_storable(item):
            raise UsageError(
                f"{item!r:.60} cannot go into a model file or a work directory, which hold only data; "
                "make the scoring function a @selector.storable dataclass"
            )
        fields = _fields_of(item)
        if _is_ours(type(item)):
            name, fields = migrate.as_stored(item, fields | dict.fromkeys(LOCAL_FIELDS & fields.keys()))
        else:
            name = _stored_name(type(item))
            _check_plain(fields, name)
            lost = getattr(item, "__dict__", {}).keys() - fields.keys()
            if lost and not hasattr(item, "__post_init__"):  # which may derive them again
                raise UsageError(f"{name} cannot be saved, as `{min(lost)}` would be lost; make it a plain field")
        return {"$class": name, **fields}

    return json.dumps({"version": version, "model": value}, default=describe, indent=1)


def digest(value: object) -> str:
    """The same for a value and for its copy from a file. Work directories depend on it."""
    document = _document(
        value, DIGEST_VERSION, lambda array: [array.shape, zlib.crc32(np.ascontiguousarray(array).ravel().data)]
    )
    return hashlib.sha256(document.encode()).hexdigest()[:16]


def dumps(value: object, provenance: Mapping[str, Any] | None = None) -> bytes:
    file = io.BytesIO()
    dump(value, file, provenance)
    return file.getvalue()


def dump(value: object, file: IO[bytes], provenance: Mapping[str, Any] | None = None) -> None:
    """The file must be able to seek, or the zip would be laid out otherwise."""
    arrays: dict[int, tuple[int, np.ndarray]] = {}
    document = _document(value, FORMAT_VERSION, lambda array: arrays.setdefault(id(array), (len(arrays), array))[0])
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), document)  # undated, so that equal models are equal files
        archive.writestr(zipfile.ZipInfo(SEALS), json.dumps([seal(array) for _, array in arrays.values()], indent=1))
        if provenance:
            archive.writestr(zipfile.ZipInfo(PROVENANCE), json.dumps(provenance, indent=1))
        for number, array in arrays.values():
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(file: IO[bytes], name: str, local: Mapping[str, Any]) -> Any:
    """`local` has values for the fields in LOCAL_FIELDS."""
    return load_with_provenance(file, name, local)[0]


def load_with_provenance(file: IO[bytes], name: str, local: Mapping[str, Any]) -> tuple[Any, dict[str, Any] | None]:
    try:
        with zipfile.ZipFile(file) as archive:
            document = archive.read("model.json")
            version = json.loads(document)["version"]
            if version > FORMAT_VERSION:
                raise DataError(f"{name} has model format {version}, which is newer than this selector; upgrade it")
            seals = json.loads(archive.read(SEALS)) if SEALS in archive.namelist() else None

            def revive(item: dict[str, Any]) -> Any:
                if "$array" in item:
                    return _read_array(archive, item["$array"], seals)
                if "$class" not in item:
                    return item
                stored = item.pop("$class")
                if ":" in stored:
                    return _users_class(stored, name)(**item)
                return migrate.upgraded(stored, item, functools.partial(_build, local=local))

            provenance = dict(json.loads(archive.read(PROVENANCE))) if PROVENANCE in archive.namelist() else None
            return json.loads(document, object_hook=revive)["model"], provenance
    except Damaged as error:
        raise DataError(f"{name} is damaged ({error}); copy it again, or make another with `selector fit`") from error
    except MALFORMED as error:
        raise DataError(f"{name} is damaged or is not a selector model; make one with `selector fit`") from error


def _read_array(archive: zipfile.ZipFile, number: int, seals: list[str] | None) -> np.ndarray:
    with archive.open(f"{number}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        require(not member.read(1), f"the size of array {number}")  # the zip's own checksum is tested only at the end
    require(seals is None or seals[number] == seal(array), f"the shape or checksum of array {number}")
    return array


def _build(name: str, fields: dict[str, Any], local: Mapping[str, Any]) -> Any:
    cls = _CLASSES[name]
    own = LOCAL_FIELDS.intersection(field.name for field in dataclasses.fields(cls))
    built = cls(**fields | {key: local.get(key) for key in own})
    if hasattr(built, "check_stored"):
        built.check_stored()
    flaw = migrate.flaw_of(name, built)
    if flaw:
        raise Damaged(f"{flaw} is wrong")
    return built
