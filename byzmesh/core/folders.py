"""Listing a folder cheaply: `Path.glob` compiles a pattern in every agent, and makes an object of every file."""

from __future__ import annotations

import os
from pathlib import Path


def names_in(folder: Path) -> list[str]:
    """Empty for a folder that is not there, or not ours to read."""
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
