"""`--tensorboard`: the rows of metrics.csv, as scalars."""

import importlib.util
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from byzmesh.core import BadInput


def require_tensorboard() -> None:
    """Refuse `--tensorboard` before the run starts, if TensorBoard is not installed."""
    if importlib.util.find_spec("tensorboard") is None:
        raise BadInput('--tensorboard needs TensorBoard. In the byzmesh folder, run: pip install ".[tensorboard]"')


def append(folder: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write one more event file, unless this folder is being read where TensorBoard is not installed."""
    if importlib.util.find_spec("tensorboard") is None:
        return
    from tensorboard.summary import Writer

    with closing(Writer(str(folder))) as writer:
        for row in rows:
            for name, value in row.items():
                if value is not None and name != "round":
                    writer.add_scalar(name, value, step=row["round"])


def mirror(folder: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """All rows in one file, in place of the earlier ones: a round that was run again shows once."""
    earlier = set(folder.glob("events.out.tfevents.*"))
    append(folder, rows)
    for path in earlier if set(folder.glob("events.out.tfevents.*")) - earlier else ():
        path.unlink(missing_ok=True)
