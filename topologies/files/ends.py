"""Which columns of an edge list hold the two ends and the weight, as far as a header tells."""

import re
from collections import Counter
from typing import NamedTuple

from byzmesh.data.layout.header import above_numbers, are_column_numbers, omits_row_names
from topologies.files.rows import Row, first_fields, is_name, number_in
from topologies.numbering import name_of

_ENDS = ["source target", "from to", "src dst", "src dest", "u v", "i j", "node1 node2", "nodea nodeb", "id1 id2"]
# Agents may have such names too, so these count only if they never come again.
_FIRST = "source|src|from|origin|start|sender|head|parent|left|first|ego|node|agent|vertex|row"
_SECOND = (
    "target|tgt|dst|dest|destination|to|end|receiver|recipient|tail|child|right|second|alter|neighbou?r|peer|col|column"
)
_NUMBERED = re.compile(r"(.+)(?:0 \1(?:1)|1 \1(?:2)|a \1b|x \1y)")  # V1 V2, city_a city_b
_IN_ORDER = re.compile(r"(.*)(?:0 \1(?:1)|1 \1(?:2)|a \1b|x \1y|u \1v|i \1j)|left right|first second|row col(?:umn)?")
_WEIGHTS = ("weight", "w", "cost", "distance", "length", "capacity", "value")


class Header(NamedTuple):
    """The columns of the rows below a header."""

    ends: tuple[int, int]
    weight: int | None
    width: int
    names: tuple[str, str] = ("", "")
    """What the header calls the two ends."""


def header_of(rows: list[Row]) -> Header | None:
    """What the first row says, if it is a header."""
    if len(rows) < 2:
        return named_columns(rows)
    indexed = _is_indexed(rows)
    if indexed and len(rows[0].fields) < len(rows[1].fields):
        rows = [rows[0]._replace(fields=["", *rows[0].fields]), *rows[1:]]
    if header := named_columns(rows):
        return header
    ends = (1, 2) if indexed else _likely_ends(rows)
    if not ends:
        return None
    header = header_at(rows, ends)
    return header._replace(width=header.width + 1) if _ends_in_index(rows) else header


def named_columns(rows: list[Row]) -> Header | None:
    """The header, if the first row names the two ends as usual, such as `source,target`."""
    if not rows:
        return None
    words = _words(rows[0])
    for a, b in map(str.split, _ENDS):
        # Agents may be called u and v, or i and j.
        if a in words and b in words and (len(a) > 1 or (len(words) < 5 and _never_again(rows[0].fields, rows))):
            return header_at(rows, (words.index(a), words.index(b)))
    return None


def names_ends(rows: list[Row]) -> bool:
    """Whether the first row has any of the names that headers give to the two ends."""
    is_separated_alike = rows[0].separator == rows[-1].separator
    return bool(named_columns(rows) or (is_separated_alike and _ends_by_name(rows)))


def header_at(rows: list[Row], ends: tuple[int, int]) -> Header:
    """The first row as a header whose ends are in these columns."""
    words = _words(rows[0])
    names = rows[0].fields
    weight = words.index("weight") if "weight" in words else _unnamed_weight(rows, ends)
    return Header(ends, weight, len(words), (names[ends[0]], names[ends[1]]))


def is_pair_in_order(first: str, second: str) -> bool:
    """Whether these names only count the two ends, as `u,v` and `node1,node2` do."""
    return bool(_IN_ORDER.fullmatch(f"{_word(first)[:40]} {_word(second)[:40]}"))


def sounds_like_header(row: Row) -> bool:
    """Whether its words are those of a header, such as `origin,destination` or `V1,V2`."""
    words = _words(row)
    return _named_ends(words) is not None and len(words) == 2 and (words[0] == "v1" or words[0].isalpha())


def mostly_numbers(rows: list[Row], ends: tuple[int, int]) -> bool:
    """Whether the agents in these two columns have ids rather than names."""
    kinds = Counter(number_in(row.fields[i]) is None for row in rows for i in ends if i < len(row.fields))
    return kinds[False] >= kinds[True]


def has_weights(rows: list[Row]) -> bool:
    """Three whole numbers on a line could as well be an index and an edge, or an agent and its two neighbours."""
    thirds = [row.fields[2] if len(row.fields) == 3 else "" for row in rows]
    if any(number_in(third) is None for third in thirds):
        return False
    ends_are_plain = all(row.fields[1].isdigit() for row in rows)
    decimal = any((number_in(third) or 0) % 1 or (ends_are_plain and not third.isdigit()) for third in thirds)
    return decimal or set(thirds) == {"1"} or not mostly_numbers(rows, (0, 1))


def _words(row: Row) -> list[str]:
    return list(map(_word, row.fields))


def _word(field: str) -> str:
    return re.sub(r"[\W_]", "", field.lower()).removesuffix("id").removesuffix("node")


def _never_again(names: list[str], rows: list[Row]) -> bool:
    wanted = set(names)
    return all(wanted.isdisjoint(row.fields) for row in rows[1:])


def _unnamed_weight(rows: list[Row], ends: tuple[int, int]) -> int | None:
    """The first column of numbers after the two ends, such as `value` or `connected`: a 0 there may mean no edge."""
    body = rows[1:]
    for i in range(max(ends) + 1, len(rows[0].fields)):
        numbers = all(i < len(row.fields) and number_in(row.fields[i]) is not None for row in body)
        if numbers and rows[0].fields[i].lower() not in ("id", "key", "index"):
            return i
    return None


def _is_indexed(rows: list[Row]) -> bool:
    """Whether the first column numbers the rows, as pandas and R write it: below a blank, or below nothing."""
    top, *body = rows
    index = {row.fields[0] for row in body}
    if len(index) < len(body) or not _are_ids(index) or len(body[0].fields) < 3:
        return False
    has_corner = top.fields[0] in ("", "Unnamed: 0")
    names = top.fields[1:] if has_corner else top.fields
    if len(names) < 2 or any(len(row.fields) > len(names) + 1 for row in body):
        return False
    is_default = are_column_numbers(names) or names in (_counting("V", len(names)), _counting("X", len(names)))
    are_words = all(map(is_name, names))
    if has_corner:
        return is_default or (are_words and (len(names) == 2 or _named_ends(_words(top)) == (1, 2)))
    if top.separator == "\t" and not top.entries[0]:  # the fields between tabs lack a blank corner
        return (is_default or are_words) and all(row.entries[0] and len(row.fields) > len(names) for row in body)
    # Unless R plainly wrote it, the name that is left out may as well be that of the weights.
    is_from_r = is_default or all(row.starts_quoted for row in body)
    return is_from_r and omits_row_names(names, [row.fields for row in body])


def _ends_in_index(rows: list[Row]) -> bool:
    last = [name_of(row.entries[-1]) for row in rows[1:]]
    return not rows[0].entries[-1] and last == list(range(1, len(rows)))


def _are_ids(fields: set[str]) -> bool:
    return all(isinstance(name_of(field), int) for field in fields)


def _counting(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{n + 1}" for n in range(count)]


def _likely_ends(rows: list[Row]) -> tuple[int, int] | None:
    """The two ends below a header that is not one of the usual."""
    top = rows[0].fields
    body = rows[1:]
    words = _words(rows[0])
    if len(top) < 2:
        return None
    if all(top) and are_column_numbers(top):
        has_names = all(is_name(field) for row in body for field in row.fields[:2])
        return (0, 1) if has_names else None
    if ends := _ends_by_name(rows):
        return ends
    if not all(map(is_name, top)):
        return None
    if len(top) == 2:  # above numbers, two words can only be a header
        return (0, 1) if above_numbers(top, first_fields(body)) == top else None
    is_weighted = words[2] in _WEIGHTS or (has_weights(body) and _never_again(top, rows))
    return (0, 1) if len(top) == 3 and is_weighted else None


def _ends_by_name(rows: list[Row]) -> tuple[int, int] | None:
    """The columns with names such as `origin` and `destination`, unless those are the names of agents."""
    words = _words(rows[0])
    ends = _named_ends(words)
    if (
        ends
        and _never_again([rows[0].fields[i] for i in ends], rows)
        and not _continues(words[ends[0]], rows[1:], ends)
    ):
        return ends
    return None


def _named_ends(words: list[str]) -> tuple[int, int] | None:
    firsts = [i for i, word in enumerate(words) if re.fullmatch(_FIRST, word)]
    seconds = [i for i, word in enumerate(words) if re.fullmatch(_SECOND, word)]
    if len(firsts) == len(seconds) == 1:
        return firsts[0], seconds[0]
    pairs = [(i, i + 1) for i in range(len(words) - 1) if _NUMBERED.fullmatch(f"{words[i][:40]} {words[i + 1][:40]}")]
    # Among further columns, V1 V2 V3 does not tell which two are the ends.
    stems = Counter(word[:-1] for word in words)
    return pairs[0] if len(pairs) == 1 and stems[words[pairs[0][0]][:-1]] == 2 else None


def _continues(word: str, body: list[Row], ends: tuple[int, int]) -> bool:
    """Above n3 and n4, the names n1 and n2 are agents."""
    sibling = re.compile(re.escape(word[:-1]) + r"(?:[0-9]+|[a-z])")
    names = {row.fields[i] for row in body for i in ends if i < len(row.fields)}
    return any(sibling.fullmatch(re.sub(r"[\W_]", "", name.lower())) for name in names)
