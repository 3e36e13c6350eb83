"""The columns of a table of samples, and where its samples start."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from byzmesh.core import BadInput
from byzmesh.data.entries import is_number, is_word, normalized
from byzmesh.data.layout.header import above_numbers, are_column_numbers, is_header, omits_row_names
from byzmesh.data.layout.rows import HEAD_ROWS, Row
from byzmesh.data.layout.titles import count_titles, is_set_off
from byzmesh.data.parsers.table import LABELS


@dataclass(frozen=True)
class Heading:
    """What the first rows say about all of them."""

    first_line: int
    """Of the samples."""
    kept: list[int]
    """The places of the columns that are not empty throughout."""
    header: list[str] | None
    """Its entries in those places."""
    head: list[list[str]]
    """The first samples, column by column."""
    notes: list[str]
    doubts: list[str] = field(default_factory=list)
    """Why the file can be read in two ways."""

    @property
    def names(self) -> list[str]:
        """The names of the columns. Without a header, they are the numbers from 1."""
        if self.header:
            return list(map(normalized, self.header))
        return [str(n + 1) for n in range(len(self.kept))]

    @property
    def width(self) -> int:
        """How many entries a row has, without empty ones at its end."""
        return self.kept[-1] + 1


def heading_of(rows: list[Row], every: Iterable[Row], where: str, unit: str, header: bool | None) -> Heading:
    """Find it from the first `rows` that are not blank. `every` row is gone through only if a column seems empty."""
    titles = count_titles(rows, _starts_with_label, header)
    rows = rows[titles:]
    if len(rows) < 2:
        raise _no_samples(where)
    start = rows[0].line
    notes = [f"{where}: what is above {unit} {start} is taken for a title, and skipped."] if titles else []
    below = [row.entries for row in rows[1:]]
    if omits_row_names(rows[0].entries, below) and not has_names(below[0], below[1:]):
        rows[0] = Row(start, ["", *rows[0].entries])
    kept = _used_columns(rows, every)
    width = kept[-1] + 1
    for row in rows:
        if len(row.entries) < width or any(map(str.strip, row.entries[width:])):
            raise wrong_width(row, width, f"{where}, {unit}")
    first, *later = ([row.entries[i] for i in kept] for row in rows)
    is_headed = has_names(first, later[: HEAD_ROWS - 1]) if header is None else header
    if not is_headed:
        doubts = []
        if header is None and are_column_numbers(first):
            advice = "Give header=true if it is the header, or else header=false."
            doubts.append(f"{where}, {unit} {start} may be a sample, or the header that pandas writes. {advice}")
        return Heading(start, kept, None, _by_column([first, *later]), notes, doubts)
    _check_names_differ(first, f"{where}, {unit} {start}")
    later = [entries for entries in later if entries != first]
    if not later:
        raise _no_samples(where)
    _check_no_units(later, f"{where}, {unit} {rows[1].line}")
    doubts = []
    if header is None and are_column_numbers(later[0]) and is_set_off(rows[0], rows[1:]):
        found = f"{where}, {unit} {start} may be the header, or a title above the header that pandas writes."
        doubts.append(f"{found} Give header=true if it is the header, or else delete it.")
    return Heading(start + 1, kept, first, _by_column(later), notes, doubts)


def has_names(first: list[str], later: list[list[str]]) -> bool:
    """Whether the first row is the header of a table of samples."""
    return _names_label(first, later) or is_header(first, later)


def wrong_width(row: Row, width: int, where: str) -> BadInput:
    """The error for a row that has too few entries, or too many."""
    found = f"this row has {len(row.entries)} fields, and the first has {width}"
    advice = "Give every row the same columns."
    return BadInput(f"{where} {row.line}: {found}. It starts with {row.entries[0][:30]!r}. {advice}")


def _no_samples(where: str) -> BadInput:
    return BadInput(f"{where} holds no samples. Write one per row, with a label column.")


def _starts_with_label(rows: list[Row]) -> bool:
    return _names_label(rows[0].entries, [row.entries for row in rows[1:]])


def _names_label(first: list[str], later: list[list[str]]) -> bool:
    """Whether a row has a name such as `label`, which its column does not repeat."""
    columns = zip(first, zip(*later, strict=False), strict=False)
    return any(name.strip().lower() in LABELS and name not in column for name, column in columns)


def _used_columns(rows: list[Row], every: Iterable[Row]) -> list[int]:
    """Spacers go, and so does what follows a separator that ends every line."""
    first = rows[0]
    empty = {i for i, entry in enumerate(first.entries) if not entry.strip()}
    for row in chain(rows, every):
        if row.line > first.line:
            empty = {i for i in empty if i >= len(row.entries) or not row.entries[i].strip()}
        if not empty:
            break
    return [i for i in range(len(first.entries)) if i not in empty]


def _check_names_differ(names: list[str], where: str) -> None:
    for name, count in Counter(normalized(name).lower() for name in names).items():
        if count > 1:
            found = f"are called {name!r}" if name else "have no name"
            raise BadInput(f"{where}: two columns {found}. Give each a name of its own.")


def _check_no_units(samples: list[list[str]], where: str) -> None:
    entries = above_numbers(samples[0], samples[1:21])
    has_units = any(is_word(entry) or entry.strip() == "-" for entry in entries)
    if len(entries) > 1 and has_units and not any(map(is_number, entries)):
        found = f"{' '.join(samples[0])[:40].strip()!r} looks like units, or a second row of names"
        raise BadInput(f"{where}: {found}. Keep one row of names above the samples.")


def _by_column(rows: list[list[str]]) -> list[list[str]]:
    return [list(column) for column in zip(*rows[:HEAD_ROWS], strict=True)]
