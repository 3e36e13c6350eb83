"""LIBSVM's sparse format: `label index:value index:value ...`."""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, Count
from byzmesh.data.columns import Columns, Missing
from byzmesh.data.dataset import Source
from byzmesh.data.parsers.files import beside, check_size, count_lines, text_lines
from byzmesh.data.parsers.missing import without_missing
from byzmesh.data.raw import Part, Raw

_ROW = re.compile(r"[-+0-9.,eE]*([ \t]+qid:[0-9]+)?([ \t]+[0-9]+:[-+0-9.eE]+)+\s*(#.*)?")
_CHARACTERS_AT_ONCE = 2**20


@dataclass
class _File:
    path: Path
    blocks: list[Any] = field(default_factory=list)
    """Sparse matrices of consecutive rows, with the indices as they are in the file."""
    lines: list[NDArray[Any]] = field(default_factory=list)
    counts: list[NDArray[Any]] = field(default_factory=list)
    """How many labels each row has."""
    labels: list[NDArray[Any]] = field(default_factory=list)
    """Those of all rows, end to end."""
    queries: list[NDArray[Any]] = field(default_factory=list)

    def refuse(self, row: int, role: str, place: int, why: str) -> BadInput:
        return BadInput(f"{self.path}, line {np.concatenate(self.lines)[row]}: {why}")


def is_libsvm(start: str) -> bool:
    """Whether a file that starts so is in this format. Its published files often have no suffix."""
    lines = [line for line in start.splitlines() if line.strip() and not line.startswith("#")][:10]
    rows = [line.rpartition(" ")[0] if len(line) > 1000 else line for line in lines]  # the last may be cut off
    return 2 * sum(bool(_ROW.fullmatch(row)) for row in rows) > len(rows)


def load_libsvm(
    path: Path,
    source: Source,
    *,
    test: str | None = None,
    site: Literal["qid"] | None = None,
    dimension: Count | None = None,
    missing: Missing = "refuse",
) -> Raw:
    """Indices count from 1, unless a 0 is among them. Labels that are joined by commas pose the task `multilabel`."""
    files = [_read(each) for each in beside(path, test)]
    blocks = [block for file in files for block in file.blocks if block.nnz]
    if not blocks:
        raise BadInput(f"{path} has no features. Write each row as: label index:value index:value ...")
    first = min(1, *(int(block.indices.min()) for block in blocks))
    width = max(block.shape[1] for block in blocks) - first
    if dimension and width > dimension:
        raise BadInput(f"{path} has {width:,} features, which is more than dimension={dimension}. Raise that.")
    del blocks
    width = dimension or width
    check_size(sum(len(lines) for file in files for lines in file.lines), width, path)
    several = source.task == "multilabel" or any(counts.max() > 1 for file in files for counts in file.counts)
    classes = np.unique(np.concatenate([each for file in files for each in file.labels])) if several else None
    parts, notes = [], []
    for file in files:
        part = Part(_dense(file, first, width), _targets(file, classes), _sites(file) if site else None)
        part, dropped = without_missing(part, missing, file.path, file.refuse)
        parts.append(part)
        notes += dropped
    if not site and any(map(len, files[0].queries)):
        notes.append(f"The qid of each row in {path.name} is left out. site=qid takes it for the row's site.")
    columns = Columns([str(n + 1) for n in range(width)], missing=missing, headed=False)
    names = [] if classes is None else [f"{each:.15g}" for each in classes]
    task = "multilabel" if several else None
    return Raw(str(path), parts[0], parts[1] if test else None, notes, task, names, columns)


def _read(path: Path) -> _File:
    count_lines(path)
    file = _File(path)
    rows: dict[int, str] = {}
    size = 0
    for number, line in enumerate(text_lines(path), 1):
        if line.partition("#")[0].strip():
            rows[number] = line
            size += len(line)
        if size > _CHARACTERS_AT_ONCE:
            _add(file, rows)
            rows, size = {}, 0
    if rows:
        _add(file, rows)
    if not file.blocks:
        raise BadInput(f"{path} holds no samples. Write each row as: label index:value index:value ...")
    return file


def _add(file: _File, rows: dict[int, str]) -> None:
    try:
        block, labels, queries = _parsed("\n".join(rows.values()))
    except (ValueError, OverflowError):
        for number, line in rows.items():  # scikit-learn does not say which line it was
            try:
                _parsed(line)
            except (ValueError, OverflowError) as error:
                found = f"{line.strip()[:40]!r} is not a LIBSVM row ({str(error)[:80].rstrip('.')})"
                advice = "Write it as label index:value ..., with rising indices."
                raise BadInput(f"{file.path}, line {number}: {found}. {advice}") from None
        raise
    file.blocks.append(block)
    file.lines.append(np.array(list(rows)))
    file.counts.append(np.array(list(map(len, labels))))
    file.labels.append(np.array([label for row in labels for label in row], np.float64))
    file.queries.append(np.array(queries))


def _parsed(text: str) -> tuple[Any, Any, Any]:
    from sklearn.datasets import load_svmlight_file

    block, labels, queries = load_svmlight_file(
        io.BytesIO(text.encode()), dtype=np.float64, multilabel=True, zero_based=True, query_id=True
    )
    if (abs(block.data) > np.finfo(np.float32).max).any():
        raise ValueError("a value is too large for float32")
    block.indices, block.indptr = block.indices.astype(np.int32), block.indptr.astype(np.int32)
    return block, labels, queries


def _dense(file: _File, first: int, width: int) -> NDArray[np.float64]:
    """Each block is let go once it is copied."""
    x, start = np.zeros((sum(map(len, file.lines)), width)), 0
    while file.blocks:
        block = file.blocks.pop(0).tocoo()
        x[start + block.row, block.col - first] = block.data
        start += block.shape[0]
    return x


def _targets(file: _File, classes: NDArray[Any] | None) -> NDArray[np.float64]:
    counts, labels = np.concatenate(file.counts), np.concatenate(file.labels)
    rows = np.repeat(np.arange(len(counts)), counts)
    if classes is None:
        y = np.full(len(counts), np.nan)
        y[rows] = labels
        return y
    if len(bad := np.flatnonzero(labels != np.floor(labels))):
        raise file.refuse(rows[bad[0]], "label", 0, f"{labels[bad[0]]:g} is not a class. Number the labels.")
    check_size(len(counts), len(classes), file.path)
    y = np.zeros((len(counts), len(classes)))
    y[rows, np.searchsorted(classes, labels)] = 1
    return y


def _sites(file: _File) -> NDArray[Any]:
    queries = np.concatenate(file.queries)
    if len(queries) != sum(map(len, file.lines)):
        raise BadInput(f"Not every row of {file.path} has a qid. Give each one, or leave site= out.")
    return queries
