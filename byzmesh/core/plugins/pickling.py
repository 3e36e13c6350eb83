"""An object from a script or a notebook, as bytes that hold the user's own code and not just its name."""

import csv
import io
import site
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from byzmesh.core.packages import PACKAGES

_INSTALLED: dict[str, ModuleType] = {}
"""The modules that were found to be installed. They are thousands, and asking each again takes longer than pickling."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Equal tensors get equal bytes. torch's own pickle of a tensor holds its address in memory."""

    def reducer_override(self, thing: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or type(thing) not in (torch.TypedStorage, torch.UntypedStorage):
            return super().reducer_override(thing)
        content = io.BytesIO()
        torch.save(thing, content)
        return loaded_storage, (content.getvalue(),)


def loaded_storage(content: bytes) -> Any:
    """The memory of a pickled tensor. Stored pickles name this function, so moving it needs a migration."""
    import torch

    return torch.load(io.BytesIO(content), weights_only=True)


def pickled(thing: object, reference: Callable[[Any], object] | None = None) -> bytes:
    """With the code of the user's own modules, and only the names of installed ones.

    A part for which `reference` returns anything but None is left out, and that is stored in its place.
    """
    hooks = {"persistent_id": staticmethod(reference)} if reference else {}
    kind = type("Pickler", (_Pickler,), hooks)
    with ExitStack() as stack:
        for module in _own_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        kind(content := io.BytesIO()).dump(thing)
    return content.getvalue()


def _own_modules() -> list[ModuleType]:
    """Those under the current folder or the script's, unless they are installed there."""
    near = tuple(f"{Path(folder).absolute()}/" for folder in ("", *sys.path[:1]))
    installed = tuple(f"{folder}/" for folder in (sys.prefix, sys.base_prefix, site.getusersitepackages()))
    modules = sys.modules.copy()
    files = {}
    for name, module in modules.items():
        if _INSTALLED.get(name) is module:
            continue
        file = str(vars(module).get("__file__")) if isinstance(module, ModuleType) else ""
        if file.startswith(installed):
            _INSTALLED[name] = module
        elif file.startswith(near):
            files[name] = file
    compiled = {name.partition(".")[0] for name, file in files.items() if file.endswith(tuple(EXTENSION_SUFFIXES))}
    by_name = {*PACKAGES, *cloudpickle.list_registry_pickle_by_value(), *compiled}
    return [
        modules[name]
        for name, file in files.items()
        if file.endswith(".py")
        and name == modules[name].__name__
        and name.partition(".")[0] not in by_name
        and not _is_installed(name, Path(file))
    ]


def _is_installed(name: str, file: Path) -> bool:
    """Whether an installer put it there, as `pip install --target` does, or as into another environment."""
    depth = name.count(".") + (file.name == "__init__.py")
    if depth >= len(file.parents):
        return False
    root = file.parents[depth]
    return root.name in ("site-packages", "dist-packages") or file.relative_to(root).as_posix() in _recorded(root)


@cache
def _recorded(root: Path) -> set[str]:
    records = (path.read_text("utf-8", "replace").splitlines() for path in root.glob("*.dist-info/RECORD"))
    return {row[0] for lines in records for row in csv.reader(lines) if row}
