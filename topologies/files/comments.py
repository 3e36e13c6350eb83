"""Comments in a text table. A `#` after a space may start one, or belong to a name such as `Lab #1`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

_MOST_IN_FIELD = 3
_HASH = r"#(?!N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)"  # a spreadsheet's error is a bad value, not a comment
_WHOLE_LINE = re.compile(rf"\s*(?:%|//|```|{_HASH})")
_QUOTED = re.compile(r""""[^"]*"|(?<![^\s,;(\[{])'[^'"]*'(?![^\s,;:)\]}])""")
_AFTER_SPACE = re.compile(rf"(?<=\s){_HASH}")
_REMARK = re.compile(r"\s#\s+[^\s0-9].*|\t#.*")
_LABEL = re.compile(r"#[0-9].*|# ?[A-Z]{0,2}[0-9]+[A-Za-z]?|#[A-Z]")
_NO_NAME = re.compile(r"""[-+.,;0-9eE\s]*[0-9.]|.*["')}]|""")  # numbers, or something that is closed already


class _Hash(NamedTuple):
    """A `#` in a field, with the text before it, and the text from it to the next `#` or the field's end."""

    at: int
    column: int
    stem: str
    tail: str
    whole: str
    ends_line: bool


class _Evidence(NamedTuple):
    """What the whole file tells about its names."""

    separator: str
    width: int
    names: set[str]
    tails: dict[str, set[str]]
    """The comments that follow each name, and each whole edge."""


def skeleton(line: str) -> str:
    """Without quoted text and without what is plainly a comment, whose commas are no separators."""
    return "" if _WHOLE_LINE.match(line) else _REMARK.sub("", re.sub(r'"[^"]*"', "q", line))


def split_comments(lines: list[str], separator: str) -> Iterator[tuple[str, str]]:
    """Each line without its comment, and with it that comment if it may as well be the end of a name."""
    lines = ["" if _WHOLE_LINE.match(line) else line for line in lines]
    hashes = {n: found for n, line in enumerate(lines) if "#" in line and (found := _hashes(line, separator))}
    if not hashes:
        yield from ((line, "") for line in lines)
        return
    evidence = _evidence(lines, hashes, separator)
    for n, line in enumerate(lines):
        comment = next((each for each in hashes.get(n, ()) if not _is_in_name(each, evidence)), None)
        if comment is None:
            yield line, ""
        else:
            yield line[: comment.at], comment.tail if _is_doubtful(comment, line, evidence) else ""


def _masked(line: str) -> str:
    """The same length, but with nothing between quotes that could be a separator or a `#`."""
    return _QUOTED.sub(lambda quoted: '"' * len(quoted[0]), line)


def _hashes(line: str, separator: str) -> list[_Hash]:
    masked = _masked(line)
    parts = [masked] if separator == " " else masked.split(separator)
    found = []
    start = 0
    for column, part in enumerate(parts):
        end = start + len(part)
        starts = [match.start() for match in islice(_AFTER_SPACE.finditer(masked, start, end), _MOST_IN_FIELD)]
        for at, stop in pairwise([*starts, end]):
            stem = line[start:at].strip()
            tail = line[at:stop].strip()
            if separator == " ":
                stem = stem.split()[-1]
            found.append(_Hash(at, column, stem, tail, line[start:stop].strip(), column == len(parts) - 1))
        start = end + 1
    return found


def _evidence(lines: list[str], hashes: dict[int, list[_Hash]], separator: str) -> _Evidence:
    names = set[str]()
    widths = Counter[int]()
    tails = defaultdict[str, set[str]](set)
    for n, line in enumerate(lines):
        fields = line.split(None if separator == " " else separator)
        if n not in hashes:
            widths[len(fields)] += 1
        elif separator == " ":
            fields = line[: hashes[n][0].at].split()[:-1]
        else:  # a first field cannot hold a comment, or the line would be no edge
            fields = fields[: max(1, hashes[n][0].column)]
        names.update(field.strip().strip("\"'") for field in fields)
        for each in hashes.get(n, ()):
            tails[each.stem].add(each.tail)
        if n in hashes:
            tails[line[: hashes[n][0].at]].add(hashes[n][0].tail)
    width = max((width for width in widths if width > 1), key=widths.__getitem__, default=2)
    return _Evidence(separator, width, names, tails)


def _is_in_name(found: _Hash, file: _Evidence) -> bool:
    if file.separator == " " or _NO_NAME.fullmatch(found.stem):
        return False
    if found.column == 0:
        return not found.ends_line
    if found.whole in file.names:
        return True
    is_label = bool(_LABEL.fullmatch(found.tail))
    columns_follow = not found.ends_line and found.column < file.width - 1
    if found.stem in file.names:
        return is_label and columns_follow
    return is_label or columns_follow


def _is_doubtful(found: _Hash, line: str, file: _Evidence) -> bool:
    if _NO_NAME.fullmatch(found.stem):
        return False
    is_label = bool(_LABEL.fullmatch(found.tail))
    if found.stem in file.names:
        return is_label and file.separator != " "
    # Cutting would make one agent of several, and it is never named by itself.
    if len(file.tails[found.stem]) < 2:
        return False
    is_remark = len(found.tail) > 3 and found.tail[1].isspace()
    repeats_edge = len(file.tails.get(line[: found.at], ())) > 1
    return is_label or (file.separator != " " and (repeats_edge or not is_remark))
