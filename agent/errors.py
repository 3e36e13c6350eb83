"""The error that users can fix."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class BadInput(ValueError):
    """A setting or a file cannot be used. The message names the cause and the fix."""


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> BadInput:
    """The error for a mistyped name, offering the nearest match."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name, names, n=1, cutoff=0.55):
        fix = f"Did you mean {nearest[0]!r}?"
    else:
        fix = f"Choose from: {', '.join(names)}." if names else "It takes none."
    return BadInput(f"Unknown {kind} {name[:60]!r}{where}. {fix}")
