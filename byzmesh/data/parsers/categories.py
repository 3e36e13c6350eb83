"""A column of text: a feature's categories, or the classes or the sites."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.text import gist
from byzmesh.data.entries import MISSING, category_of, is_number, plain
from byzmesh.data.parsers.numerals import no_number
from byzmesh.data.parsers.table import Table
from byzmesh.data.targets import FEW_CLASSES

MOST_CATEGORIES = 10_000
_AMOUNT = re.compile(r"[-+(<>~≈]{0,2} ?[$€£¥₹]? ?-?[0-9][0-9.,' ]*([%$€£¥₹)-]|(?<= )[^\W\d][\w/]{0,5}|°[CF]?)?")
_WITH_UNIT = re.compile(r"\D{0,8} [0-9.,]+|[-+]?[0-9][0-9.,]* ?\D{1,12}")
_DATE = re.compile(r"([0-9]{1,4}[-/.]([0-9]{1,2}|[A-Z][a-z]{2})[-/.][0-9]{1,4}|[0-9]{1,2}:[0-9]{2})([ T:].*)?")


@dataclass
class _Value:
    code: int
    table: Table
    line: int
    column: int
    count: int = 0

    def refuse(self, why: str) -> BadInput:
        return self.table.refuse(self.line, self.column, why)


@dataclass
class Categories:
    """The different values of one column, in the training and the test file, and where each first stands."""

    role: str
    """`category`, `label` or `site`."""
    most: int = MOST_CATEGORIES
    name_of: Callable[[str], str] = category_of
    values: dict[str, _Value] = field(default_factory=dict)

    def read(self, table: Table, lines: NDArray[Any], column: int, entries: NDArray[Any]) -> NDArray[np.int64]:
        """The number of each entry's value, in the order in which values first came."""
        import pandas as pd

        places, found = pd.factorize(entries, use_na_sentinel=False)
        _, firsts, counts = np.unique(places, return_index=True, return_counts=True)
        codes = []
        for entry, line, count in zip(found.tolist(), lines[firsts].tolist(), counts.tolist(), strict=True):
            value = self.values.setdefault(self.name_of(str(entry)), _Value(len(self.values), table, line, column))
            value.count += count
            codes.append(value.code)
        if len(self.values) > self.most:
            if self.role == "category":
                self.check_is_text()
            fix = f"Leave it out with ignore={table.handle(column)}" if self.role == "category" else "Name another"
            found_many = f"has more than {self.most:,} different values, which is too many for a {self.role}"
            raise BadInput(f"The column {table.columns[column]!r} of {table.where} {found_many}. {fix}.")
        return np.array(codes, np.int64)[places]

    def ordered(self) -> tuple[list[str], NDArray[np.float32]]:
        """The values in sorted order, and for each number from `read` its place among them, or NaN if it is missing."""
        given = self._given()
        by_count = sorted(given, key=lambda text: (given[text].count, -given[text].code))
        commonest = {gist(text): text for text in by_count}
        for text, value in given.items():
            if "\n" in text and value.table.separator:
                raise value.refuse(f"the {self.role} runs over several lines. Check its quotes.")
            usual = commonest[gist(text)]
            if text != usual:
                raise value.refuse(f"the {self.role} {text[:40]!r} is elsewhere {usual[:40]!r}. Spell it one way.")
        names = sorted(given)
        places = np.full(len(self.values), np.nan, np.float32)
        places[[given[name].code for name in names]] = np.arange(len(names))
        return names, places

    def check_is_text(self) -> None:
        """Refuse a feature whose values are identifiers, dates or numbers in disguise, and not categories."""
        given = self._given()
        if not given:
            return
        entries = sum(value.count for value in given.values())
        first = next(iter(given.values()))
        handle = first.table.handle(first.column)
        choice = f"leave the column out with ignore={handle}, or take it as it is with categories={handle}."

        def most_are(texts: list[str]) -> bool:
            return 2 * sum(given[text].count for text in texts) >= entries

        amounts = [text for text in given if is_number(text) or _AMOUNT.fullmatch(plain(text))]
        measures = {*amounts, *(text for text in given if _WITH_UNIT.fullmatch(plain(text)))}
        dates = [text for text in given if _DATE.fullmatch(text)]
        if most_are(dates):
            raise given[dates[0]].refuse(f"{dates[0][:30]!r} is a date or a time. Turn it into numbers, {choice}")
        if most_are(amounts) or (len(measures) > 10 and 2 * len(measures) > len(given)):
            odd = [text for text in given if not is_number(text)] or amounts
            value = given[odd[0]]
            raise no_number(value.table, value.line, value.column, odd[0], f"Write plain numbers, {choice}")
        if (entries > 4 and len(given) > 0.9 * entries) or (len(given) > 50 and 2 * len(given) > entries):
            raise BadInput(
                f"The column {first.table.columns[first.column]!r} of {first.table.where} has {len(given):,} different "
                f"values in {entries:,} rows, like an identifier or free text. Leave it out with ignore={handle}."
            )

    def check_are_classes(self) -> None:
        """Refuse labels that are amounts in disguise, each of which would be a class."""
        amounts = [text for text in self.values if not is_number(text) and _AMOUNT.fullmatch(plain(text))]
        if len(amounts) > FEW_CLASSES and 2 * len(amounts) > len(self.values):
            value = self.values[amounts[0]]
            raise no_number(value.table, value.line, value.column, amounts[0], "Write the targets as plain numbers.")

    def _given(self) -> dict[str, _Value]:
        signs = "+" in self.values
        return {
            text: each for text, each in self.values.items() if not MISSING.fullmatch(text) or (signs and text == "-")
        }
