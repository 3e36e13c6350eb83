"""When two names in a user's file are most likely one, typed in two ways."""

from __future__ import annotations

import re
import unicodedata


def gist(name: str) -> str:
    """Without case, width, invisible marks or a closing period. Single letters keep their case: a is not A."""
    plain = re.sub(r"\x1b\[[0-9;]*m|[\u200b\u200e\u200f\u00ad]", "", unicodedata.normalize("NFKC", name))
    plain = " ".join(plain.split()).rstrip(".") or plain
    return plain.casefold() if len(plain) > 1 else plain
