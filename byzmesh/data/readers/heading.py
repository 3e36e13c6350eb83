"""Where a table starts in a file that people laid out: its title, its header, and its empty columns."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from byzmesh.core import BadInput
from byzmesh.data.cells import is_number, is_word, normalized
from byzmesh.data.readers.table import LABELS

Row = tuple[int, list[str]]
"""A line's number and its cells."""
HEAD_ROWS = 200
_MOST_TITLES = 50


@dataclass(frozen=True)
class Heading:
    """What the first rows say about all of them."""

    first_line: int
    """Of the samples."""
    kept: list[int]
    """The places of the columns that are not empty throughout."""
    header: list[str] | None
    """Its cells in those places."""
    head: list[list[str]]
    """The first samples, column by column."""
    notes: list[str]
    doubts: list[str] = field(default_factory=list)
    """Why the file can be read in two ways."""

    @property
    def names(self) -> list[str]:
        """Without a header, the numbers from 1."""
        return list(map(normalized, self.header)) if self.header else [str(n + 1) for n in range(len(self.kept))]


def heading_of(rows: list[Row], every: Iterable[Row], where: str, unit: str, header: bool | None) -> Heading:
    """From the first `rows` that are not blank. `every` row is gone through only if a column seems to be empty."""
    titles = _count_titles([cells for _, cells in rows], header)
    notes = [f"{where}: what is above {unit} {rows[titles][0]} is taken for a title, and skipped."] if titles else []
    if len(rows := rows[titles:]) < 2:
        raise BadInput(f"{where} holds no samples. Write one per row, with a label column.")
    if _lacks_row_names(rows[0][1], [cells for _, cells in rows[1:]]):
        rows[0] = rows[0][0], ["", *rows[0][1]]
    start, kept = rows[0][0], _kept(rows, every)
    for line, cells in rows:
        check_width(line, cells, kept, f"{where}, {unit}")
    first, *later = ([cells[i] for i in kept] for _, cells in rows)
    if not (is_header(first, later[: HEAD_ROWS - 1]) if header is None else header):
        doubts = []
        if header is None and _are_column_numbers(first):
            advice = "Give header=true if it is the header, or else header=false."
            doubts.append(f"{where}, {unit} {start} may be a sample, or the header that pandas writes. {advice}")
        return Heading(start, kept, None, _by_column([first, *later]), notes, doubts)
    if twice := [name for name, count in Counter(normalized(name).lower() for name in first).items() if count > 1]:
        found = f"are called {twice[0]!r}" if twice[0] else "have no name"
        raise BadInput(f"{where}, {unit} {start}: two columns {found}. Give each a name of its own.")
    if not (later := [cells for cells in later if cells != first]):
        raise BadInput(f"{where} holds no samples. Write one per row, with a label column.")
    if _is_second_header(later[0], later[1:]):
        found = f"{' '.join(later[0])[:40].strip()!r} looks like units, or a second row of names"
        raise BadInput(f"{where}, {unit} {rows[1][0]}: {found}. Keep one row of names above the samples.")
    return Heading(start + 1, kept, first, _by_column(later), notes)


def check_width(line: int, cells: list[str], kept: list[int], where: str) -> None:
    """Empty cells at the end of a row do not count."""
    if len(cells) <= kept[-1] or any(map(str.strip, cells[kept[-1] + 1 :])):
        found = f"this row has {len(cells)} fields, and the first has {kept[-1] + 1}"
        raise BadInput(f"{where} {line}: {found}. It starts with {cells[0][:30]!r}. Give every row the same columns.")


def is_header(first: list[str], later: list[list[str]]) -> bool:
    """Words above numbers, or the 0, 1, 2 of pandas. A single word among numbers is a damaged sample."""
    columns = list(zip(first, zip(*later, strict=False), strict=False))
    if any(name.strip().lower() in LABELS and name not in cells for name, cells in columns):
        return True
    if len(first) > 3 and _are_column_numbers(first):
        return True
    numeric = [is_numeric(cells) for _, cells in columns]
    above_numbers = [name for (name, _), numbers in zip(columns, numeric, strict=True) if numbers]
    if above_numbers:
        return 2 * sum(map(is_word, above_numbers)) >= max(1, len(above_numbers))
    # Among words alone, a name is what does not come again in a column whose values do.
    joined = 5 * later.count(first) < len(later)  # files that were joined repeat their header now and then
    samples = zip(*(cells for cells in later if cells != first or not joined), strict=False)
    again = [name in cells for name, cells in zip(first, samples, strict=False) if 2 * len(set(cells)) <= len(cells)]
    return 2 * sum(again) < len(again)


def is_textual(cells: Iterable[str]) -> bool:
    """Whether most of a column's cells are words."""
    words = list(map(is_word, cells))
    return 2 * sum(words) > len(words)


def is_numeric(cells: Iterable[str]) -> bool:
    """Whether a column has numbers, and is not mostly words."""
    cells = list(cells)
    return any(map(is_number, cells)) and not is_textual(cells)


def counts_up(cells: list[str]) -> bool:
    """Whether they are consecutive whole numbers, in any order."""
    numbers = whole_numbers(cells)
    return len(numbers) > 2 and sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers)))


def whole_numbers(cells: list[str]) -> list[int]:
    """Their values if all are whole numbers, and otherwise nothing."""
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []
    return list(map(int, numbers)) if all(number.is_integer() for number in numbers) else []


def _are_column_numbers(cells: list[str]) -> bool:
    numbering = [str(n) for n in range(sum(map(bool, cells)))]
    return [cell.strip() for cell in cells if cell.strip()] == numbering


def _count_titles(rows: list[list[str]], header: bool | None) -> int:
    """Above a header, any rows that do not fit the table. Above samples, only lines of a single cell."""
    if len(rows) < 3:
        return 0
    body = rows[min(len(rows) // 2, _MOST_TITLES) :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    used = [i for i in range(width) if 2 * sum(_has(cells, i) for cells in body) > len(body)]
    for place, cells in enumerate(rows[: min(_MOST_TITLES, len(rows) - 1)]):
        filled = [cell for cell in cells if cell.strip()]
        later = [each for each in rows[place + 1 : place + 21] if len(each) == width]
        if _lacks_row_names(cells, rows[place + 1 :]):
            return place
        unnamed = [i for i in used if not _has(cells, i)]
        fits = len(cells) > max(used, default=0) and not any(map(str.strip, cells[width:]))
        if fits and len(filled) > 1 and len(unnamed) < 2:
            if not place or (is_header(cells, later) if header is None else header):
                return place
            break
        if len(filled) > 2 and 2 * sum(map(is_number, filled)) > len(filled):
            break
    lone = (width > 1 and len(cells) == 1 and is_word(cells[0]) for cells in rows[:_MOST_TITLES])
    return next((place for place, title in enumerate(lone) if not title), 0)


def _lacks_row_names(first: list[str], later: list[list[str]]) -> bool:
    """R writes no header cell above the names of the rows."""
    if len(first) < 2 or not all(map(is_word, first)) or any(len(cells) != len(first) + 1 for cells in later):
        return False
    names = [cells[0] for cells in later]
    if len(set(names)) < len(names) or not (whole_numbers(names) or all(map(is_word, names))):
        return False
    return any(cells[-1].strip() for cells in later) and not is_header(later[0], later[1:])


def _kept(rows: list[Row], every: Iterable[Row]) -> list[int]:
    """Spacers go, and so does what follows a delimiter that ends every line."""
    start, first = rows[0]
    empty = {i for i, cell in enumerate(first) if not cell.strip()}
    for source in (rows, every):
        for line, cells in source if empty else ():
            if line > start:
                empty -= {i for i in empty if _has(cells, i)}
    return [i for i in range(len(first)) if i not in empty]


def _is_second_header(second: list[str], later: list[list[str]]) -> bool:
    columns = zip(second, zip(*later[:20], strict=True), strict=False)
    above_numbers = [cell for cell, cells in columns if is_numeric(cells)]
    units = any(is_word(cell) or cell.strip() == "-" for cell in above_numbers)
    return len(above_numbers) > 1 and units and not any(map(is_number, above_numbers))


def _has(cells: list[str], place: int) -> bool:
    return place < len(cells) and bool(cells[place].strip())


def _by_column(rows: list[list[str]]) -> list[list[str]]:
    return [list(cells) for cells in zip(*rows[:HEAD_ROWS], strict=True)]
