"""Whether a table's first row names its columns, as far as that shows without knowing what the table is about."""

from collections.abc import Iterable

from byzmesh.data.entries import is_number, is_textual, is_word, whole_numbers

Entries = list[str]


def is_header(first: Entries, later: list[Entries]) -> bool:
    """Words above numbers, the 0, 1, 2, 3 of pandas, or words that their columns do not repeat."""
    if len(first) > 3 and are_column_numbers(first):
        return True
    if names := above_numbers(first, later):
        return 2 * sum(map(is_word, names)) >= len(names)  # a single word among numbers is a damaged row
    if 5 * later.count(first) < len(later):  # files that were joined repeat their header now and then
        later = [entries for entries in later if entries != first]
    repeats = []
    for name, column in _columns(first, later):
        if 2 * len(set(column)) <= len(column):
            repeats.append(name in column)
    return 2 * sum(repeats) < len(repeats)


def above_numbers(first: Entries, later: list[Entries]) -> Entries:
    """Those entries of a row below which there are columns of numbers."""
    return [name for name, column in _columns(first, later) if is_numeric(column)]


def is_numeric(column: Iterable[str]) -> bool:
    """Whether a column has numbers, and is not mostly words."""
    column = list(column)
    return any(map(is_number, column)) and not is_textual(column)


def are_column_numbers(entries: Entries) -> bool:
    """Whether a row is the header 0, 1, 2, … that pandas writes above columns without names."""
    filled = [entry.strip() for entry in entries if entry.strip()]
    return filled == [str(n) for n in range(len(filled))]


def omits_row_names(first: Entries, later: list[Entries]) -> bool:
    """Whether a header has no entry above a first column of row names, as R writes it."""
    if len(first) < 2 or not all(map(is_word, first)):
        return False
    if any(len(entries) != len(first) + 1 for entries in later):
        return False
    names = [entries[0] for entries in later]
    are_alike = bool(whole_numbers(names)) or all(map(is_word, names))
    if len(set(names)) < len(names) or not are_alike:
        return False
    return any(entries[-1].strip() for entries in later)


def _columns(first: Entries, later: list[Entries]) -> Iterable[tuple[str, tuple[str, ...]]]:
    return zip(first, zip(*later, strict=False), strict=False)
