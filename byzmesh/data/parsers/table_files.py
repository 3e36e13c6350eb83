"""The parsers of files that hold a table. A test set may be in another of these formats."""

from pathlib import Path

from byzmesh.core import BadInput, Count
from byzmesh.data.dataset import Source
from byzmesh.data.parsers.arrow import read_parquet
from byzmesh.data.parsers.delimited import read_delimited
from byzmesh.data.parsers.excel import read_sheet
from byzmesh.data.parsers.files import beside, opening, suffix_of
from byzmesh.data.parsers.labelled_table import labelled
from byzmesh.data.parsers.language import CONTEXT, is_prose, load_text, may_be_prose
from byzmesh.data.parsers.table import Options, Table, with_table_options
from byzmesh.data.raw import Raw

PARQUET, EXCEL = (".parquet", ".pq"), (".xlsx", ".xlsm")


@with_table_options
def load_csv(path: Path, source: Source, options: Options, *, header: bool | None = None) -> Raw:
    """A table whose columns are separated by commas, semicolons, tabs, bars or spaces."""
    return _load(path, source, options, header)


@with_table_options
def load_parquet(path: Path, source: Source, options: Options) -> Raw:
    """A Parquet file."""
    return _load(path, source, options)


@with_table_options
def load_excel(
    path: Path, source: Source, options: Options, *, header: bool | None = None, sheet: str | None = None
) -> Raw:
    """A sheet of an Excel workbook, by name or by number from 1."""
    return _load(path, source, options, header, sheet)


@with_table_options
def load_txt(
    path: Path, source: Source, options: Options, *, header: bool | None = None, context: Count | None = None
) -> Raw:
    """A text if the task or an option says so, or if it is plainly prose. Otherwise a table."""
    as_table = header is not None or options != Options(test=options.test)
    said = source.task == "language" or context is not None
    if said and as_table:
        raise BadInput(f"{path} is read as a text for --task language, and then takes only context= and test=.")
    undecided = not (as_table or source.task)
    if said or (undecided and is_prose(opening(path))):
        return load_text(path, source, context=context or CONTEXT, test=options.test)
    try:
        return _load(path, source, options, header)
    except BadInput as error:
        if not may_be_prose(opening(path)):
            raise
        raise BadInput(f"{error} If it is a text and not a table, give --task language.") from error


def _load(path: Path, source: Source, options: Options, header: bool | None = None, sheet: str | None = None) -> Raw:
    def table(file: Path) -> Table:
        if suffix_of(file) in PARQUET:
            return read_parquet(file)
        if suffix_of(file) in EXCEL:
            return read_sheet(file, sheet, header)
        return read_delimited(file, header)

    return labelled(list(map(table, beside(path, options.test))), source, options, guessed_header=header is None)
