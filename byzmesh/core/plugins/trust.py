"""Which stored code may run: what this user has run from its source, and what `--trust` has allowed."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from byzmesh.core import BadInput
from byzmesh.core.plugins.private import private_folder

ALLOWED = "_BYZMESH_ALLOWED"
"""The variable that holds the hashes of allowed code, so that the processes of a run inherit them."""
_is_granted = ContextVar("granted", default=False)

Given = ParamSpec("Given")
Result = TypeVar("Result")


def remember(content: bytes) -> None:
    """Trust this from now on, in every process of this user, unless it came in by `allow`."""
    if is_only_allowed(content):
        return
    try:
        (private_folder("trusted") / _hash(content)).touch()
    except (OSError, BadInput):
        allow(content)


def is_trusted(content: bytes) -> bool:
    """Whether it may run. Whatever is asked about while trust is granted stays allowed in this process."""
    if _is_granted.get():
        allow(content)
    return is_only_allowed(content) or is_remembered(content)


def is_remembered(content: bytes) -> bool:
    """Whether it is trusted without any grant."""
    try:
        return (private_folder("trusted") / _hash(content)).exists()
    except (OSError, BadInput):
        return False


def allow(content: bytes) -> None:
    """Let this run in this process and in those that it starts. None of them will remember it."""
    if not is_remembered(content):
        allowed = os.environ.get(ALLOWED, "").split()
        os.environ[ALLOWED] = " ".join(dict.fromkeys([*allowed, _hash(content)]))


def is_only_allowed(content: bytes) -> bool:
    """Whether it came in by `allow`."""
    return _hash(content) in os.environ.get(ALLOWED, "")


def is_granted() -> bool:
    """Whether this call was made with `--trust`, or `trust=True`."""
    return _is_granted.get()


@contextmanager
def granting(trust: object = True) -> Iterator[None]:
    """Meanwhile all code is trusted, if `trust` is True."""
    if not isinstance(trust, bool):  # the text "no" must not count as yes
        raise BadInput(f"trust cannot be {trust!r}. Give True or False.")
    token = _is_granted.set(trust or _is_granted.get())
    try:
        yield
    finally:
        _is_granted.reset(token)


def takes_trust(command: Callable[Given, Result]) -> Callable[Given, Result]:
    """Let a function's keyword `trust` hold for all that it does."""

    @wraps(command)
    def granted(*arguments: Given.args, **keywords: Given.kwargs) -> Result:
        with granting(keywords.get("trust", False)):
            return command(*arguments, **keywords)

    return granted


def refusal(place: Path, files: Sequence[str]) -> BadInput:
    """The error for code that is not trusted."""
    text = (
        f"{place} has code that you have not run from its source: {', '.join(files)}. It would run with all your "
        "rights. If you trust it, add --trust, or trust=True in Python."
    )
    return BadInput("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text))


def _hash(content: bytes) -> str:
    """The whole of it: the twelve digits in a plug-in's name could be forged."""
    return hashlib.sha256(content).hexdigest()
