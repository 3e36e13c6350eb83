"""Which of the lines that look like a title may belong to a graph after all."""

from byzmesh.data.layout import rows as layout
from byzmesh.data.layout.titles import count_titles, is_set_off
from topologies.files.ends import header_of, names_ends
from topologies.files.rows import Row, is_name


def title_of(rows: list[Row]) -> list[Row]:
    """The first rows, as far as they cannot be part of the table below them."""
    head = rows[: layout.HEAD_ROWS]
    plain = list(map(_plain, head))

    def names_columns(below: list[layout.Row]) -> bool:
        start = len(head) - len(below)
        follows_blank = start > 0 and is_set_off(plain[start - 1], below)
        return names_ends(head[start:]) or (follows_blank and bool(header_of(head[start:])))

    count = count_titles(plain, names_columns)
    if count and names_ends(rows[count:]):
        return rows[:count]
    is_apart = count > 0 and is_set_off(plain[count - 1], plain[count:])
    for place, row in enumerate(rows[:count]):
        if _may_belong(row, rows[count:], is_apart):
            return rows[:place]
    return rows[:count]


def _plain(row: Row) -> layout.Row:
    """A spreadsheet fills a title's row up with separators, which do not count."""
    words = [field for field in row.fields if field]
    is_lone_text = len(words) == 1 and is_name(words[0])
    return layout.Row(row.line, words if is_lone_text else row.entries, row.separator)


def _may_belong(row: Row, table: list[Row], is_apart: bool) -> bool:
    """Whether a row may be the number of agents, an edge or half of one, or the names along the top of a matrix."""
    words = [field for field in row.fields if field]
    names = set(filter(is_name, words))
    agents = names.intersection(field for each in table for field in each.fields)
    if not names or (agents and len(agents) >= len(words) - 1):
        return True
    if is_apart:
        return False
    is_alike = row.separator == table[-1].separator
    if len(words) == 1:
        is_above_names = is_name(table[-1].fields[0]) and not header_of(table)
        return is_alike and is_above_names and " " not in words[0]
    is_edge = len(words) == 2 and words[1].isdigit() and not header_of(table)
    is_square = len(words) == len(table) == max(len(each.fields) for each in table)
    return is_edge or (is_square and len(words) > 2)
