"""A CSV file as spreadsheets and scripts save it."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.text import decoded, delimiters

MAX_BYTES = 256 * 2**20
MISSING = re.compile(r"|\?|-|NA|N/A|n/a|NaN|nan|NULL|null|#N/A|#NAME\?|#[A-Z/0]+!")
_NUMBER = re.compile(r"\s*[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*")
_GROUPED = re.compile(r"\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")
_SKIPPED = re.compile(r"\s*$|#(\s|#|$)|sep=.$")
LABELS = ("label", "labels", "target", "class", "y")
_END = "\x1a"
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Table:
    """The cells of a file as text, in rows of equal length."""

    path: Path
    columns: list[str]
    """Their names, or without a header their numbers from 1."""
    headed: bool
    rows: list[tuple[int, list[str]]]
    """Each with its line in the file."""
    delimiter: str

    def refuse(self, line: int, column: int, why: str) -> BadInput:
        """The error to raise for one cell, naming its line and its column."""
        return BadInput(f"{self.path}, line {line}, column {self.columns[column][:40]}: {why}")

    def text_columns(self) -> list[int]:
        """The columns whose first 200 rows hold mostly words."""
        some = [row for _, row in self.rows[:200]]
        return [i for i in range(len(self.columns)) if 2 * sum(map(_is_word, (row[i] for row in some))) > len(some)]

    def numbers(self, columns: list[int]) -> NDArray[np.float32]:
        """These columns as a matrix. A cell that is not a finite number is refused by its place."""
        pick, values = itemgetter(*columns, columns[0]), np.empty((len(self.rows), len(columns)), np.float32)
        mark = self._decimal_mark(columns)
        for out, (line, row) in zip(values, self.rows, strict=True):
            cells = pick(row)[:-1]
            try:
                if not (joined := "".join(cells)).isascii() or "_" in joined or (mark == "," and "." in joined):
                    raise ValueError
                with np.errstate(over="ignore"):
                    out[:] = [float(cell.replace(mark, ".")) for cell in cells]
                if not np.isfinite(out).all():
                    raise ValueError
            except ValueError:
                out[:] = [self._number(line, column, row[column], mark) for column in columns]
        return values

    def _decimal_mark(self, columns: list[int]) -> str:
        """One for the whole file. If every mark could be one between thousands, that must not be guessed."""
        marked: dict[str, list[tuple[int, int, str]]] = {".": [], ",": []}
        for line, row in self.rows:
            joined = "".join(row)
            for mark, cells in marked.items():
                if mark in joined and len(cells) < 5000:
                    cells += [(line, i, row[i]) for i in columns if mark in row[i] and _NUMBER.fullmatch(row[i])]
        mark = max(marked, key=lambda each: len(marked[each]))
        doubtful = marked[mark] and (mark == ",") != (self.delimiter == ";")
        if doubtful and all(_GROUPED.fullmatch(text) for *_, text in marked[mark]):
            line, column, text = marked[mark][0]
            raise self.refuse(line, column, f"{text!r} may have a mark between thousands. Save numbers without those.")
        return mark

    def _number(self, line: int, column: int, cell: str, mark: str) -> float:
        text = _plain(cell)
        if MISSING.fullmatch(text):
            raise self.refuse(line, column, f"the value is missing ({text!r}). Fill it in, or remove the row.")
        if not _NUMBER.fullmatch(text):
            advice = f"Write a plain number, or leave the column out with ignore={self.columns[column][:40]}."
            raise self.refuse(line, column, f"{text[:30]!r} is not a number. {advice}")
        if ",."[mark == ","] in text:
            why = f"{text!r} does not use the decimal mark {mark!r}, as the rest do. Use one mark."
            raise self.refuse(line, column, why)
        if abs(value := float(text.replace(mark, "."))) > 3e38:
            raise self.refuse(line, column, f"{text[:30]!r} is too large for float32. Scale the column down.")
        return value


def read_table(path: Path) -> Table:
    """Read a file that may be gzipped, finding out its delimiter and whether it has a header."""
    raw = io.StringIO(_text(path)).readlines()
    lines = ["\n" if _SKIPPED.match(line) else line for line in raw]  # emptied, so that line numbers hold
    # Commas come last, since they may be decimal marks.
    delimiter = next((each for each, share in delimiters(lines, "\t;,").items() if share > 0.5), " ")
    if delimiter != " " and raw and raw[0].startswith("# ") and len(lines) > 1 and _is_savetxt_header(raw, delimiter):
        lines[0] = raw[0][2:]
    rows = _rows(lines, delimiter, path)
    if len(rows) < 2:
        raise BadInput(f"{path} holds no samples. Write one per row, with a label column.")
    for i in reversed(range(max(len(row) for _, row in rows))):  # spacers, and a delimiter that ends every line
        if not any(i < len(row) and row[i].strip() for _, row in rows):
            for _, row in rows:
                del row[i : i + 1]
    first = rows[0][1]
    for line, row in rows:
        if len(row) != len(first):
            counts = f"this row has {len(row)} fields, and line {rows[0][0]} has {len(first)}"
            raise BadInput(f"{path}, line {line}: {counts}. Give every row the same columns.")
    if not _is_header(first, [row for _, row in rows[1:200]]):
        return Table(path, [str(n + 1) for n in range(len(first))], False, rows, delimiter)
    names = [normalized(name) for name in first]
    if twice := [name for name, count in Counter(map(str.lower, names)).items() if count > 1]:
        raise BadInput(f"{path}, line {rows[0][0]}: two columns are called {twice[0]!r}. Rename one.")
    return Table(path, names, True, [each for each in rows[1:] if each[1] != first], delimiter)


def normalized(cell: str) -> str:
    """Without the spaces around it, and with each accented letter in one form."""
    return unicodedata.normalize("NFC", cell.strip())


def _rows(lines: list[str], delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    """Each with the line on which it starts. An open quote would swallow the end mark, along with all else."""
    given = chain(map(str.strip, lines) if delimiter == " " else lines, [_END])
    reader, rows, start = csv.reader(given, delimiter=delimiter, skipinitialspace=True), [], 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows.append((start, row))
            start = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{path}, line {start}: this is not CSV ({error}). Check its quotes.") from None
    if rows[-1][1] != [_END]:
        raise BadInput(f"{path}, line {rows[-1][0]}: a quote is opened here and never closed. Close it.")
    return rows[:-1]


def _is_savetxt_header(lines: list[str], delimiter: str) -> bool:
    """numpy.savetxt writes the header as a comment."""
    return lines[0].count(delimiter) == lines[1].count(delimiter) and not any(map(_is_word, lines[1].split(delimiter)))


def _is_header(first: list[str], later: list[list[str]]) -> bool:
    """Words above numbers, or the 0, 1, 2 of pandas. A single word among numbers is a damaged sample."""
    if any(cell.strip().lower() in LABELS and all(row[i] != cell for row in later) for i, cell in enumerate(first)):
        return True
    numbering = [str(n) for n in range(sum(map(bool, first)))]
    if len(first) > 3 and [cell.strip() for cell in first if cell.strip()] == numbering:
        return True
    above_numbers = [cell for i, cell in enumerate(first) if 2 * sum(_is_word(row[i]) for row in later) <= len(later)]
    return 2 * sum(map(_is_word, above_numbers)) >= max(1, len(above_numbers))


def _is_word(cell: str) -> bool:
    return not (_NUMBER.fullmatch(text := _plain(cell)) or MISSING.fullmatch(text))


def _plain(cell: str) -> str:
    """With the digits and the minus sign of ASCII, and a truth value as a number."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    return _TRUTHS.get(text.lower(), text)


def _text(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            raw = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged"
        raise BadInput(f"Cannot read the data file {path}: {cause}. Check the path.") from error
    if max(len(raw), path.stat().st_size) > MAX_BYTES:
        raise BadInput(f"{path} holds more than {MAX_BYTES // 2**20} MB of text. Save the data as an .npz file.")
    return decoded(raw, path)
