"""Which columns of a table are its labels, its sites and its features."""

import re
from dataclasses import dataclass
from pathlib import Path

from byzmesh.core import BadInput, unknown
from byzmesh.data.dataset import Source
from byzmesh.data.entries import counts_up, is_number, is_textual, normalized, whole_numbers
from byzmesh.data.parsers.table import LABELS, Options, Table

INDICES = ("", "unnamed: 0", "index", "id")
"""A first column of such a name is left out whatever it holds."""
_IDENTIFIER = re.compile(
    r"|#|№|n[°º]|\.\.\.[0-9]+|unnamed: [0-9.]+|idx|(row|sample|record|user|patient|subject|case)?id|.*[ _.-](id|idx)"
    r"|id[ _.-].*|(row|line|record|serial|s|sr|sl)[ _.]*(no|nr|num|number|names?|index|#)\.?|row"
)
_CLASS_NAME = re.compile(
    r"(.*[ _.-])?(class|label|target|species|variety|category|kind|type|outcome|diagnosis|result|sentiment)"
)
_COUNTER = re.compile(
    r"(.*[ _.-])?(no|nr|num|number|index|#)\.?|i|sample|obs|observation|case|record|line|item|entry|instance|serial"
    r"|seq|key|subject|patient|participant|respondent|level_0"
)


@dataclass(frozen=True)
class Roles:
    """Columns by their places."""

    targets: list[int]
    site: int | None
    features: list[int]
    categorical: set[int]
    """The features that are categories even if they look like numbers."""
    confirmed: set[int]
    """The features that the user has named, and that are trained on whatever they look like."""
    notes: list[str]


def roles_of(table: Table, options: Options, source: Source) -> Roles:
    """From the options, and where they are silent from the names and the first rows."""
    site = _column(table, options.site) if options.site else None
    ignored = _columns(table, options.ignore)
    wanted = _columns(table, options.features)
    categorical = _columns(table, options.categories)
    numeric = _columns(table, options.numbers)
    numbering = [i for i in range(len(table.columns)) if _holds_row_numbers(table, i)]
    targets = _columns(table, options.label or "") or [_guess_label(table, numbering, site, source)]
    if site in targets or set(wanted) & set(targets):
        raise BadInput(f"A label column of {table.where} cannot also be its site or a feature. Name it only once.")
    taken = {*targets, site, *ignored}
    confirmed = {*wanted, *categorical, *numeric}
    left_out = [] if wanted else [i for i in numbering if i not in taken and i not in confirmed]
    features = wanted or [i for i in range(len(table.columns)) if i not in taken and i not in left_out]
    features = [i for i in features if i not in ignored]
    if not features:
        advice = " Is it separated by commas, semicolons or tabs?" if table.separator else ""
        raise BadInput(f"{table.where} has no column of features beside its labels.{advice}")
    for option, named in (("categories", categorical), ("numbers", numeric)):
        if strays := [i for i in named if i not in features]:
            raise BadInput(f"{option}= names {table.handle(strays[0])}, which is not a feature of {table.where}.")
    for i in table.nested & {*features, *targets, site}:
        advice = f"Leave it out with ignore={table.handle(i)}, or read it as --dataset hf:name={table.where}."
        advice = advice if i in features else "Give each target or site a column of plain values."
        raise BadInput(f"The column {table.columns[i]!r} of {table.where} holds lists, images or records. {advice}")
    notes = [f"{_the(table, i)} is taken for row numbers, and left out." for i in left_out]
    if not options.label and table.columns[targets[0]].lower() not in LABELS[:3]:
        notes.append(f"{_the(table, targets[0])} holds the labels.")
    if not source.has_fingerprint:
        _check_names(table, left_out, [i for i in features if i not in confirmed and i not in table.categorical])
    return Roles(targets, site, features, {*categorical, *table.categorical}, confirmed, notes)


def doubted(table: Table, column: int, doubt: str) -> BadInput:
    """The error to raise for a column that may be a feature, or may only tell the rows apart."""
    name = table.handle(column)
    advice = f"Leave it out with ignore={name}, or train on it with numbers={name} or categories={name}."
    return BadInput(f"{_the(table, column)} {doubt}. {advice}")


def _check_names(table: Table, left_out: list[int], features: list[int]) -> None:
    """Refuse a column whose name says one thing, and its values another."""
    for i in left_out:
        entries = table.head[i]
        if all(map(is_number, entries)) and not whole_numbers(entries):
            raise doubted(table, i, "is named like row numbers, but holds fractions")
    for i in features:
        if table.headed and _is_identifier(table.columns[i]) and whole_numbers(table.head[i]):
            raise doubted(table, i, "is named like an identifier")


def _the(table: Table, column: int) -> str:
    return f"The column {table.columns[column]!r} of {Path(table.where).name}"


def _columns(table: Table, names: str) -> list[int]:
    if names and normalized(names.lower()) in map(str.lower, table.columns):  # a name may have a + in it
        return [_column(table, names)]
    return list(dict.fromkeys(_column(table, name) for name in names.split("+") if name))


def _column(table: Table, name: str) -> int:
    """By name, or by number from 1; −1 is the last."""
    folded = [column.lower() for column in table.columns]
    wanted = normalized(name.lower())
    if wanted in folded:
        return folded.index(wanted)
    place = int(wanted) if re.fullmatch(r"-?[0-9]{1,9}", wanted) else 0
    if 0 < abs(place) <= len(folded):
        return place - 1 if place > 0 else len(folded) + place
    raise unknown("column", name, table.columns[:30], f" in {table.where} (columns also go by number, from 1)")


def _guess_label(table: Table, numbering: list[int], site: int | None, source: Source) -> int:
    """Only where it is plain: a wrong guess would train on another task without a word."""
    names = {i: column.lower() for i, column in enumerate(table.columns) if i != site}
    plain = [i for i, name in names.items() if name in LABELS[:3]]
    if len(plain) == 1:
        return plain[0]
    # Amid the features, `class`, `y` or a column of text is as likely to be one of them.
    found = [i for i, name in names.items() if name in LABELS] or [i for i in names if is_textual(table.head[i])]
    first = 1 if 0 in numbering else 0
    ends = (first, len(table.columns) - 1)
    is_candidate = len(found) == 1 and found[0] in ends
    if is_candidate and (source.has_fingerprint or _is_only_label(table, found[0], list(names))):
        return found[0]
    example = f"label={table.handle(len(table.columns) - 1) if table.headed else -1}"
    advice = f"Name it, as in --dataset {Path(table.where).name.partition(' (sheet ')[0]}:{example}."
    raise BadInput(f"It is not plain which column of {table.where} holds the labels. {advice}")


def _is_only_label(table: Table, column: int, columns: list[int]) -> bool:
    """Under a header, its name must say so: `region` may be a feature, and so may `y` beside `kind`."""
    if not table.headed:
        return True
    names = {i: _spaced(table.columns[i]) for i in columns}
    rivals = [i for i in columns if i != column and _CLASS_NAME.fullmatch(names[i]) and is_textual(table.head[i])]
    if names[column] == "y":
        return not rivals
    return bool(_CLASS_NAME.fullmatch(names[column]))


def _holds_row_numbers(table: Table, column: int) -> bool:
    """Both its name and its values must say so, since a year counts up too."""
    name, entries = table.columns[column], table.head[column]
    if not table.headed:
        return False
    if column == 0 and name.lower() in INDICES:
        return True
    if name.startswith("__index_level_"):  # as pandas stores its index in Parquet
        return True
    if _is_identifier(name):
        return len(set(whole_numbers(entries))) == len(entries) > 2
    return bool(_COUNTER.fullmatch(_spaced(name))) and counts_up(entries)


def _is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(_spaced(name)))


def _spaced(name: str) -> str:
    """`PassengerId` as `passenger id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
