"""Files that are whole or absent, and that carry their format's version."""

import errno
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from byzmesh.core.errors import BadInput

FORMAT = 1
DISK_FULL = 74
"""An agent's exit code for it, since a full disk may not take the journal line that says so."""

Record = TypeVar("Record")
Arrays = dict[str, NDArray[Any]]


@contextmanager
def replacing(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file under another name and move it into place."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write_text(path: Path, text: str, *, mode: int = 0o666) -> None:
    """Write UTF-8, whole or not at all."""
    with replacing(path, mode=mode) as file:
        file.write(text.encode(errors="backslashreplace"))


def is_disk_full(error: BaseException) -> bool:
    """A quota or a limit on file sizes counts too."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_format(version: object, path: Path, newest: int = FORMAT) -> None:
    """Refuse a file from a later release."""
    if str(version) not in map(str, range(1, newest + 1)):
        raise BadInput(f"{path} has format {version}, and this byzmesh reads up to format {newest}. Upgrade byzmesh.")


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def write_record(path: Path, record: object, *, mode: int = 0o666) -> None:
    """Save a dataclass as JSON, with its own `FORMAT` if it has one."""
    fields = adapter(type(record)).dump_python(record, mode="json")
    write_text(path, json.dumps({"format": getattr(record, "FORMAT", FORMAT), **fields}, indent=1) + "\n", mode=mode)


def read_record(path: Path, kind: type[Record], upgrade: Callable[[Any], Any] = dict) -> Record:
    """Read what `write_record` saved, in this release or an earlier one. `upgrade` also sees the key `format`."""
    try:
        fields = json.loads(path.read_bytes())
        check_format(fields["format"], path, getattr(kind, "FORMAT", FORMAT))
        record: Record = adapter(kind).validate_python(upgrade(fields))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (json.JSONDecodeError, UnicodeError, KeyError, AttributeError, TypeError, ValidationError):
        # Not chained: the cause may quote a secret.
        raise BadInput(f"{path} is damaged. Restore it from a copy, or start a new run.") from None
    return record


def checksum(arrays: Mapping[str, NDArray[Any]], notes: str = "null") -> int:
    """CRC-32 of the notes, and of the arrays in the order of their names."""
    total = zlib.crc32(notes.encode())
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return total


def write_arrays(path: Path, arrays: Arrays, notes: object = None, version: int = FORMAT) -> None:
    """Save arrays and JSON notes as safetensors, with their checksum."""
    text = json.dumps(notes)
    crc = checksum(arrays, text)
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, {"format": str(version), "crc": str(crc), "notes": text}))


def read_notes(path: Path) -> Any:
    """The notes alone, unchecked. None if the file is missing or torn."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return json.loads(file.metadata()["notes"])
    except (OSError, safetensors.SafetensorError, ValueError, LookupError, TypeError):
        return None


def read_arrays(path: Path, newest: int = FORMAT) -> tuple[Arrays, Any] | None:
    """The arrays and notes, or None if the file is missing, torn or altered."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError):
        return None
    if header.get("crc") != str(checksum(arrays, header.get("notes", ""))):
        return None
    check_format(header.get("format"), path, newest)
    return arrays, json.loads(header["notes"])
