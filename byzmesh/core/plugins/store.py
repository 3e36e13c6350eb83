"""Plug-in code, named by its content, so that a run keeps the code that it started with wherever it goes.

A file is stored as a zip, with the modules beside it that it imports. An object is stored as a pickle.
Loading either runs it. Both come from the user's files, the launcher or a run folder, and never from another agent.
People share run folders, so code from one runs only if it is trusted, and code that holds samples is kept apart,
in the user's private cache.
"""

import ast
import hashlib
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from byzmesh.core import BadInput, user_path
from byzmesh.core.plugins import trust
from byzmesh.core.plugins.private import private_folder

FOLDER = "plugins"
MAX_BYTES = 2**20
FEW_NUMBERS = 24
"""Source code with fewer holds no samples."""
NAME = re.compile(r"(?P<file>.+?\.py)(?::(?P<attribute>[^\W\d]\w*))?|(?P<object>.*-[0-9a-f]{12}\.pkl)")
_STORED = re.compile(r".*-[0-9a-f]{12}\.(zip|pkl)")
_NUMBER = re.compile(rb"(?<![\w.])-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_codes: dict[str, bytes | Path] = {}
"""As bytes if this process was given the code, and as a path if it only found it."""
_pins: dict[str, str] = {}


def names_code(name: str) -> bool:
    """Whether a component's name means a Python file or a stored object."""
    return NAME.fullmatch(name) is not None


def split_name(name: str) -> tuple[str, str]:
    """The file, and what to take from it: by default the function that has the file's name."""
    match = NAME.fullmatch(name)
    assert match
    return (match["object"], "") if match["object"] else (match["file"], match["attribute"] or Path(match["file"]).stem)


def is_object(code: str) -> bool:
    """Whether stored code is a pickle, and not a zip of files."""
    return code.endswith(".pkl")


def undated(text: str) -> str:
    """Without the digest in an object's name, which changes with every edit. A collection is called `arrays`."""

    def name(match: re.Match[str]) -> str:
        return "arrays" if match[1] in ("tuple", "list", "dict") else match[1]

    return re.sub(rf"(?:{FOLDER}/)?([^/]*)-[0-9a-f]{{12}}\.pkl", name, text)


def short_name(name: str) -> str:
    """For the user: without a file's folder, or an object's digest."""
    return undated(Path(name).name) if names_code(name) else name


def pin(name: str, files_of: Callable[[Path], dict[str, bytes]] | None = None) -> str:
    """Store the code that a name means at this moment. `files_of` finds those that go with a source file."""
    file = split_name(name)[0]
    if file in _pins:
        return _pins[file]
    path = user_path(file)
    if path.suffix == ".py":
        whole = _zipped(tuple((files_of or _with_imports)(path).items()))
        _codes[code := f"{path.stem}-{_digest(whole)}.zip"] = whole
        if trust.is_only_allowed(_as_mark(path)):
            trust.allow(whole)
        trust.remember(_as_mark(path))
        return code
    if path.name not in _codes and path.is_file():
        _checked(path)
        _codes[path.name] = path.absolute()
    return _located(path.name)[0]


def keep(thing: object, named_after: object = None) -> str:
    """Store an object. Returns its name, which is also its path inside a run folder."""
    from byzmesh.core.plugins.pickling import pickled

    namesake = named_after or thing
    label = re.sub(r"\W", "", getattr(namesake, "__name__", type(namesake).__name__), flags=re.ASCII)
    try:
        content = pickled(thing)
    except Exception as error:
        advice = "Let it open its files and locks itself."
        raise BadInput(f"{label} cannot be sent to other processes ({error}). {advice}") from error
    _codes[code := f"{label}-{_digest(content)}.pkl"] = content
    return f"{FOLDER}/{code}"


def keep_stripped(code: str, stripped: bytes) -> str:
    """Store an object's copy without its samples. It runs in the object's place wherever that is lacking."""
    name = f"{Path(code).stem}-{_digest(stripped)}.pkl"
    _codes[name] = stripped
    if trust.is_only_allowed(content(code)):
        trust.allow(stripped)
    trust.remember(stripped)
    return name


def content(code: str) -> bytes:
    """The bytes of stored code."""
    found = _located(code)[1]
    if isinstance(found, bytes):
        return found
    return _checked(found) if found in _codes.values() else _read(found)


def runnable(code: str) -> bytes:
    """The bytes of code that is about to run, here or in another process. Raises `BadInput` if it is not trusted."""
    found, whole = _located(code)[1], content(code)
    if isinstance(found, bytes):
        trust.remember(whole)
    elif not trust.is_trusted(whole):
        if found in _codes.values():
            refuse_untrusted(found.parent)
        raise trust.refusal(found.parent, [_described(code, whole)])
    return whole


def refuse_untrusted(folder: Path) -> None:
    """Raise `BadInput` that names all the code in a folder that is not trusted, if there is any."""
    found = {path.name: _checked(path) for path in _stored_in(folder)}
    if strange := [_described(code, whole) for code, whole in found.items() if not trust.is_trusted(whole)]:
        raise trust.refusal(folder, strange)


def refuse_untrusted_files(files: Iterable[str], named_in: Path) -> None:
    """The same for source files. One that this user has run from where it lies may have been edited since."""
    strange, foreign = [], []
    for path in map(user_path, files):
        if path.suffix == ".py" and path.is_file() and not trust.is_remembered(_as_mark(path)):
            foreign.append(path)
            found = _with_imports(path)
            if not trust.is_trusted(_zipped(tuple(found.items()))):
                strange += [str(path.with_name(name)) for name in found]
    if strange:
        raise trust.refusal(named_in, list(dict.fromkeys(strange)))
    for path in foreign:  # running it now must not make the path, or what is written there later, the user's own
        trust.allow(_as_mark(path))


def sources(code: str) -> dict[str, bytes]:
    """By file name. The plug-in's own file comes first."""
    return unzipped(code, content(code))


def unzipped(code: str, whole: bytes) -> dict[str, bytes]:
    """The `sources` in these bytes."""
    try:
        with zipfile.ZipFile(io.BytesIO(whole)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise BadInput(f"The plug-in code {code} is damaged. Restore it from a copy.") from None


def numbers_in(code: str) -> list[float]:
    """All that are written in a plug-in's files, in their order."""
    return [float(number) for source in sources(code).values() for number in _NUMBER.findall(source)]


def publish(codes: Iterable[str], folder: Path) -> None:
    """Write code that holds no samples to a folder, from which `adopt` can take it."""
    for code in filter(None, codes):
        folder.mkdir(parents=True, exist_ok=True)
        _write(folder / code, runnable(code), 0o666)


def stash(codes: Iterable[str]) -> None:
    """Write code to the private cache, where every process of this user finds it."""
    for code in codes:
        whole = runnable(code)
        if not _cached(code).exists():
            _write(_cached(code), whole, 0o600)


def stash_as(code: str, whole: bytes) -> None:
    """Let something of this user's own stand for code that a folder lacks."""
    if not _cached(code).exists():  # a foreign plan could name what another run needs
        trust.remember(whole)
        _write(_cached(code), whole, 0o600)


def stash_part(part: object) -> None:
    """Keep an array or a table for the objects that were stripped of it."""
    from byzmesh.core.plugins.cargo import key_of
    from byzmesh.core.plugins.pickling import pickled

    _write(_cached(key_of(part)), pickled(part), 0o600)


def stashed_part(key: str) -> bytes | None:
    """The pickle that `stash_part` wrote, if any."""
    return _read(_cached(key)) if key.isalnum() and _cached(key).exists() else None


def save(codes: Iterable[str], folder: Path) -> None:
    """Before a plan has said which code holds samples: `stash` all that could, and `publish` the rest."""
    from byzmesh.core.plugins.cargo import cargo_of, unpickled

    for code in filter(None, codes):
        if is_object(code):
            is_plain = (
                not _cached(code).exists() and callable(thing := unpickled(runnable(code))) and not cargo_of(thing)
            )
        else:
            is_plain = len(numbers_in(code)) < FEW_NUMBERS
        if is_plain:
            publish([code], folder)
        else:
            stash([code])


def adopt(found: Path | Mapping[str, bytes]) -> None:
    """Make the code in a folder available. None of it is run until a component is needed."""
    if not isinstance(found, Path):
        _codes.update(found)
        for whole in found.values():  # the sender may have run it only by a grant
            trust.allow(whole)
        return
    for path in _stored_in(found):
        if not isinstance(_codes.get(path.name), bytes):
            _codes[path.name] = path
        if trust.is_granted():  # the processes that will run it are not asked
            trust.is_trusted(_read(path))


@contextmanager
def pinned(pins: Mapping[str, str]) -> Iterator[None]:
    """Let these files mean this code, whatever is on the disk now."""
    _pins.update(pins)
    try:
        yield
    finally:
        _pins.clear()


def _located(code: str) -> tuple[str, bytes | Path]:
    """The code itself, its copy in the cache, or else its copy without samples, with the name of what was found."""
    found = _codes.get(code)
    if isinstance(found, bytes) or (found and found.exists()):
        return code, found
    if _STORED.fullmatch(code):
        if _cached(code).exists():
            return code, _cached(code)
        for name, stripped in _codes.items():
            if name.rpartition("-")[0] == code.removesuffix(".pkl"):
                return name, stripped
    raise BadInput(
        f"The plug-in code {code} is missing. If it held samples, it is only in the cache of the user who ran it: give "
        f"the data again, as in resume(folder, dataset=(x, y)) or --dataset FILE. Otherwise restore the run's {FOLDER} "
        "folder from a copy."
    )


def _cached(name: str) -> Path:
    return private_folder("objects") / Path(name).name


def _stored_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _STORED.fullmatch(path.name))


def _described(code: str, whole: bytes) -> str:
    return f"{code} (a pickle)" if is_object(code) else f"{code} ({', '.join(unzipped(code, whole))})"


def _as_mark(path: Path) -> bytes:
    """By this a source file is trusted for where it lies. No zip or pickle starts with a zero."""
    return b"\0" + bytes(path.resolve())


def _write(path: Path, whole: bytes, mode: int) -> None:
    from byzmesh.core.files import replacing

    with replacing(path, mode=mode) as file:
        file.write(whole)


def _with_imports(path: Path) -> dict[str, bytes]:
    files, waiting = dict[str, bytes](), [path]
    while waiting:
        if (file := waiting.pop()).name not in files:
            files[file.name] = source = _read(file, MAX_BYTES)
            waiting += [beside for name in _imports(source) if (beside := file.with_name(f"{name}.py")).is_file()]
    return files


def syntax_nodes(source: bytes) -> list[ast.AST]:
    """All nodes of its syntax tree. A source that does not parse has none, and running it will show the cause."""
    try:
        return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []


@lru_cache(maxsize=64)
def _imports(source: bytes) -> list[str]:
    nodes = syntax_nodes(source)
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return sorted(names | {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module})


@lru_cache(maxsize=64)
def _zipped(files: tuple[tuple[str, bytes], ...]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, source in files:
            archive.writestr(zipfile.ZipInfo(name), source)  # undated, so that equal code has equal bytes
    return buffer.getvalue()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _checked(path: Path) -> bytes:
    """Otherwise other code could pass under a name that is known here."""
    if not path.stem.endswith(_digest(content := _read(path))):
        raise BadInput(f"The plug-in code {path} is damaged. Restore it from a copy.")
    return content


def _read(path: Path, most: int | None = None) -> bytes:
    try:
        if most and path.stat().st_size > most:
            raise BadInput(f"{path} is larger than 1 MB. Keep its data in a file of its own.")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read the plug-in {path}: {error.strerror}. Check the path.") from error
