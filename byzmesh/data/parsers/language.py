"""Text for the task `language`: characters as tokens, in windows that do not overlap."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput, Count, quoted
from byzmesh.data.dataset import Source
from byzmesh.data.parsers.files import beside, opening, suffix_of, whole_text
from byzmesh.data.raw import Part, Raw

CONTEXT = 64
MOST_CHARACTERS = 2**29
"""Each takes 16 bytes, as a token and as a target."""
Texts = dict[str | None, str]
"""By site, or under None if there are no sites."""


def load_text(path: Path, source: Source, *, context: Count = CONTEXT, test: str | None = None) -> Raw:
    """A text file, or a folder with one for each site."""
    files = text_files(path) if path.is_dir() else []
    if {"train", "test"} <= {_site_of(file).lower() for file in files}:
        advice = f"Name the files, as in --dataset {quoted(path)}/train.txt:test=test.txt."
        raise BadInput(f"Each file in {path} would be a site, but they look like a split. {advice}")
    if files and source.task is None and not any(may_be_prose(opening(file)) for file in files[:20]):
        advice = "Join them into one table with a column for site=, or give --task language."
        raise BadInput(f"The files in {path} look like tables, and not like texts. {advice}")
    if len({each.is_dir() for each in beside(path, test) if each.exists()}) > 1:
        raise BadInput(f"Of {path} and its test={test}, one is a folder of sites and one is not. Give both alike.")
    return windows_of(str(path), source, context, *map(_texts, beside(path, test)))


def text_files(folder: Path) -> list[Path]:
    """Its .txt files, or its .md files if it has none."""
    files = sorted(file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))
    return [file for file in files if suffix_of(file) == ".txt"] or [file for file in files if suffix_of(file) == ".md"]


def windows_of(where: str, source: Source, context: int, train: Texts, test: Texts | None = None) -> Raw:
    """Without `test`, the last fifth of each text is held out."""
    check_language(where, source)
    parts = [
        {site: unicodedata.normalize("NFC", text).rstrip() for site, text in each.items()}
        for each in (train, test)
        if each
    ]
    check_length(where, sum(len(text) for texts in parts for text in texts.values()))
    vocabulary = vocabulary_of(text for texts in parts for text in texts.values())
    pieces: tuple[dict[str | None, NDArray[Any]], ...] = ({}, {})
    for place, texts in enumerate(parts):
        for site, text in texts.items():
            count = (len(text) - 1) // context
            least = 1 if test else 2
            if count < least:
                kind = "test text" if place else "text"
                whose = f"The {kind} of {site} in {where}" if site else f"The {kind} of {where}"
                needed = f"it takes {least * context + 1:,} to train and to test with context={context}"
                raise BadInput(f"{whose} has {len(text):,} characters, and {needed}. Give more, or a lower context=.")
            tokens = tokens_of(text[: count * context + 1], vocabulary)
            if test:
                pieces[place][site] = tokens
            else:
                cut = (count - max(1, round(count / 5))) * context
                pieces[0][site], pieces[1][site] = tokens[: cut + 1], tokens[cut:]
    notes = unseen_characters(where, vocabulary)
    if any(" \n" in text for texts in parts for text in texts.values()):
        notes.append(f"Lines of {where} end in spaces, which are tokens too.")
    return Raw(where, _part(pieces[0], context), _part(pieces[1], context), notes, "language", vocabulary)


def unseen_characters(where: object, vocabulary: list[str]) -> list[str]:
    """A note on those that an editor does not show, such as no-break spaces."""
    unseen = [each for each in vocabulary if not each.isprintable() and each not in "\n\t"]
    if not unseen:
        return []
    return [f"{where} has invisible characters, which are tokens too: {''.join(unseen[:10])!r}."]


def check_language(where: object, source: Source) -> None:
    """Tokens would pass for the features and the targets of a regression."""
    if source.task not in (None, "language"):
        raise BadInput(f"{where} holds text, which is data for the task language, not {source.task}. Leave --task out.")


def check_length(where: object, characters: int) -> None:
    """Before the memory is taken."""
    if characters > MOST_CHARACTERS:
        raise BadInput(f"{where} holds more than {MOST_CHARACTERS / 2**30:g} GB of text. Keep a part of it.")


def vocabulary_of(texts: Iterable[str]) -> list[str]:
    """The characters in sorted order."""
    return sorted(set[str]().union(*texts))


def tokens_of(text: str, vocabulary: list[str]) -> NDArray[Any]:
    """Each character's place in the vocabulary, in the smallest type that holds it."""
    places = np.zeros(ord(vocabulary[-1]) + 1, np.min_scalar_type(len(vocabulary)))
    places[list(map(ord, vocabulary))] = np.arange(len(vocabulary))
    return places[np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)]


def may_be_prose(start: str) -> bool:
    """Whether a file that starts so has far more letters than digits."""
    return sum(map(str.isalpha, start)) > 3 * sum(map(str.isdigit, start))


def is_prose(start: str) -> bool:
    """Whether it is also made of sentences, and no delimiter gives its lines the same number of fields."""
    lines = [re.sub(r'"[^"]*"', "_", line).strip() for line in start.splitlines() if line.strip() and line[0] != "#"]
    if not lines or not may_be_prose(start) or not re.search(r"[^\W\d][.!?](\s|$)|[。！？]", start):
        return False
    splits = [[len(line.split(each)) for line in lines] for each in (None, *"\t;,|")]
    usual = [Counter(fields).most_common(1)[0] for fields in splits]
    return len(lines) < 3 or not any(fields > 1 and count > 0.8 * len(lines) for fields, count in usual)


def _texts(path: Path) -> Texts:
    if not path.is_dir():
        return {None: whole_text(path, MOST_CHARACTERS)}
    files = text_files(path)
    if not files:
        raise BadInput(f"{path} holds no .txt or .md file. Give it one for each site.")
    if twice := [site for site, count in Counter(map(_site_of, files)).items() if count > 1]:
        raise BadInput(f"{path} has two files for the site {twice[0]}. Keep one.")
    check_length(path, sum(file.stat().st_size for file in files))
    return {_site_of(file): whole_text(file, MOST_CHARACTERS) for file in files}


def _site_of(file: Path) -> str:
    return unicodedata.normalize("NFC", file.name[: file.name.lower().rindex(suffix_of(file))])


def _part(tokens: dict[str | None, NDArray[Any]], context: int) -> Part:
    x = np.concatenate([each[:-1] for each in tokens.values()], dtype=np.int64).reshape(-1, context)
    y = np.concatenate([each[1:] for each in tokens.values()], dtype=np.int64).reshape(-1, context)
    counts = [len(each) // context for each in tokens.values()]
    return Part(x, y, None if None in tokens else np.repeat(np.array(list(tokens)), counts))
