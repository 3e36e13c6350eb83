"""Tables whose columns have types: Parquet files, and the Arrow tables beneath Hugging Face's data sets."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.entries import normalized
from byzmesh.data.layout.rows import HEAD_ROWS, rows_at_once
from byzmesh.data.parsers.files import opened, require
from byzmesh.data.parsers.table import Chunk, Table


def read_parquet(path: Path) -> Table:
    """One Parquet file."""
    require("parquet", path)
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    @contextmanager
    def parquet() -> Iterator[Any]:
        with opened(path) as file:
            try:
                yield ParquetFile(file, buffer_size=2**16, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise BadInput(f"{path} is truncated, or is not a Parquet file. Write it again.") from error

    def batches(size: int) -> Iterator[Any]:
        with parquet() as file:
            yield from file.iter_batches(size, use_threads=False)

    with parquet() as file:
        rows = file.metadata.num_rows
    return arrow_table(str(path), rows, batches)


def arrow_table(where: str, rows: int, batches: Callable[[int], Iterator[Any]]) -> Table:
    """`batches(size)` goes through all of its rows, as Arrow tables of at most that size."""
    first = next(batches(HEAD_ROWS)) if rows else None
    if first is None or not first.num_columns:
        raise BadInput(f"{where} holds no samples. Write one per row, with a label column.")
    names = list(map(normalized, first.schema.names))
    if twice := [name for name, count in Counter(map(str.lower, names)).items() if count > 1]:
        raise BadInput(f"{where}: two columns are called {twice[0]!r}. Give each a name of its own.")

    def chunks() -> Iterator[Chunk]:
        done = 0
        for batch in batches(rows_at_once(len(names))):
            lines = np.arange(done, done + batch.num_rows) + 1
            done += batch.num_rows
            yield Chunk(lines, list(map(_entries, batch.columns)))

    head = [list(map(str, _entries(column).tolist())) for column in first.columns]
    nested = frozenset(i for i, kind in enumerate(first.schema.types) if _is_nested(kind))
    return Table(where, names, head, rows, chunks, unit="row", nested=nested)


def _entries(column: Any) -> NDArray[Any]:
    import pyarrow as pa

    if _is_nested(column.type):
        return np.full(len(column), "", object)
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    return np.array(["" if entry is None else str(entry) for entry in column.to_pylist()], object)


def _is_nested(kind: Any) -> bool:
    import pyarrow as pa

    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)) or "binary" in str(kind))
