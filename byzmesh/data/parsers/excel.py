"""A sheet of an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from byzmesh.core import BadInput, quoted, unknown
from byzmesh.data.entries import is_number
from byzmesh.data.layout.rows import HEAD_ROWS, Row, rows_at_once
from byzmesh.data.parsers.files import opened, require
from byzmesh.data.parsers.heading import heading_of
from byzmesh.data.parsers.table import Chunk, Table

MOST_UNPACKED_BYTES = 2 * 2**30


def read_sheet(path: Path, sheet: str | None, header: bool | None) -> Table:
    """The sheet of that name or number, or else the only one that holds a table."""
    require("excel", path)
    name, grid, notes = _grid(path, sheet)
    where = f"{path} (sheet {name})"

    def rows() -> Iterator[Row]:
        for line, values in enumerate(grid, 1):
            entries = list(map(str, values))
            if any(map(str.strip, entries)):
                yield Row(line, entries)

    heading = heading_of(list(islice(rows(), HEAD_ROWS + 1)), rows(), where, "row", header)

    def samples() -> Iterator[Row]:
        for row in rows():
            entries = [row.entries[i] for i in heading.kept]
            if row.line >= heading.first_line and entries != heading.header:
                yield Row(row.line, entries)

    def chunks() -> Iterator[Chunk]:
        remaining = samples()
        while some := list(islice(remaining, rows_at_once(len(heading.kept)))):
            entries = np.array([row.entries for row in some], object)
            yield Chunk(np.array([row.line for row in some]), list(entries.T))

    headed = heading.header is not None
    table = Table(where, heading.names, heading.head, len(grid), chunks, headed, unit="row")
    return replace(table, notes=notes + heading.notes, doubts=heading.doubts)


def _grid(path: Path, sheet: str | None) -> tuple[str, Any, list[str]]:
    import pandas as pd

    with opened(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which hold no values
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                    raise BadInput(f"{path} unpacks to more than 2 GB. Save the sheet as CSV or Parquet.")
            with pd.ExcelFile(file, "openpyxl") as book:

                def entries(name: str, rows: int | None = None) -> Any:
                    return pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=rows).to_numpy()

                names = list(map(str, book.sheet_names))
                if sheet is not None or len(names) == 1:
                    name = _named(path, names, sheet or "1")
                    return name, entries(name), []
                tables = [name for name in names if _holds_table(entries(name, HEAD_ROWS))]
                if len(tables) != 1:
                    example = quoted(f"{path.name}:sheet={(tables or names)[0]}")
                    raise BadInput(f"{path} has the sheets {', '.join(names)}. Name one, as in --dataset {example}.")
                return tables[0], entries(tables[0]), [f"Of {path.name}, the sheet {tables[0]!r} is read."]
        except BadInput:
            raise
        except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
            found = "is empty, truncated, locked by a password or not an .xlsx workbook"
            raise BadInput(f"{path} {found}. Save it again as .xlsx or as CSV.") from error


def _named(path: Path, names: list[str], sheet: str) -> str:
    choices = {str(n): name for n, name in enumerate(names, 1)} | {name.strip().lower(): name for name in names}
    if sheet.lower() not in choices:
        raise unknown("sheet", sheet, names, f" in {path}")
    return choices[sheet.lower()]


def _holds_table(grid: Any) -> bool:
    """Unlike a sheet of notes, it has several rows of several entries: many, or some with numbers."""
    filled = ([str(entry) for entry in row if str(entry).strip()] for row in grid)
    rows = [entries for entries in filled if len(entries) > 1]
    return len(rows) > 10 or sum(any(map(is_number, entries)) for entries in rows) > 2
