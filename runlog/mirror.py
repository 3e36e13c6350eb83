"""`--tensorboard`: the rows of metrics.csv, as scalars."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from agent.errors import BadInput


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise BadInput('--tensorboard needs TensorBoard. In the byzmesh folder, run: pip install ".[tensorboard]"')


class Mirror:
    """One event file. A new one replaces the earlier ones, so a round that was run again shows once."""

    def __init__(self, folder: Path) -> None:
        from tensorboard.summary import Writer

        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.unlink(missing_ok=True)
        self._writer = Writer(str(folder))

    def add(self, k: int, figures: Mapping[str, Any]) -> None:
        for name, value in figures.items():
            if value is not None and name != "round":
                self._writer.add_scalar(name, value, step=k)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def mirror(folder: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    if importlib.util.find_spec("tensorboard"):  # a folder may be read where it is not installed
        with closing(Mirror(folder)) as events:
            for row in rows:
                events.add(row["round"], row)
