"""A text table of samples, as spreadsheets and scripts save it. It may be larger than the memory."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from byzmesh.core import BadInput
from byzmesh.data.entries import counts_up, is_textual, is_word
from byzmesh.data.layout.header import is_numeric
from byzmesh.data.layout.rows import (
    COMMENT,
    HEAD_ROWS,
    MARKUP,
    Record,
    Row,
    entries_of,
    rows_at_once,
    rows_of,
    separator_of,
    width_of,
)
from byzmesh.data.parsers.files import count_lines, text_lines
from byzmesh.data.parsers.heading import Heading, has_names, heading_of, wrong_width
from byzmesh.data.parsers.table import LABELS, Chunk, Table

SEPARATORS = "\t;,|"
"""Commas come after tabs and semicolons, since they may be decimal marks."""
_LONGEST_QUOTE = 2**17
_MOST_HEAD_ENTRIES = 500_000


def read_delimited(path: Path, header: bool | None = None) -> Table:
    """Find out the separator and the header of a file, which may be compressed."""
    most_rows = count_lines(path)
    with closing(text_lines(path)) as lines:
        file = _File(path, separator_of(lines, SEPARATORS) or "\t")
    rows, comment = file.first_rows()
    if comment and rows and header is not False and (names := file.header_in(comment, rows)):
        rows.insert(0, Row(comment.line, names, file.separator))
    with closing(file.records()) as records:
        every = rows_of((record for record in records if record.width), file.separator)
        heading = heading_of(rows, every, str(path), "line", header)
    chunks = partial(file.chunks, heading)
    table = Table(str(path), heading.names, heading.head, most_rows, chunks, heading.header is not None, file.separator)
    return replace(table, notes=heading.notes, doubts=heading.doubts)


@dataclass(frozen=True)
class _File:
    path: Path
    separator: str

    def records(self) -> Generator[Record, None, None]:
        """All but the blank ones. What looks like a comment has the width 0."""
        blank = re.compile(rf'[\s"{self.separator}]*$')
        lines = enumerate(text_lines(self.path), 1)
        for number, line in lines:
            if MARKUP.match(line) or (blank.match(line) and line.count('"') % 2 == 0):
                continue
            text = line.strip() if self.separator == " " else line
            width = 0 if COMMENT.match(line) else width_of(text, self.separator)
            yield self._continued(number, text, lines) if width is None else Record(number, text, width)

    def first_rows(self) -> tuple[list[Row], Record | None]:
        """The rows that decide the layout, and the comment right above them."""
        head: list[Record] = []
        comment = None
        with closing(self.records()) as records:
            for record in records:
                if record.width:
                    head.append(record)
                elif not head:
                    comment = record
                is_wide = len(head) > 20 and len(head) * record.width > _MOST_HEAD_ENTRIES
                if len(head) > HEAD_ROWS or is_wide:
                    break
        return list(rows_of(head, self.separator)), comment

    def header_in(self, comment: Record, rows: list[Row]) -> list[str] | None:
        """A header looks like a comment if its first name is `#`, or if numpy.savetxt wrote it."""
        table = [row.entries for row in rows]
        first, *later = table
        is_spaced = self.separator == " "
        names = self._entries(comment.text[2:])
        is_savetxt = comment.text.startswith("# ") and len(names) == len(first)
        if is_savetxt and rows[0].line == 2 and not is_spaced and not any(map(is_word, first)):
            has_first_name = names[0].strip() or not first[0].strip()
            if has_first_name and has_names(names, table):
                return names
        if not later or has_names(first, later):
            return None
        whole = self._entries(comment.text)
        starts_with_hash = len(whole) == len(first) and whole[0].strip() == "#" and first[0].strip()
        if starts_with_hash and has_names(whole, table):
            return whole if not is_spaced or counts_up([entries[0] for entries in table]) else None
        may_be_sentence = is_spaced and not any(name.lower() in LABELS for name in names)
        are_words = len(set(names)) == len(names) and all(map(is_word, names))
        return names if is_savetxt and are_words and not may_be_sentence and has_names(names, later) else None

    def chunks(self, heading: Heading) -> Iterator[Chunk]:
        with closing(self._samples(heading)) as samples:
            while records := list(islice(samples, rows_at_once(heading.width))):
                entries = entries_of(records, self.separator)[:, heading.kept]
                lines = np.array([record.line for record in records])
                if heading.header and (entries[:, 0] == heading.header[0]).any():  # files that were joined repeat it
                    is_sample = (entries != np.array(heading.header, object)).any(axis=1)
                    entries = entries[is_sample]
                    lines = lines[is_sample]
                yield Chunk(lines, list(entries.T))

    def _samples(self, heading: Heading) -> Generator[Record, None, None]:
        width = heading.width
        for record in self.records():
            if not record.width:
                record = self._uncommented(record, heading)
            if record.width and record.line >= heading.first_line:
                yield record if record.width == width else self._trimmed(record, width)

    def _trimmed(self, record: Record, width: int) -> Record:
        """Without the empty entries at its end. A row that then has another width is refused."""
        text, *rest = record.text.rsplit(self.separator, max(0, record.width - width))
        if record.width < width or any(entry.strip() not in ("", '""') for entry in rest):
            row = Row(record.line, self._entries(record.text))
            raise wrong_width(row, width, f"{self.path}, line")
        return Record(record.line, text.rstrip(" "), width_of(text, self.separator) or width)

    def _uncommented(self, record: Record, heading: Heading) -> Record:
        """With its width, if what looks like a comment may be a row. That is a doubt about the file."""
        width = width_of(record.text, self.separator) or 0
        is_above_header = record.line < heading.first_line and heading.header
        may_start_with_hash = heading.kept[0] == 0 and width >= heading.width and is_textual(heading.head[0])
        if is_above_header or not may_start_with_hash or not _fits(self._entries(record.text), heading):
            return record
        if not heading.doubts:
            advice = 'If it is a row, put its first entry in quotes ("). If not, delete the line.'
            heading.doubts.append(f"{self.path}, line {record.line} starts with #, but fits the table. {advice}")
        return record._replace(width=width)

    def _continued(self, number: int, text: str, lines: Iterator[tuple[int, str]]) -> Record:
        """The record of a line that ends inside a quote, with the further lines that belong to it."""
        limit = len(text) + _LONGEST_QUOTE
        for _, line in lines:
            text += "\n" + line
            if '"' in line and (width := width_of(text, self.separator)):
                return Record(number, text.rstrip(" ") if self.separator == " " else text, width)
            if len(text) > limit:
                break
        raise BadInput(f"{self.path}, line {number}: a quote is opened here and never closed. Close it.")

    def _entries(self, text: str) -> list[str]:
        """Those of a single line. A comment may leave a quote open, and then has none."""
        width = width_of(text, self.separator)
        if not width:
            return []
        return next(rows_of([Record(0, text, width)], self.separator)).entries


def _fits(entries: list[str], heading: Heading) -> bool:
    """Whether a line that starts with `#` fits the table. If a known value follows that, it was commented out."""
    if any(map(str.strip, entries[heading.width :])):
        return False
    if re.sub(r'^#+ *|"', "", entries[0]) in heading.head[0]:
        return False
    pairs = [(entries[i], column) for i, column in zip(heading.kept, heading.head, strict=True)]
    among_numbers = [entry for entry, column in pairs if is_numeric(column[:20])]
    if among_numbers:
        return not any(map(is_word, among_numbers))
    return any(entry in column for entry, column in pairs)
