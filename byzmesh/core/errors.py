"""The error that users can fix."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class BadInput(ValueError):
    """A setting or a file cannot be used. The message names the cause and the fix."""


class PluginFailed(RuntimeError):
    """A user's own code went wrong during a run. The message names it, and holds its traceback."""

    def in_round(self, which: str) -> str:
        """The message, saying when it happened."""
        first, *rest = str(self).split("\n", 1)
        return "\n".join([f"{first} This was in {which}.", *rest])


def described(error: BaseException, k: int | None = None) -> str:
    """What a journal says of an agent's failure, in round k if it had got that far."""
    if isinstance(error, PluginFailed):
        return str(error) if k is None else error.in_round(f"round {k}")
    return f"{type(error).__name__}: {error}"


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> BadInput:
    """The error for a mistyped name, offering the nearest match."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name, names, n=1, cutoff=0.55):
        fix = f"Did you mean {nearest[0]!r}?"
    else:
        fix = f"Choose from: {', '.join(names)}." if names else "It takes none."
    return BadInput(f"Unknown {kind} {name[:60]!r}{where}. {fix}")


def user_path(text: str | Path) -> Path:
    """A path as a user gave it, with `~` expanded."""
    if not str(text).strip() or "\0" in str(text):
        raise BadInput(f"{str(text)!r} is not a path. Is a shell variable unset?")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise BadInput(f"{text} starts with the home of an unknown user. Write the path out in full.") from None
