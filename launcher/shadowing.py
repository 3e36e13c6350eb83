"""The package names are common ones, so a user's own `agent.py` may hide them."""

from __future__ import annotations

import importlib.util
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("agent", "attacks", "runlog", "topologies")


def refuse_shadows() -> None:
    for name in PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != ROOT / name / "__init__.py":
            raise ImportError(
                f"{spec.origin} hides byzmesh's own package {name!r}. Rename it (to my_{name}, say), "
                "or use the `launch` command, which does not look in the current folder."
            )
