"""`--tensorboard`: the rows of metrics.csv, as scalars."""

import importlib.util
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from byzmesh.runlog.records.metrics import time_column


def append(folder: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write one more event file, unless this folder is being read where TensorBoard is not installed."""
    if importlib.util.find_spec("tensorboard") is None:
        return
    from tensorboard.summary import Writer

    began = time.time()
    step = -1
    with closing(Writer(str(folder))) as writer:
        for row in rows:
            # Under --duration a round may repeat, and TensorBoard drops the points at or after a step that does.
            step = max(step + 1, row["round"])
            wall_time = began + (row.get(time_column(dict(row))) or 0)  # its relative axis then has the run's seconds
            for name, value in row.items():
                if value is not None and name != "round":
                    writer.add_scalar(name, value, step=step, wall_time=wall_time)


def rewrite(folder: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """All rows in one file, in place of the earlier ones: a round that was run again shows once."""
    earlier = set(folder.glob("events.out.tfevents.*"))
    append(folder, rows)
    was_written = set(folder.glob("events.out.tfevents.*")) - earlier
    if was_written:
        for path in earlier:
            path.unlink(missing_ok=True)
