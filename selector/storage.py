"""Model files: a zip of NumPy arrays and one JSON document. Nothing in one is ever executed."""

import dataclasses
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any, TypeVar

import numpy as np

from selector.errors import DataError

FORMAT_VERSION = 2
DIGEST_VERSION = 1  # it stays, since work directories of every format name their scores by digests
Class = TypeVar("Class", bound=type)
LOCAL_FIELDS = {"device", "cache"}  # they describe a machine, not a model, and are saved empty
_CLASSES: dict[str, type] = {}


def storable(cls: Class) -> Class:
    """Let a dataclass be saved. Its name and its fields' names become part of the file format."""
    _CLASSES[cls.__name__] = cls
    return cls


def added(default: Any) -> Any:
    """A field that format 1 lacks. Its default must mean what its absence meant, and is not written."""
    return dataclasses.field(default=default, metadata={"absent": default})


def _stored_fields(item: Any) -> dict[str, Any]:
    return {
        field.name: getattr(item, field.name)
        for field in dataclasses.fields(item)
        if not ("absent" in field.metadata and np.array_equal(getattr(item, field.name), field.metadata["absent"]))
    }


def _document(value: object, version: int, name_array: Callable[[np.ndarray], Any]) -> str:
    def describe(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return {"$array": name_array(item)}
        if isinstance(item, np.generic):
            return item.item()
        if _CLASSES.get(type(item).__name__) is not type(item):
            raise TypeError(f"{type(item).__name__} is not storable")
        fields = _stored_fields(item)
        return {"$class": type(item).__name__, **fields, **dict.fromkeys(LOCAL_FIELDS & fields.keys())}

    return json.dumps({"version": version, "model": value}, default=describe, indent=1)


def digest(value: object) -> str:
    """The same for a value and for its copy from a file. Work directories depend on it."""
    document = _document(
        value, DIGEST_VERSION, lambda array: [array.shape, zlib.crc32(np.ascontiguousarray(array).ravel().data)]
    )
    return hashlib.sha256(document.encode()).hexdigest()[:16]


def dumps(value: object) -> bytes:
    arrays: dict[int, tuple[int, np.ndarray]] = {}
    document = _document(value, FORMAT_VERSION, lambda array: arrays.setdefault(id(array), (len(arrays), array))[0])
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), document)  # undated, so that equal models are equal files
        for number, array in arrays.values():
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return file.getvalue()


def load(file: IO[bytes], name: str, local: dict[str, Any]) -> Any:
    """`local` has values for the fields in LOCAL_FIELDS."""
    try:
        with zipfile.ZipFile(file) as archive:
            document = archive.read("model.json")
            if (version := json.loads(document)["version"]) > FORMAT_VERSION:
                raise DataError(f"{name} has model format {version}, which is newer than this selector; upgrade it")

            def revive(item: dict[str, Any]) -> Any:
                if "$array" in item:
                    with archive.open(f"{item['$array']}.npy") as member:
                        return np.lib.format.read_array(member, allow_pickle=False)
                if "$class" not in item:
                    return item
                return _CLASSES[item.pop("$class")](
                    **item | {key: local.get(key) for key in LOCAL_FIELDS & item.keys()}
                )

            return json.loads(document, object_hook=revive)["model"]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{name} is damaged or is not a selector model; make one with `selector fit`") from error
