"""Text as users save it, and names that are typed in two ways."""

import io
import json
import re
import unicodedata
from collections.abc import Generator
from pathlib import Path
from typing import Any

from byzmesh.core.errors import BadInput

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
"""A NUL, or what `surrogateescape` makes of a byte that cannot be decoded."""


def text_blocks(file: Any, path: Path, size: int = 2**20) -> Generator[str, None, None]:
    """The text of a buffered binary file, `size` characters at a time, with plain newlines.

    Every file that a user gives is decoded here. It is UTF-8, UTF-16 or UTF-32, which its first bytes tell apart.
    """
    line = 1
    advice = "Save it as plain text in UTF-8."
    try:
        with io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape") as text:
            while block := text.read(size):
                is_plain = block.isascii() and "\0" not in block
                if not is_plain and (bad := _NOT_TEXT.search(block)):
                    line += block.count("\n", 0, bad.start())
                    raise BadInput(f"{path}, line {line}: this is not UTF-8 text. {advice}")
                line += block.count("\n")
                # Files that were joined have further byte-order marks, and DOS ends a file with Ctrl-Z.
                yield block.replace("\ufeff", "").rstrip("\x1a")
    except UnicodeError as error:
        raise BadInput(f"{path} is not UTF-8 text, or is damaged. {advice}") from error


def decoded(raw: bytes, path: Path) -> str:
    """The text of a small file, from all its bytes."""
    return "".join(text_blocks(io.BufferedReader(io.BytesIO(raw)), path))


def gist(name: str) -> str:
    """Without case, width, invisible marks or a closing period. Single letters keep their case: a is not A."""
    plain = re.sub(r"\x1b\[[0-9;]*m|[\u200b\u200e\u200f\u00ad]", "", unicodedata.normalize("NFKC", name))
    plain = " ".join(plain.split()).rstrip(".") or plain
    return plain.casefold() if len(plain) > 1 else plain
