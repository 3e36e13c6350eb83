"""The lines of text that people put above a table."""

from collections import Counter
from collections.abc import Callable

from byzmesh.data.entries import is_number, is_word
from byzmesh.data.layout.header import is_header, omits_row_names
from byzmesh.data.layout.rows import HEAD_ROWS, Row

MOST_TITLES = 50
Vocabulary = Callable[[list[Row]], bool]
"""Tells whether the first of some rows has the column names that such a table usually has."""


def count_titles(rows: list[Row], names_columns: Vocabulary, header: bool | None = None) -> int:
    """How many of the first rows are no part of the table. `header` says whether it has one, if the user has."""
    rows = rows[: HEAD_ROWS + 1]
    if len(rows) < 3:
        return 0
    places = range(min(MOST_TITLES, len(rows) - 1))
    if header is not False:
        place = _place_of_known_names(rows, places, names_columns)
        if place is not None:
            return place
    text = 0
    while text in places and (count := _count_text(rows[text:])):
        text += count
    if header is False:
        return text
    return max(text, _place_of_header(rows, places, is_certain=bool(header)))


def is_set_off(row: Row, below: list[Row]) -> bool:
    """Whether a blank line follows this row but not every row, as it does where Python's csv module ran on Windows."""
    return below[0].line > row.line + 1 and below[-1].line - below[0].line < 2 * len(below) - 2


def _place_of_known_names(rows: list[Row], places: range, names_columns: Vocabulary) -> int | None:
    """Above a header such as `source,target`, any words are a title, unless the table has them too."""
    for place in places:
        words = list(map(is_word, _filled(rows[place])))
        if not any(words):
            return None
        if len(words) > 1 and all(words) and names_columns(rows[place:]):
            is_part = any(_mentions(above, rows[place + 1 :]) for above in rows[:place])
            return None if is_part else place
    return None


def _place_of_header(rows: list[Row], places: range, is_certain: bool) -> int:
    """Above any other header, the rows that lack the shape of the table are a title. 0 if there are none."""
    body = rows[min(len(rows) // 2, MOST_TITLES) :]
    width, count = Counter(len(row.entries) for row in body).most_common(1)[0]
    if 2 * count <= len(body):  # a triangle has no one shape
        return 0
    counts = Counter(column for row in body for column in _filled_columns(row))
    used = {column for column in range(width) if 2 * counts[column] > len(body)}
    for place in places:
        entries = rows[place].entries
        later = [row.entries for row in rows[place + 1 :]]
        if omits_row_names(entries, later) and not is_header(later[0], later[1:]):
            return place
        columns = _filled_columns(rows[place])
        has_width = len(entries) > max(used, default=0) and max(columns, default=0) < width
        if has_width and len(columns) > 1 and len(used - columns) < 2:
            return place if place and (is_certain or is_header(entries, later)) else 0
        if len(columns) > 2 and 2 * sum(map(is_number, entries)) > len(columns):
            return 0
    return 0


def _count_text(rows: list[Row]) -> int:
    """All the rows above the first blank line if they are text, or else the first if it is."""
    for count in range(1, min(MOST_TITLES, len(rows))):
        if is_set_off(rows[count - 1], rows[count:]):
            if all(_is_text(row, rows[count:], is_apart=True) for row in rows[:count]):
                return count
            break
    return 1 if _is_text(rows[0], rows[1:], is_apart=False) else 0


def _is_text(row: Row, below: list[Row], is_apart: bool) -> bool:
    """Whether a row is plainly text, and neither a header nor a damaged row of the table below it."""
    filled = _filled(row)
    words = list(map(is_word, filled))
    starts_with_word = any(words[:1])
    if not starts_with_word and 2 * sum(words) <= len(words):
        return False
    table = [each for each in below if len(each.entries) > 1]
    if not table or _mentions(row, below):
        return False
    separator = Counter(each.separator for each in reversed(table)).most_common(1)[0][0]
    if len(row.entries) == 1 or row.separator != separator:
        return True
    width = max(len(each.entries) for each in table if each.separator == separator)
    if len(filled) > 2 and all(len(each.entries) == 2 for each in below):
        return words[1]
    if is_apart:
        later = [each.entries for each in below]
        is_from_r = omits_row_names(row.entries, later) and is_number(later[0][0])
        return (len(row.entries) < width or len(filled) > width) and not is_from_r
    # Spaces split any sentence. A header may lack the name of one column, or have one for the corner of a matrix.
    return separator == " " and abs(len(filled) - width) > 1


def _mentions(row: Row, table: list[Row]) -> bool:
    """Whether a row shares words with the table. A sentence may name one of the things that the table lists."""
    known = {entry for each in table for entry in each.entries}
    filled = _filled(row)
    shared = [entry for entry in filled if entry in known and is_word(entry)]
    is_sentence = row.separator != table[-1].separator and len(filled) > max(2, len(shared) + 1)
    return bool(shared) and not is_sentence


def _filled(row: Row) -> list[str]:
    return [entry for entry in row.entries if entry.strip()]


def _filled_columns(row: Row) -> set[int]:
    return {column for column, entry in enumerate(row.entries) if entry.strip()}
