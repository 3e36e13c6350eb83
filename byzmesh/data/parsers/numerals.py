"""The numbers of a table, exactly as `float` reads them."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.entries import NUMBER, is_number, lacks_number, plain
from byzmesh.data.parsers.table import Table

_GROUPED = re.compile(r"\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,' ][0-9]{3})+([.,][0-9]*)?")
_USUAL_MISSING = frozenset(("", "?", "NA", "NaN", "nan"))
_LARGEST = float(np.finfo(np.float32).max)


@dataclass
class Numbers:
    """Reads the numbers of one file, which has one decimal mark throughout."""

    table: Table
    counts: Counter[str] = field(default_factory=Counter)
    """How often each mark was seen."""
    firsts: dict[str, tuple[int, int, str]] = field(default_factory=dict)
    """The line, the column and the entry in which each was first seen."""
    sure: set[str] = field(default_factory=set)
    """The marks that were seen where none between thousands could stand."""

    def read(self, lines: NDArray[Any], column: int, entries: NDArray[Any], advice: str) -> NDArray[np.float64]:
        """With NaN for a missing one. Any other entry that is not a finite number is refused, with this advice."""
        if entries.dtype != object:
            values = entries.astype(np.float64)
        else:
            texts = entries.tolist()
            try:
                values = _usual(texts)
            except ValueError:
                texts = ["" if lacks_number(entry) else plain(entry) for entry in texts]
                self._check(lines, column, texts, advice)
                values = _usual(texts)
            self._count_marks(lines, column, texts)
        bad = np.flatnonzero(abs(values) > _LARGEST)
        if len(bad):
            why = f"{str(entries[bad[0]])[:30]!r} is too large for float32. Correct it, or scale the column down."
            raise self.table.refuse(lines[bad[0]], column, why)
        return values

    def check_marks(self) -> None:
        """After the last row. If every mark could be one between thousands, that must not be guessed."""
        if not self.counts:
            return
        mark = max(".,", key=self.counts.__getitem__)
        other_mark = "." if mark == "," else ","
        if other_mark in self.firsts:
            line, column, text = self.firsts[other_mark]
            why = f"{text!r} does not use the decimal mark {mark!r}, as the rest do."
            raise self.table.refuse(line, column, f"{why} Use one mark, and none between thousands.")
        usual_mark = "," if self.table.separator == ";" else "."
        if mark not in self.sure and mark != usual_mark:
            line, column, text = self.firsts[mark]
            why = f"{text!r} may have a mark between thousands. Save numbers without those."
            raise self.table.refuse(line, column, why)

    def _count_marks(self, lines: NDArray[Any], column: int, texts: list[str]) -> None:
        joined = "".join(texts)
        for mark in ".,":
            if count := joined.count(mark):
                self.counts[mark] += count
                if mark not in self.firsts:
                    row = next(row for row, text in enumerate(texts) if mark in text)
                    self.firsts[mark] = lines[row], column, texts[row].strip()
                if mark not in self.sure and any(mark in text and not _GROUPED.fullmatch(text) for text in texts):
                    self.sure.add(mark)

    def _check(self, lines: NDArray[Any], column: int, texts: list[str], advice: str) -> None:
        for line, text in zip(lines, texts, strict=True):
            if text and not NUMBER.fullmatch(text):
                raise no_number(self.table, line, column, text, advice)


def no_number(table: Table, line: int, column: int, text: str, advice: str) -> BadInput:
    """The error for an entry that should be a plain number."""
    if _THOUSANDS.fullmatch(plain(text)):
        return table.refuse(line, column, f"{text[:30]!r} has a mark between thousands. Save numbers without those.")
    return table.refuse(line, column, f"{text[:30]!r} is not a number. {advice}")


def mostly_numbers(entries: NDArray[Any]) -> bool | None:
    """Whether at least half of the first entries that have a value are numbers. None if no entry has one."""
    if entries.dtype != object:
        return True
    with suppress(ValueError):
        if not np.isnan(_usual(entries[:200].tolist())).all():
            return True
    given = list(islice(filterfalse(lacks_number, entries), 200))
    return 2 * sum(map(is_number, given)) >= len(given) if given else None


def _usual(texts: list[str]) -> NDArray[np.float64]:
    """The quick way. `float` also takes `1_000`, `inf` and the digits of other scripts, which raise ValueError here."""
    has_missing = not _USUAL_MISSING.isdisjoint(texts)
    given = [text for text in texts if text not in _USUAL_MISSING] if has_missing else texts
    joined = "".join(given)
    if not joined.isascii() or "_" in joined or "n" in joined or "N" in joined:
        raise ValueError
    if "," in joined:
        given = [text.replace(",", ".") for text in given]
    found = np.fromiter(map(float, given), np.float64, len(given))
    if not has_missing:
        return found
    values = np.full(len(texts), np.nan)
    values[[text not in _USUAL_MISSING for text in texts]] = found
    return values
