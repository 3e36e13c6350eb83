"""Opening a user's data files, and the limits on their size."""

import bz2
import gzip
import importlib.util
import lzma
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from byzmesh.core import BadInput, user_path
from byzmesh.core.text import text_blocks
from byzmesh.data.conversion import MOST_DENSE_BYTES

MOST_TEXT_BYTES = 16 * 2**30
EXTRAS = {"parquet": ["pyarrow>=16"], "excel": ["openpyxl>=3.1"], "huggingface": ["datasets>=3", "pillow>=10"]}
"""The requirements of each extra, as in pyproject.toml."""
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LONGEST_LINE = 64 * 2**20


def suffix_of(path: Path) -> str:
    """In lower case, and beneath that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()


def beside(path: Path, test: str | None) -> list[Path]:
    """A file, and its `test=` if it has one."""
    return [path] if test is None else [path, path.parent / user_path(test)]


def require(extra: str, what: object) -> None:
    """Refuse to read `what` if the library for it is not installed."""
    library = EXTRAS[extra][0].partition(">")[0]
    if importlib.util.find_spec(library) is None:
        raise BadInput(f'Reading {what} needs {library}. In the byzmesh folder, run: pip install ".[{extra}]"')


def check_size(rows: int, features: int, where: object) -> None:
    """Before the memory is taken."""
    size = 4 * rows * features
    if size > MOST_DENSE_BYTES:
        found = f"{rows:,} rows of {features:,} features, which would take {size / 2**30:,.1f} GB"
        raise BadInput(f"{where} has {found}. The limit is {MOST_DENSE_BYTES // 2**30} GB. Keep a part of it.")


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Its bytes, unpacked as they are read."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if cause := getattr(error, "strerror", None):
            raise BadInput(f"Cannot read the data file {path}: {cause}. Check the path.") from error
        raise BadInput(f"Cannot read the data file {path}: it is damaged or truncated. Replace it.") from error


def text_lines(path: Path) -> Generator[str, None, None]:
    """Its lines without their ends. Call `count_lines` first, which refuses one that is too long."""
    rest = ""
    for block in _blocks(path, MOST_TEXT_BYTES):
        *lines, rest = (rest + block).split("\n")
        yield from lines
    if rest:
        yield rest


def opening(path: Path) -> str:
    """The start of a text file, by which its format may be told."""
    with opened(path) as file, closing(text_blocks(file, path, 2**16)) as blocks:
        return next(blocks, "")


def whole_text(path: Path, limit: int) -> str:
    """The text of a file of at most `limit` bytes."""
    return "".join(_blocks(path, limit))


def count_lines(path: Path) -> int:
    """Count them in a quick pass that refuses what is not text, or is too much of it."""
    lines = 1
    unbroken = 0
    for block in _blocks(path, MOST_TEXT_BYTES):
        ends = block.count("\n")
        lines += ends
        unbroken = 0 if ends else unbroken + len(block)
        if unbroken > _LONGEST_LINE:
            raise BadInput(f"{path}, line {lines}: it is longer than 64 MB. Write one sample per line.")
    return lines


def _blocks(path: Path, limit: int) -> Iterator[str]:
    too_much = BadInput(f"{path} holds more than {limit / 2**30:g} GB of text. Keep a part of it.")
    size = 0
    with opened(path) as file:
        if path.stat().st_size > limit:
            raise too_much
        for block in text_blocks(file, path):
            size += len(block)
            if size > limit:
                raise too_much
            yield block
