"""Missing values: refused, dropped, or left for `Columns` to fill."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.columns import Missing
from byzmesh.data.raw import Part

Refuse = Callable[[int, str, int, str], BadInput]
"""Makes the error for a row, for `value`, `label` or `site` and the place among those columns, and for a cause."""
_ROWS_AT_ONCE = 2**12


def without_missing(part: Part, missing: Missing, where: object, refuse: Refuse) -> tuple[Part, list[str]]:
    """NaN stands for what is missing. Labels and sites are never filled. Rows are dropped in place."""
    arrays = {"label": part.y, "site": part.site, "value": part.x}
    incomplete = {role: _incomplete_rows(array) for role, array in arrays.items() if array is not None}
    if missing == "refuse":
        for role, rows in incomplete.items():
            if rows.any():
                row = int(rows.argmax())
                array = arrays[role]
                assert array is not None
                fill = ", or fill them with missing=mean or missing=median" if role == "value" else ""
                count = f"{rows.sum():,} of {len(rows):,} rows have such a gap"
                why = f"the {role} is missing, and {count}. Leave such rows out with missing=drop{fill}."
                raise refuse(row, role, int(np.isnan(array[row]).argmax()), why)
        return part, []
    dropped = np.any([rows for role, rows in incomplete.items() if missing == "drop" or role != "value"], axis=0)
    if dropped.all():
        raise BadInput(f"Every row of {where} has a missing value, label or site, so none is left. Fill some in.")
    notes = []
    if filled := int((incomplete["value"] & ~dropped).sum()):
        notes.append(f"In {filled:,} of the {len(dropped):,} rows of {where}, missing values are filled.")
    if not dropped.any():
        return part, notes
    lacking = "a value" if missing == "drop" else "a label or a site"
    notes.append(f"{dropped.sum():,} of the {len(dropped):,} rows of {where} lack {lacking}, and are dropped.")
    kept = np.flatnonzero(~dropped)
    for start in range(0, len(kept), _ROWS_AT_ONCE):
        some = kept[start : start + _ROWS_AT_ONCE]
        part.x[start : start + len(some)] = part.x[some]
    return Part(part.x[: len(kept)], part.y[kept], None if part.site is None else part.site[kept]), notes


def _incomplete_rows(array: NDArray[Any]) -> NDArray[np.bool_]:
    if array.dtype.kind != "f":
        return np.zeros(len(array), bool)
    return np.asarray(np.isnan(array.reshape(len(array), -1).max(axis=1)))
