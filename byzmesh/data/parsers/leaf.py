"""The JSON files of the LEAF benchmark (Caldas et al., 2018), whose users are sites."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.data.columns import Columns, Missing
from byzmesh.data.dataset import Source
from byzmesh.data.parsers.files import beside, check_size, whole_text
from byzmesh.data.parsers.language import check_language, check_length, tokens_of, unseen_characters, vocabulary_of
from byzmesh.data.parsers.missing import without_missing
from byzmesh.data.raw import Part, Raw

MOST_FILE_BYTES = 4 * 2**30
_FORM = 'It must be {"users": [...], "user_data": {USER: {"x": [...], "y": [...]}}}, as LEAF writes it.'


@dataclass
class _User:
    file: Path
    name: str
    x: NDArray[Any]
    y: NDArray[Any]

    def __str__(self) -> str:
        return f"{self.file}, user {self.name[:40]}"


def leaf_parts(folder: Path) -> list[Path]:
    """The folders of JSON files in LEAF's output: those for training and for testing, or one of all. Or none."""
    for root in (folder, folder / "data"):
        if _files(root / "train"):
            return [root / "train", *[root / "test"] * (root / "test").is_dir()]
    return [folder] if _files(folder) else []


def load_leaf(path: Path, source: Source, *, test: str | None = None, missing: Missing = "refuse") -> Raw:
    """A file, a folder of files, or a folder with train/ and test/. Samples are numbers, or strings to go on from."""
    places = leaf_parts(path) if path.is_dir() else [path]
    if test is not None:
        places[1:] = beside(path, test)[1:]
    parts = list(map(_users, places))
    first = parts[0][0]
    for user in (user for users in parts for user in users):
        if (user.x.shape[1:], user.x.dtype.kind, user.y.shape[1:]) != (
            first.x.shape[1:],
            first.x.dtype.kind,
            first.y.shape[1:],
        ):
            raise BadInput(
                f"{user}: its samples have another length or type than those of {first.name}. Store all alike."
            )
        if (user.y.dtype.kind == "U") != (first.y.dtype.kind == "U"):
            raise BadInput(f"{user}: its labels are text and others are numbers, or the reverse. Store all alike.")
    if first.x.dtype.kind == "U":
        if missing != "refuse":
            raise BadInput(f"{path} holds text, for which missing= has no meaning. Leave it out.")
        return _language(path, source, parts)
    shape = first.x.shape[1:]
    if len(shape) != 1 and missing not in ("refuse", "drop"):
        raise BadInput(f"The samples of {path} are not flat rows, so they cannot be filled by column.")
    found, notes = [], []
    for place, users in zip(places, parts, strict=True):
        sites = _sites(users)
        part = Part(_joined(users), np.concatenate([user.y for user in users]), sites)
        part, dropped = without_missing(part, missing, place, partial(_refuse, place, sites))
        found.append(part)
        notes += dropped
    names = [str(n + 1) for n in range(shape[0])] if len(shape) == 1 else []
    columns = Columns(names, missing=missing, headed=False) if names else None
    return Raw(str(path), found[0], found[1] if found[1:] else None, notes, columns=columns, has_classes=True)


def _files(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else []
    return sorted(file for file in files if file.suffix.lower() == ".json" and not file.name.startswith("."))


def _users(place: Path) -> list[_User]:
    users = list[_User]()
    for file in _files(place) if place.is_dir() else [place]:
        users += _read(file)
        check_size(sum(len(user.y) for user in users), users[0].x[0].size if users else 0, place)
    if not users:
        raise BadInput(f"{place} holds no samples. {_FORM}")
    return users


def _read(file: Path) -> list[_User]:
    try:
        content = json.loads(whole_text(file, MOST_FILE_BYTES), object_pairs_hook=partial(_compact, file))
    except json.JSONDecodeError as error:
        cause = "it has more than one value, as JSON Lines does" if error.msg == "Extra data" else error.msg
        found = f"this is not JSON ({cause}), at {error.doc[error.pos : error.pos + 20]!r}"
        raise BadInput(f"{file}, line {error.lineno}: {found}. {_FORM}") from None
    except RecursionError:
        content = None
    if not isinstance(content, dict) or not isinstance(data := content.get("user_data"), dict):
        raise BadInput(f"{file} is JSON, but not LEAF's. {_FORM} Save a table as CSV or Parquet.")
    listed, counts = content.get("users", list(data)), content.get("num_samples")
    names = list(map(str, listed)) if isinstance(listed, list) else []
    if sorted(names) != sorted(data):
        odd = min(set(names) ^ set(data), default="one of them")
        raise BadInput(f"{file}: users and user_data must name the same users once each, unlike {odd}.")
    users = [_user(file, name, data[name]) for name in names]
    for user, count in zip(users, counts if isinstance(counts, list) else [], strict=False):
        if count != len(user.y):
            raise BadInput(f"{user}: it has {len(user.y)} samples, but num_samples says {count!r}. Correct one.")
    return [user for user in users if len(user.y)]


def _compact(file: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Each user's lists become arrays as soon as they are parsed, since a Python float takes eight times the room."""
    if len(found := dict(pairs)) < len(pairs):
        raise BadInput(f"{file} has a user or another key twice in one object. Merge the two.")
    return found | {key: _array(found[key], key) for key in ("x", "y") if isinstance(found.get(key), list)}


def _array(items: list[Any], key: str) -> Any:
    """Or the items as they are, if they are not all numbers or all text, in one shape."""
    if items and all(isinstance(item, str) for item in items):
        return np.array(items)
    try:
        array = np.array(items)
    except ValueError:
        return items
    if array.dtype.kind == "U" or (array.dtype == object and _stray(items) is not None):
        return items
    with np.errstate(over="ignore"):
        # Flat rows are a table, whose numbers are standardized before they are rounded.
        return array.astype(np.float32 if key == "x" and array.ndim != 2 else np.float64)


def _stray(item: Any) -> Any:
    """The first value that is not a number, if any."""
    if isinstance(item, list):
        return next((found for found in map(_stray, item) if found is not None), None)
    return None if isinstance(item, int | float) else item


def _user(file: Path, name: str, data: Any) -> _User:
    if not isinstance(data, dict) or not all(isinstance(data.get(key), list | np.ndarray) for key in "xy"):
        raise BadInput(f"{file}, user {name[:40]}: it lacks a list x or y. {_FORM}")
    user = _User(file, name, data["x"], data["y"])
    for key in "xy":
        if isinstance(data[key], list):
            stray = _stray(data[key])
            found = "samples of different lengths" if stray is None else f"the text {str(stray)[:30]!r} in a row"
            raise BadInput(f"{user}: {key} has {found}. Give rows of numbers, or strings with their next character.")
    if len(user.x) != len(user.y):
        raise BadInput(f"{user}: x has {len(user.x)} samples and y {len(user.y)}. Give one label per sample.")
    if user.x.dtype.kind == "f" and len(bad := np.argwhere(abs(user.x) > np.finfo(np.float32).max)):
        raise BadInput(f"{user}, sample {bad[0][0] + 1}: a value is too large for float32. Correct it.")
    return user


def _language(path: Path, source: Source, parts: list[list[_User]]) -> Raw:
    """LEAF gives only the character after each string. Within it, each character's next one is a target too."""
    users = [user for each in parts for user in each]
    length = len(users[0].x[0])
    for user in users:
        if user.y.dtype != "U1" or not np.char.str_len(user.y).all():
            found = f"x holds text, such as {str(user.x[0])[:30]!r}, but y does not hold each string's next character"
            raise BadInput(f"{user}: {found}. Turn the samples into numbers first.")
        for row in np.flatnonzero(np.char.str_len(user.x) != length):
            found = f"it has {len(user.x[row])} characters, and the first has {length}"
            raise BadInput(f"{user}, sample {row + 1}: {found}. Give all strings one length.")
    check_language(path, source)
    check_length(path, length * sum(len(user.y) for user in users))
    texts = [["".join(np.char.add(user.x, user.y).tolist()) for user in each] for each in parts]
    vocabulary, splits = vocabulary_of(text for each in texts for text in each), []
    for each, some in zip(parts, texts, strict=True):
        tokens = tokens_of("".join(some), vocabulary).reshape(-1, length + 1)
        splits.append(Part(tokens[:, :-1].astype(np.int64), tokens[:, 1:].astype(np.int64), _sites(each)))
    notes = unseen_characters(path, vocabulary)
    if len(splits) == 1:  # neighbouring strings overlap, so every fifth one would test on what was trained on
        testing = np.concatenate([np.arange(len(user.y)) >= len(user.y) - len(user.y) // 5 for user in users])
        (whole,) = splits
        if testing.any():
            splits = [Part(whole.x[rows], whole.y[rows], _sites(users)[rows]) for rows in (~testing, testing)]
    return Raw(str(path), splits[0], splits[1] if splits[1:] else None, notes, "language", vocabulary)


def _sites(users: list[_User]) -> NDArray[Any]:
    return np.repeat([user.name for user in users], [len(user.y) for user in users])


def _joined(users: list[_User]) -> NDArray[Any]:
    """Each user's own array is let go once it is copied."""
    x, start = np.empty((sum(len(user.y) for user in users), *users[0].x.shape[1:]), users[0].x.dtype), 0
    for user in users:
        x[start : (start := start + len(user.y))], user.x = user.x, user.x[:0].copy()
    return x


def _refuse(place: Path, sites: NDArray[Any], row: int, role: str, column: int, why: str) -> BadInput:
    return BadInput(f"{place}, user {sites[row][:40]}, sample {(sites[: row + 1] == sites[row]).sum()}: {why}")
