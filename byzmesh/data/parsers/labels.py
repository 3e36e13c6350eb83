"""A table's one label column, which holds numbers or the names of classes."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.data.entries import MISSING, NUMBER, normalized
from byzmesh.data.parsers.categories import Categories
from byzmesh.data.parsers.numerals import Numbers
from byzmesh.data.parsers.table import Table
from byzmesh.data.targets import MOST_CLASSES

_NUMBER = re.compile(rf"(?![+-]?[0-9]{{16,}}$)−?{NUMBER.pattern}")  # float64 would merge longer codes
_WHOLE = re.compile(r"[+-]?[0-9]+[.,](0{0,2}|0{4,})|[+-]?[0-9][.,]000")  # but not 25,000


@dataclass
class Labels:
    """Those of one file. They are kept as they stand, since only all of them tell whether they are numbers."""

    numbers: Numbers
    column: int
    chunks: list[NDArray[Any]] = field(default_factory=list)

    def add(self, entries: NDArray[Any]) -> None:
        """Text is stored compactly."""
        self.chunks.append(entries.astype(np.dtypes.StringDType()) if entries.dtype == object else entries.copy())

    def entries(self, chunk: NDArray[Any]) -> NDArray[Any]:
        """One of the chunks as it was added."""
        return chunk.astype(object) if chunk.dtype.kind == "T" else chunk

    def with_lines(self, lines: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Each chunk after its own share of these lines."""
        ends = np.cumsum([len(chunk) for chunk in self.chunks])
        return list(zip(np.split(lines, ends[:-1]), self.chunks, strict=True))


def read_labels(
    files: list[Labels], lines: list[NDArray[Any]]
) -> tuple[list[NDArray[Any]], list[str] | None, list[str]]:
    """Each file's labels with NaN for a missing one; the classes that they number, if they are text; and notes."""
    pieces = [file.with_lines(rows) for file, rows in zip(files, lines, strict=True)]
    if _are_numbers(files):
        found = [
            np.concatenate([_numbers(file, rows, file.entries(chunk)) for rows, chunk in some])
            for file, some in zip(files, pieces, strict=True)
        ]
        return found, None, []
    classes = Categories("label", MOST_CLASSES, normalized)
    numbered: list[NDArray[Any]] = []
    notes = []
    for file, some in zip(files, pieces, strict=True):
        table = file.numbers.table
        if numbered and _differs_by_a_period(file, classes):
            classes.name_of = lambda entry: normalized(entry).removesuffix(".")
            notes.append(f"The labels of {table.where} are read without their closing period.")
        numbered.append(
            np.concatenate([classes.read(table, rows, file.column, file.entries(chunk)) for rows, chunk in some])
        )
    classes.check_are_classes()
    names, places = classes.ordered()
    return [places[codes] for codes in numbered], names, notes


def check_first_label(table: Table, line: int, column: int, first: str, labels: NDArray[Any]) -> None:
    """A header of numbers and one word would pass for a sample of a class of its own."""
    classes, counts = np.unique(labels, return_counts=True)
    if counts[classes == labels[0]].sum() == 1 and len(labels) > 3 * len(classes):
        advice = "Give header=true if this is a header, or else header=false."
        raise table.refuse(line, column, f"no other row has the label {first!r}. {advice}")


def _are_numbers(files: list[Labels]) -> bool:
    numbers = words = 0
    for chunk in (chunk for file in files for chunk in file.chunks):
        if chunk.dtype.kind != "T":
            if chunk.dtype.kind == "f" or (abs(chunk) < 10**15).all():
                numbers += len(chunk)
            else:
                words += len(chunk)
            continue
        others = [text for text in map(str.strip, chunk.tolist()) if not _NUMBER.fullmatch(text)]
        numbers += len(chunk) - len(others)
        words += sum(not MISSING.fullmatch(text) for text in others)
    return numbers > words


def _numbers(file: Labels, lines: NDArray[Any], entries: NDArray[Any]) -> NDArray[np.float64]:
    # Classes such as 1.0 say nothing about the decimal mark of the features.
    unmarked = entries.dtype == object and all(map(_WHOLE.fullmatch, entries))
    numbers = Numbers(file.numbers.table) if unmarked else file.numbers
    advice = "Most labels are. Correct it, or name another column with label=."
    if not numbers.table.headed:
        advice += " For a header, give header=true."
    return numbers.read(lines, file.column, entries, advice)


def _differs_by_a_period(test: Labels, classes: Categories) -> bool:
    """As in UCI's Adult, whose test file ends every line with one."""
    texts = {normalized(str(entry)) for chunk in test.chunks for entry in chunk.tolist()}
    if any(name.endswith(".") for name in classes.values):
        return False
    return all(text.endswith(".") for text in texts) and any(text[:-1] in classes.values for text in texts)
