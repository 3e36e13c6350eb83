"""From the lines of a text table to the entries of its rows.

pandas splits the entries. It cannot tell a short row from one with empty entries, nor say on which line a row starts,
so each row's text is first measured as a `Record`.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from numpy.typing import NDArray

HEAD_ROWS = 200
"""So many rows decide the layout."""
COMMENT = re.compile(r"#(\s|#|$)")
MARKUP = re.compile(r'(?i)\s*"?sep=.?[\s",;]*$|```\w*$')
"""Excel's hint at the separator, and the fence around a table that was copied from Markdown."""
_QUOTED = re.compile(r'(?<![^\s;,|])"[^"]*"')


class Record(NamedTuple):
    """The text of one row. It has several lines if a quoted entry does."""

    line: int
    text: str
    width: int


class Row(NamedTuple):
    """The entries of one row, and the line on which it starts."""

    line: int
    entries: list[str]
    separator: str = ""


def separator_of(lines: Iterable[str], candidates: str) -> str | None:
    """The first candidate that splits all of the first lines, or else most of them. A space is the last resort."""
    start = [line[:10_000] for line in islice(filter(str.strip, lines), 5 * HEAD_ROWS)]
    unquoted = _QUOTED.sub("_", "\n".join(start)).split("\n")
    rows = [line.strip() for line in unquoted if not MARKUP.match(line) and not COMMENT.match(line)]
    rows = [row for row in rows if any(each in row for each in candidates + " ")][:HEAD_ROWS]
    counts = {each: sum(each in row for row in rows) for each in candidates + " "}
    everywhere = [each for each in candidates if 0 < counts[each] == len(rows)]
    mostly = [each for each in counts if 2 * counts[each] > len(rows)]
    return next(iter(everywhere + mostly), None)


def width_of(text: str, separator: str) -> int | None:
    """How many entries a row has. None if it ends inside a quote."""
    if '"' in text:
        opening, quoted = _quote_patterns(separator)
        text = quoted.sub(separator + "_", separator + text)
        if opening.search(text):
            return None
        text = text[1:]
    if separator == " ":  # several spaces line columns up
        parts = text.split(" ")
        return len(parts) - parts.count("")
    return text.count(separator) + 1


def entries_of(records: Sequence[Record], separator: str) -> NDArray[Any]:
    """A matrix of strings with a row for each record. Short rows are filled up with empty strings."""
    import pandas as pd

    text = "".join(f"{record.text}\n" for record in records)
    frame = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        names=range(max(record.width for record in records)),
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    return frame.to_numpy()


def rows_of(records: Iterable[Record], separator: str) -> Iterator[Row]:
    """Each record's own entries, however unequal their numbers are."""
    for batch in _batches(records):
        for record, entries in zip(batch, entries_of(batch, separator).tolist(), strict=True):
            yield Row(record.line, entries[: record.width], separator)


def rows_at_once(width: int) -> int:
    """Few enough to take little memory as text, and enough that the work per column does not count."""
    return max(200, 2**18 // width)


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    widest = size = 0
    for record in records:
        if record.width > widest:
            widest = record.width
            size = rows_at_once(widest)
        if len(batch) >= size:
            yield batch
            batch = []
        batch.append(record)
    if batch:
        yield batch


@cache
def _quote_patterns(separator: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A quote that opens an entry, and a whole quoted entry. In the middle of an entry, a quote is plain text."""
    opening = ' "' if separator == " " else f'{re.escape(separator)} *"'
    return re.compile(opening), re.compile(opening + '[^"]*(?:""[^"]*)*"(?!")')
