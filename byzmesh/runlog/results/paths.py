"""What people pass on must not tell of their folders and user names."""

import re
import shlex
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from byzmesh.core.settings import Settings

_FOLDERS = re.compile(r"""(?<=")/[^"\n]*/(?=[^"/\n]*")|(?<![^\s('"=+])/(?:[^\s/"',]+/)+""")
"""Those of a path in double quotes, as in a traceback, or of one without spaces."""
_OPTION = r"[:,]\w+="


def without_folders(facts: Any, settings: Settings) -> Any:
    """Text, or lists and dicts of it, with only the name of each file."""
    return without_folders_of(facts, paths_in([*dict(settings).values(), *shlex.split(settings.script or "")]))


def without_folders_of(facts: Any, paths: Iterable[str]) -> Any:
    """The same, given the texts that name files. Their folders are found even if they have spaces."""
    return _shortened(facts, _folders_in(tuple(paths)))


def paths_in(values: Iterable[Any]) -> list[str]:
    """Those values of settings that may name a file with its folder."""
    texts = (str(each) for value in values for each in (value if isinstance(value, tuple | list) else [value]))
    return [text for text in texts if "/" in text]


def _shortened(facts: Any, folders: list[str]) -> Any:
    if isinstance(facts, dict):
        return {key: _shortened(value, folders) for key, value in facts.items()}
    if isinstance(facts, list):
        return [_shortened(each, folders) for each in facts]
    if not isinstance(facts, str) or "/" not in facts:
        return facts
    for folder in folders:
        facts = re.sub(rf"(?<![\w/.]){re.escape(folder)}/(?:[^\s/\"',:]+/)*", "", facts)
    return _FOLDERS.sub("", facts)


@lru_cache(maxsize=16)
def _folders_in(texts: tuple[str, ...]) -> list[str]:
    """The longest first. Only these are known well enough to have spaces."""
    pieces = [piece for text in texts for piece in re.split(rf"(?:{_OPTION}|\+)(?=/)", text) if piece.startswith("/")]
    paths = [path for piece in pieces for path in (piece, re.split(_OPTION, piece)[0])]
    return sorted({str(PurePosixPath(path).parent) for path in paths} - {"/"}, key=len, reverse=True)
