"""What an entry of a table means: a number, a word, or that a value is missing."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = re.compile(r"|\?|-|NA|N/A|n/a|NaN|nan|NULL|null|#N/A|#NAME\?|#[A-Z/0]+!")
NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_NO_NUMBER = re.compile(r"none|null|nan|n/?a|<na>|\.|--|[–—]", re.IGNORECASE)
_WHOLE = re.compile(r"[+-]?[0-9]+\.0+")
_TRUTHS = {"true": "1", "false": "0"}


def normalized(entry: str) -> str:
    """Without the spaces around it, and with each accented letter in one form."""
    return unicodedata.normalize("NFC", entry.strip())


def plain(entry: str) -> str:
    """With the digits and the minus sign of ASCII, and a truth value as a number."""
    text = unicodedata.normalize("NFKC", entry).strip().replace("−", "-")
    return _TRUTHS.get(text.lower(), text)


def is_number(entry: str) -> bool:
    """With a decimal point or a decimal comma."""
    return bool(NUMBER.fullmatch(plain(entry)))


def is_word(entry: str) -> bool:
    """Neither a number nor missing."""
    text = plain(entry)
    return not (NUMBER.fullmatch(text) or MISSING.fullmatch(text))


def lacks_number(entry: str) -> bool:
    """Whether it is a missing value among numbers. Among words, `None` may well be a category."""
    text = plain(entry)
    return bool(MISSING.fullmatch(text) or _NO_NUMBER.fullmatch(text))


def category_of(entry: str) -> str:
    """Its name as a category, in which 3.0 is 3."""
    text = normalized(entry)
    return text.partition(".")[0] if _WHOLE.fullmatch(text) else text


def is_textual(column: Iterable[str]) -> bool:
    """Whether most entries of a column are words."""
    words = list(map(is_word, column))
    return 2 * sum(words) > len(words)


def whole_numbers(column: list[str]) -> list[int]:
    """The values of a column if all are whole numbers, and otherwise nothing."""
    try:
        numbers = [float(entry.replace(",", ".")) for entry in column]
    except ValueError:
        return []
    return list(map(int, numbers)) if all(number.is_integer() for number in numbers) else []


def counts_up(column: list[str]) -> bool:
    """Whether a column holds consecutive whole numbers, in any order."""
    numbers = sorted(whole_numbers(column))
    return len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
