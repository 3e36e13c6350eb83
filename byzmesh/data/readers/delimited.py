"""A CSV file as spreadsheets and scripts save it.

pandas reads the cells. It cannot tell a short row from one with empty cells, nor say on which line a row starts,
so the lines are sorted into rows here first.
"""

import csv
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from byzmesh.core import BadInput
from byzmesh.core.text import delimiters
from byzmesh.data.cells import is_word
from byzmesh.data.readers.files import count_lines, text_lines
from byzmesh.data.readers.heading import (
    HEAD_ROWS,
    Heading,
    Row,
    check_width,
    counts_up,
    heading_of,
    is_header,
    is_numeric,
    is_textual,
)
from byzmesh.data.readers.table import LABELS, Chunk, Table, rows_at_once

_COMMENT = re.compile(r"#(\s|#|$)")
_SKIPPED = re.compile(r"\s*$|sep=.$|```\w*$")
_QUOTED = re.compile(r'(?<![^\s;,|])"[^"]*"')


class _Record(NamedTuple):
    line: int
    text: str
    fields: int
    """0 for what looks like a comment."""


def read_delimited(path: Path, header: bool | None = None) -> Table:
    """Find out the delimiter and the header of a file, which may be compressed."""
    most_rows = count_lines(path)
    file = _File(path, _delimiter(path))
    rows, comments = file.first_rows()
    if comments and rows and header is not False and (names := file.header_in(comments[-1], rows)):
        rows.insert(0, (comments[-1].line, names))
    with closing(file.rows()) as every:
        heading = heading_of(rows, every, str(path), "line", header)
    chunks, headed = partial(file.chunks, heading), heading.header is not None
    table = Table(str(path), heading.names, heading.head, most_rows, chunks, headed, file.delimiter)
    return replace(table, notes=heading.notes, doubts=heading.doubts)


def _delimiter(path: Path) -> str:
    with closing(text_lines(path)) as every:
        lines = [line.rstrip("\n")[:10_000] for line in islice(filter(str.strip, every), 1000)]
    lines = _QUOTED.sub("_", "\n".join(lines)).split("\n")
    rows = [line for line in lines if not _SKIPPED.match(line) and not _COMMENT.match(line)]
    shares = delimiters(rows[:HEAD_ROWS], "\t;,| ")
    # Commas come after tabs and semicolons, since they may be decimal marks.
    likely = [each for each in "\t;,| " if shares[each] > 0.5]
    everywhere = [each for each in likely if shares[each] == 1 and each != " "]
    return [*everywhere, *likely, "\t"][0]


@dataclass(frozen=True)
class _File:
    path: Path
    delimiter: str

    def rows(self) -> Generator[Row, None, None]:
        return ((record.line, self._cells(record.text)) for record in self._records() if record.fields)

    def first_rows(self) -> tuple[list[Row], list[_Record]]:
        """With the comments above them."""
        rows, comments = list[Row](), list[_Record]()
        with closing(self._records()) as records:
            for record in records:
                if record.fields:
                    rows.append((record.line, self._cells(record.text)))
                elif not rows:
                    comments = [record]
                if len(rows) > HEAD_ROWS or (len(rows) > 20 and len(rows) * record.fields > 500_000):
                    break
        return rows, comments

    def header_in(self, comment: _Record, rows: list[Row]) -> list[str] | None:
        """A header looks like a comment if its first cell is `#`, or if numpy.savetxt wrote it."""
        first, *later = (cells for _, cells in rows)
        names = self._cells(comment.text[2:])
        savetxt = comment.text.startswith("# ") and len(names) == len(first)
        with closing(text_lines(self.path)) as lines:
            _, second = islice(lines, 2)
        above_numbers = (
            comment.line == 1 and self.delimiter != " " and not any(map(is_word, second.split(self.delimiter)))
        )
        named = is_header(names, [first, *later]) and (names[0].strip() or not first[0].strip())
        if savetxt and rows[0][0] == 2 and above_numbers and named:
            return names
        if not later or is_header(first, later):
            return None
        whole = self._cells(comment.text)
        numbered = len(whole) == len(first) and whole[0].strip() == "#" and first[0].strip()
        if numbered and is_header(whole, [first, *later]):
            return whole if self.delimiter != " " or counts_up([cells[0] for _, cells in rows]) else None
        plain = self.delimiter != " " or any(name.lower() in LABELS for name in names)
        words = len(set(names)) == len(names) and all(map(is_word, names))
        return names if savetxt and plain and words and is_header(names, later) else None

    def chunks(self, heading: Heading) -> Iterator[Chunk]:
        import pandas as pd

        width = heading.kept[-1] + 1
        with closing(self._samples(heading)) as samples:
            while records := list(islice(samples, rows_at_once(width))):
                cells = pd.read_csv(
                    io.StringIO("".join(record.text for record in records)),
                    sep=self.delimiter,
                    header=None,
                    names=range(max(record.fields for record in records)),
                    dtype=object,
                    na_filter=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                ).to_numpy()[:, heading.kept]
                lines = np.array([record.line for record in records])
                if heading.header and (cells[:, 0] == heading.header[0]).any():  # files that were joined repeat it
                    rows = (cells != np.array(heading.header, object)).any(axis=1)
                    cells, lines = cells[rows], lines[rows]
                yield Chunk(lines, list(cells.T))

    def _samples(self, heading: Heading) -> Generator[_Record, None, None]:
        width = heading.kept[-1] + 1
        for record in self._records():
            if not record.fields:
                record = self._uncommented(record, heading)
            if not record.fields or record.line < heading.first_line:
                continue
            if record.fields != width:
                check_width(record.line, self._cells(record.text), heading.kept, f"{self.path}, line")
            yield record

    def _uncommented(self, record: _Record, heading: Heading) -> _Record:
        """With its number of fields, if what looks like a comment is a row."""
        above, cells = record.line < heading.first_line, self._cells(record.text)
        if (above and heading.header) or not self._is_sample(cells, heading):
            return record
        if not heading.doubts:
            advice = 'If it is a row, put its first cell in quotes ("). If not, delete the line.'
            heading.doubts.append(f"{self.path}, line {record.line} starts with #, but fits the table. {advice}")
        return record._replace(fields=len(cells))

    def _is_sample(self, cells: list[str], heading: Heading) -> bool:
        """A first cell of text may start with `#`. If a known value follows that, the row was commented out."""
        if heading.kept[0] or len(cells) <= heading.kept[-1] or any(map(str.strip, cells[heading.kept[-1] + 1 :])):
            return False
        if not is_textual(heading.head[0]) or re.sub(r'^#+ *|"', "", cells[0]) in heading.head[0]:
            return False
        numbers = [cells[i] for i, column in zip(heading.kept, heading.head, strict=True) if is_numeric(column[:20])]
        known = [cells[i] in column for i, column in zip(heading.kept, heading.head, strict=True)]
        return not any(map(is_word, numbers)) and bool(numbers or any(known))

    def _records(self) -> Generator[_Record, None, None]:
        """Without the blank ones. A record has several lines if a quoted cell does."""
        blank, spaced = re.compile(rf'[\s"{self.delimiter}]*$'), self.delimiter == " "
        lines = enumerate(text_lines(self.path), 1)
        for number, line in lines:
            if _SKIPPED.match(line) or (blank.match(line) and line.count('"') % 2 == 0):
                continue
            text = line.strip() + "\n" if spaced else line
            if _COMMENT.match(line):
                yield _Record(number, text, 0)
            elif '"' in text:
                yield self._quoted(number, text, lines)
            else:
                yield _Record(number, text, len(self._cells(text)) if spaced else text.count(self.delimiter) + 1)

    def _quoted(self, number: int, first: str, lines: Iterator[tuple[int, str]]) -> _Record:
        taken = [first]

        def more() -> Iterator[str]:
            yield first
            for _, line in lines:
                taken.append(line)
                yield line
            raise csv.Error

        try:
            fields = len(next(csv.reader(more(), delimiter=self.delimiter, skipinitialspace=True)))
        except csv.Error:
            raise BadInput(f"{self.path}, line {number}: a quote is opened here and never closed. Close it.") from None
        return _Record(number, "".join(taken), fields)

    def _cells(self, text: str) -> list[str]:
        try:
            return next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise BadInput(f"{self.path} is not a table ({error}). Write one sample per line.") from None
