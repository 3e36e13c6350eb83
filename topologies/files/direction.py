"""Which end of a one-way edge sends, as far as the words around a table tell."""

import re
from pathlib import Path

from byzmesh.core import BadInput
from topologies.files.ends import Header, header_at, header_of, is_pair_in_order
from topologies.files.rows import Row
from topologies.numbering import NOT_DIRECTED

ARROW = re.compile(r"->|=>|<-|[→←↔]")
SENDS, RECEIVES = 1, -1
_ROLES = {
    **dict.fromkeys(["source", "src", "from", "origin", "start", "sender", "parent"], SENDS),
    **dict.fromkeys(["target", "tgt", "dst", "dest", "destination", "to", "end"], RECEIVES),
    **dict.fromkeys(["receiver", "recipient", "child"], RECEIVES),
}
_NAME_THEM = "Call the sender's column `source` and the receiver's `target`."


def any_header(rows: list[Row]) -> Header | None:
    """As `header_of`, and also a header that only its words for sender and receiver give away."""
    return header_of(rows) or _by_roles(rows)


def directed_header(rows: list[Row], path: Path) -> Header | None:
    """The header, if there is one, with the sender's column as the first of its ends."""
    header = any_header(rows)
    if not header:
        return None
    first, second = map(_role, header.names)
    if first < second:
        return header._replace(ends=header.ends[::-1], names=header.names[::-1])
    if first > second or (header.ends[0] < header.ends[1] and not first and is_pair_in_order(*header.names)):
        return header
    raise rows[0].refuse(path, f"the header {rows[0].shown} does not tell which end sends. {_NAME_THEM}")


def check_one_way(rows: list[Row], header: Header | None, path: Path) -> None:
    """Refuse an arrow that is not a plain `a -> b`, and an edge that Gephi's Type column calls undirected."""
    for row in rows:
        if any(map(ARROW.search, row.fields)):
            raise row.refuse(path, f"{row.shown} is not one edge. Write one per line, as `a -> b` and nothing more.")
        if header and any(field.lower() == "undirected" for i, field in enumerate(row.fields) if i not in header.ends):
            raise row.refuse(path, f"this edge says that it is undirected. {NOT_DIRECTED}")


def check_lines_above(text: str, rows: list[Row], path: Path) -> None:
    """A header that passes for a comment or a title, as numpy.savetxt writes it, would turn every edge round."""
    if any_header(rows):
        return
    for number, line in enumerate(text.split("\n", rows[0].line - 1)[:-1], 1):
        words = re.findall(r"\w+", line.rpartition(":")[2])
        if list(map(_role, words[:2])) == [RECEIVES, SENDS]:
            why = f"{line.strip()[:60]!r} puts the receiver first, but is not read as a header."
            raise BadInput(f"{path}, line {number}: {why} Write it as the lines below are, without a #.")


def check_corner(top: Row, size: int, path: Path) -> None:
    """The corner of a matrix with `size` names may say what its rows are, as `to\\from` or a pivot table's does."""
    names = [field for field in top.fields if field]
    if len(names) > size and _role(names[0]) == RECEIVES:
        why = f"the corner {names[0][:40]!r} says that the rows receive, but a row is read as a sender."
        raise top.refuse(path, f"{why} Transpose the matrix; or if its rows do send, leave the corner empty.")


def _role(name: str) -> int:
    """That of the first word that has one, as in `from_city` or `TargetNode`, or 0."""
    words = (word.lower().removesuffix("id").removesuffix("node") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name))
    return next(filter(None, (_ROLES.get(word.removesuffix("s")) for word in words)), 0)


def _by_roles(rows: list[Row]) -> Header | None:
    """A header such as `to_city,from_city`, which above names looks like an edge until its words are read."""
    roles = list(map(_role, rows[0].fields)) if rows else []
    if roles.count(SENDS) == roles.count(RECEIVES) == 1:
        header = header_at(rows, (roles.index(SENDS), roles.index(RECEIVES)))
    elif len(roles) == 2 and any(roles):
        header = header_at(rows, (0, 1))
    else:
        return None
    are_agents = any(field in header.names for row in rows[1:] for field in row.fields)
    return None if are_agents else header
