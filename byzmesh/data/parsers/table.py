"""A table of any format, and the options that say how to learn from it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, TypeVar

from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.columns import Missing

LABELS = ("label", "labels", "target", "class", "y")
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """What every table takes. Columns go by name or number, and several are joined by `+`."""

    label: str | None = None
    site: str | None = None
    features: str = ""
    ignore: str = ""
    categories: str = ""
    numbers: str = ""
    missing: Missing = "refuse"
    test: str | None = None


def with_table_options(parser: Callable[..., T]) -> Callable[..., T]:
    """Show each field of `Options` as a keyword of a parser, which is given them together as its `options`."""
    own = [each for each in inspect.signature(parser).parameters.values() if each.name != "options"]
    shared = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(Options).parameters.values()]

    @wraps(parser)
    def read(*arguments: Any, **given: Any) -> T:
        options = Options(**{each.name: given.pop(each.name) for each in fields(Options) if each.name in given})
        return parser(*arguments, options, **given)

    read.__dict__["__signature__"] = inspect.Signature([*own, *shared])
    return read


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table."""

    lines: NDArray[Any]
    """Where each is in its file."""
    columns: list[NDArray[Any]]
    """Each holds numbers, with NaN for a missing one, or else `str` objects."""


@dataclass(frozen=True)
class Table:
    """Its rows are read in chunks, so that only their numbers are ever held all at once."""

    where: str
    columns: list[str]
    """Their names, or without a header their numbers from 1."""
    head: list[list[str]]
    """The first rows as text, column by column."""
    most_rows: int
    chunks: Callable[[], Iterator[Chunk]]
    headed: bool = True
    separator: str = ""
    unit: str = "line"
    """What its rows are called."""
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why the file can be read in two ways. Going through the chunks may add to them."""
    categorical: frozenset[int] = frozenset()
    """The columns that the format itself declares to hold categories."""
    nested: frozenset[int] = frozenset()
    """The columns whose entries are lists or records, which cannot be used."""

    def refuse(self, line: int, column: int, why: str) -> BadInput:
        """The error to raise for one entry, naming its line and its column."""
        return BadInput(f"{self.where}, {self.unit} {line}, column {self.columns[column][:40] or column + 1}: {why}")

    def handle(self, column: int) -> str:
        """How an option can name this column."""
        name = self.columns[column]
        return name if 0 < len(name) <= 40 and not set(name) & set(",+\n") else str(column + 1)
