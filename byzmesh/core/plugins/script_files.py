"""The files that make up a user's script: itself, and the modules and packages beside it that it imports."""

import ast
from collections.abc import Iterator
from pathlib import Path

from byzmesh.core import BadInput
from byzmesh.core.packages import PACKAGES, ROOT
from byzmesh.core.plugins import store
from byzmesh.core.script import Script

MOST_BYTES = 2**26


def pinned(script: Script) -> Script:
    """With its code as it is at this moment."""
    return Script(script.file, script.arguments, store.pin(script.file, files_of))


def files_of(path: Path) -> dict[str, bytes]:
    """By their paths from the script's folder. The script comes first."""
    folder, files, waiting = path.parent, dict[str, bytes](), [path]
    while waiting:
        file = waiting.pop()
        name = file.relative_to(folder)
        if str(name) in files:
            continue
        if file != path and (top := name.parts[0].removesuffix(".py")) in PACKAGES:
            if folder.resolve() == ROOT:
                continue
            raise BadInput(
                f"{path.name} imports {file}, and byzmesh has a package {top} too. Rename yours, to my_{top}, say."
            )
        files[str(name)] = _read(file, MOST_BYTES - sum(map(len, files.values())))
        for module in imported(files[str(name)], name.parts[:-1]):
            for depth in range(1, len(module) + 1):
                place = folder.joinpath(*module[:depth])
                waiting += filter(Path.is_file, (place.with_name(f"{place.name}.py"), place / "__init__.py"))
    return files


def imported(source: bytes, package: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The parts of each name that may be a module which this source imports. It lies in that `package`."""
    for node in store.syntax_nodes(source):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            parent = (*base, *(node.module.split(".") if node.module else ()))
            yield from ((*parent, alias.name) for alias in node.names)


def _read(path: Path, room: int) -> bytes:
    try:
        if path.stat().st_size > room:
            raise BadInput(f"With {path}, the script has over 64 MB of code. Keep its data in files of their own.")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read the script {path}: {error.strerror}. Check the path.") from error
