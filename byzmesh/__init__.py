"""Decentralized learning under attack, run for real.

    import byzmesh

    results = byzmesh.run(byzmesh.Experiment(topology="er", p=0.7, byz=2))
    print(results.summary["test_accuracy"], results.folder)

__init__.pyi lists the API. Each name is imported on first use, so that `--help` and agents load only what they need.
"""

import ast
import importlib
from pathlib import Path
from typing import Any

from byzmesh.core import packages

_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
_MODULES = {each.name: line.module for line in _STUB.body if isinstance(line, ast.ImportFrom) for each in line.names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("byzmesh")
    if name not in _MODULES:
        raise AttributeError(f"byzmesh has no attribute {name!r}")
    if not _MODULES[name].startswith("byzmesh."):
        packages.refuse_windows()
        packages.refuse_shadows()
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
