"""Run a script in this forked process as `python train.py` would, and end it as the interpreter does."""

import atexit
import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import weakref
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import psutil

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.libc import watch_parent
from byzmesh.core.plugins import blamed, store
from byzmesh.core.script import Script, named_file, with_home
from byzmesh.runlog.records import AgentDir

_OF_RANKS = (
    "RANK",
    "LOCAL_",
    "WORLD_SIZE",
    "GROUP_",
    "ROLE_",
    "MASTER_",
    "TORCHELASTIC_",
    "SLURM_NTASKS",
    "SLURM_PROCID",
)
"""By these variables, the script's libraries would take the other agents for their own ranks."""
LAST_LINES = 4


def prepare() -> None:
    """Make this process look like a new one to the script, and let none that it starts outlive it."""
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False  # these would take torch apart, which is slow. The script's own still run.
    for name in [name for name in os.environ if name.startswith(_OF_RANKS)]:
        del os.environ[name]
    sys.stdout = sys.__stdout__ = _text_stream(1)  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _text_stream(2)  # type: ignore[misc]
    os.register_at_fork(after_in_child=_after_fork)
    # If this process is killed, it cannot end its children. Then the pipe closes, and the shell ends their group.
    # A shell that is paused just then gets SIGHUP, which must not end it first.
    os.setpgrp()
    watchdog = ["sh", "-c", "trap '' HUP; read _; kill -9 0"]
    os.posix_spawn("/bin/sh", watchdog, {}, file_actions=[(os.POSIX_SPAWN_DUP2, os.pipe()[0], 0)])


def execute(script: Script, agent_dir: AgentDir) -> None:
    """Returns once it has ended well. Raises `PluginFailed`, with its traceback, if it has not."""
    path = _located(script, agent_dir)
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(path)
    sys.argv = [str(path), *(_argument(place, each, agent_dir) for place, each in enumerate(script.arguments))]
    sys.path.insert(0, str(path.parent))
    ending: object = None
    with blamed("script", script.name):
        try:
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(main))
        except SystemExit as error:
            ending = error.code
        except BadInput as error:
            raise PluginFailed(f"{error}{_line_of(error, path)}") from error
    if isinstance(ending, int) and ending:
        said = agent_dir.log.read_text("utf-8", "replace").splitlines()[-LAST_LINES:]
        raise PluginFailed("\n".join([f"The script {script.name} exited with code {ending}.", *said]))
    if ending and not isinstance(ending, int):
        raise PluginFailed(f"The script {script.name} exited: {ending}")


def print_traceback(error: BaseException) -> None:
    """From the script's own frame on, if the error passed through that."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is not vars(sys.modules["__main__"]):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames or error.__traceback__)


def finish(in_order: bool) -> None:
    """Await its threads, call its exit handlers, write what its open files hold, and end what it has started."""
    try:
        if in_order:
            threading._shutdown()  # type: ignore[attr-defined]
        else:
            for child in multiprocessing.active_children():  # or its exit handler would await them
                child.kill()
        atexit._run_exitfuncs()
        for file in [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]:
            with suppress(OSError, ValueError):
                file.flush()
    finally:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def _located(script: Script, agent_dir: AgentDir) -> Path:
    """The file itself while it is as the run was planned, so that it finds all that lies beside it. Else its copy."""
    path, sources = Path(script.file), store.unzipped(script.code, store.runnable(script.code))
    with suppress(OSError):
        if all((path.parent / name).read_bytes() == source for name, source in sources.items()):
            return path
    folder = agent_dir.shard / "script"
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(source)
    return folder / next(iter(sources))


def _argument(place: int, argument: str, agent_dir: AgentDir) -> str:
    """In a container, a file that an argument names has a copy among the agent's. `~/` is expanded, as by a shell."""
    file = named_file(argument)
    copy = agent_dir.argument_file(place, file)
    if os.path.isfile(copy):  # noqa: PTH113
        return argument.removesuffix(file) + str(copy)
    return argument.removesuffix(file) + with_home(file)


def _line_of(error: BaseException, path: Path) -> str:
    line, frames = None, error.__traceback__
    while frames:
        line = frames.tb_lineno if frames.tb_frame.f_code.co_filename == str(path) else line
        frames = frames.tb_next
    return f" The call is in line {line} of {path.name}." if line and "\n" not in str(error) else ""


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    """Line by line, so that a log can be followed."""
    return open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)


def _after_fork() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    watch_parent(os.getppid())
