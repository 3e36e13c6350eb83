"""Run stored code. Files get private module names, so a user's `attacks.py` hides nothing."""

import importlib.abc
import importlib.util
import itertools
import linecache
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from byzmesh.core import BadInput, unknown
from byzmesh.core.plugins import store
from byzmesh.core.plugins.guards import blamed

_COPIES = itertools.count()


class _Siblings(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """The modules that lay beside plug-in files. Anything installed comes before them."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[Path, bytes]] = {}

    def offer(self, path: Path, source: bytes) -> None:
        if self not in sys.meta_path:
            sys.meta_path.append(self)
        self.files[path.stem] = path, source
        if getattr(sys.modules.get(path.stem), "__loader__", None) is self:
            del sys.modules[path.stem]

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in self.files else None

    def exec_module(self, module: ModuleType) -> None:
        _run(module, *self.files[module.__name__])


_SIBLINGS = _Siblings()


def load(kind: str, name: str, code: str) -> Any:
    """The function, class or object that a name means."""
    file, attribute = store.split_name(name)
    if not attribute:
        with blamed(kind, name, refusing=True):
            return load_object(code)
    (_, source), *siblings = store.unzipped(code, store.runnable(code)).items()
    for sibling, text in siblings:
        _SIBLINGS.offer(Path(file).with_name(sibling), text)
    module = ModuleType(f"_byzmesh_plugin_{next(_COPIES)}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with blamed(kind, name, refusing=True):
        try:
            _run(module, Path(file), source)
        except ModuleNotFoundError as error:
            if error.name and Path(file).with_name(error.name).is_dir():
                raise BadInput(
                    f"{file} imports the folder {error.name}, and only single .py files travel with a plug-in. "
                    "Install that package, or move the module beside the file."
                ) from error
            raise
    if not hasattr(module, attribute):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise unknown(kind, attribute, own or [key for key in vars(module) if key[0] != "_"], f" in {file}")
    return getattr(module, attribute)


def load_object(code: str) -> Any:
    """A new copy of a stored object."""
    from byzmesh.core.plugins.cargo import unpickled

    return unpickled(store.runnable(code), store.stashed_part)


def _run(module: ModuleType, path: Path, source: bytes) -> None:
    module.__file__ = name = str(path)
    compiled = compile(source, name, "exec", dont_inherit=True)
    # Tracebacks quote the code that runs, even if the file has changed or lies on another machine.
    linecache.cache[name] = (len(source), None, importlib.util.decode_source(source).splitlines(keepends=True), name)
    exec(compiled, vars(module))
