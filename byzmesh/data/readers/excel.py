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
from byzmesh.data.cells import is_number
from byzmesh.data.readers.files import opened, require
from byzmesh.data.readers.heading import HEAD_ROWS, Row, heading_of
from byzmesh.data.readers.table import Chunk, Table, rows_at_once

MOST_UNPACKED_BYTES = 2 * 2**30


def read_sheet(path: Path, sheet: str | None, header: bool | None) -> Table:
    """The sheet of that name or number, or else the only one that holds a table."""
    require("excel", path)
    name, grid, notes = _grid(path, sheet)
    where = f"{path} (sheet {name})"

    def rows() -> Iterator[Row]:
        texts = (list(map(str, cells)) for cells in grid)
        return ((line, cells) for line, cells in enumerate(texts, 1) if any(map(str.strip, cells)))

    heading = heading_of(list(islice(rows(), HEAD_ROWS + 1)), rows(), where, "row", header)

    def chunks() -> Iterator[Chunk]:
        kept = ((line, [cells[i] for i in heading.kept]) for line, cells in rows() if line >= heading.first_line)
        samples = ((line, cells) for line, cells in kept if cells != heading.header)
        while some := list(islice(samples, rows_at_once(len(heading.kept)))):
            lines, cells = zip(*some, strict=True)
            yield Chunk(np.array(lines), list(np.array(cells, object).T))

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

                def cells(name: str, rows: int | None = None) -> Any:
                    return pd.read_excel(book, name, header=None, dtype=object, na_filter=False, nrows=rows).to_numpy()

                names = list(map(str, book.sheet_names))
                if sheet is not None or len(names) == 1:
                    return (name := _named(path, names, sheet or "1")), cells(name), []
                if len(tables := [name for name in names if _holds_table(cells(name, HEAD_ROWS))]) != 1:
                    example = quoted(f"{path.name}:sheet={(tables or names)[0]}")
                    raise BadInput(f"{path} has the sheets {', '.join(names)}. Name one, as in --dataset {example}.")
                return tables[0], cells(tables[0]), [f"Of {path.name}, the sheet {tables[0]!r} is read."]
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
    """Unlike a sheet of notes, it has several rows of several cells: many, or some with numbers."""
    rows = [cells for row in grid if len(cells := [str(cell) for cell in row if str(cell).strip()]) > 1]
    return len(rows) > 10 or sum(any(map(is_number, cells)) for cells in rows) > 2
