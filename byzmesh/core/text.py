"""Text as users save it: its encoding, its delimiter, and names that are typed in two ways."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from byzmesh.core.errors import BadInput


def decoded(raw: bytes, path: Path) -> str:
    """UTF-8, or UTF-16 with a byte-order mark, as Windows saves it. Every line then ends in a plain newline."""
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError as cause:
        line = raw.count(b"\n", 0, cause.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from cause
    text = re.sub(r"\r\n?", "\n", text).replace("\ufeff", "").rstrip("\x1a")
    if (end := text.find("\0")) >= 0:
        line = text.count("\n", 0, end) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text. Save the file as plain text in UTF-8.")
    return text


def delimiters(lines: Iterable[str], candidates: str) -> dict[str, float]:
    """The share of the first lines that each candidate splits, the largest first. Ties keep their order."""
    some = [re.sub(r'"[^"]*"', "", line[:10_000]).strip() for line in islice(filter(str.strip, lines), 1000)]
    shares = {each: sum(each in line for line in some) / max(1, len(some)) for each in candidates}
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def gist(name: str) -> str:
    """Without case, width, invisible marks or a closing period. Single letters keep their case: a is not A."""
    plain = re.sub(r"\x1b\[[0-9;]*m|[\u200b\u200e\u200f\u00ad]", "", unicodedata.normalize("NFKC", name))
    plain = " ".join(plain.split()).rstrip(".") or plain
    return plain.casefold() if len(plain) > 1 else plain
