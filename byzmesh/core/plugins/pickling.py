"""An object from a script or a notebook, as bytes that hold the user's own code and not just its name."""

import site
import sys
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType

import cloudpickle

from byzmesh.core.packages import PACKAGES


def pickled(thing: object) -> bytes:
    """With the code of the user's own modules, and only the names of installed ones."""
    with ExitStack() as stack:
        for module in _own_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        content: bytes = cloudpickle.dumps(thing)
    return content


def _own_modules() -> list[ModuleType]:
    """Those under the current folder or the script's, unless they are installed there."""
    near = tuple(f"{Path(folder).absolute()}/" for folder in ("", *sys.path[:1]))
    installed = tuple(f"{folder}/" for folder in (sys.prefix, sys.base_prefix, site.getusersitepackages()))
    taken = cloudpickle.list_registry_pickle_by_value()
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and file.startswith(near)
        and not file.startswith(installed)
        and name == module.__name__
        and name.partition(".")[0] not in (*PACKAGES, *taken)
    ]
