"""What can go wrong with the place where a run or a study is kept."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from byzmesh.core import BadInput, quoted
from byzmesh.core.files import is_disk_full
from byzmesh.runlog.records import Plan, RunFolder
from launcher.results import RunFailed

_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS)


def refuse_read_only(folder: RunFolder, command: str) -> None:
    """By trying, since permissions do not tell what a network file system allows."""
    for path in filter(Path.is_dir, (folder.path, folder.agents, folder.gathered.path)):
        try:
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            if error.errno in _FORBIDDEN:
                raise BadInput(
                    f"{path} is read-only ({error.strerror}), and `launch {command}` writes there. "
                    "Make it writable, or use a copy of the run folder."
                ) from error


def refuse_script(folder: RunFolder, plan: Plan, command: str) -> None:
    """For a command that needs the agents' state, or computes their rounds again."""
    if plan.script:
        raise BadInput(
            f"`launch {command}` cannot take a script's run, since byzmesh holds neither its loop nor its state. "
            f"`launch --config {quoted(folder.experiment)}` runs it anew."
        )


@contextmanager
def disk_space(advice: str) -> Iterator[None]:
    """Turn a full disk into `RunFailed`, which advises to free some space and then do this."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise RunFailed(f"The disk is full. Free some space, and {advice}.") from error
        raise


@contextmanager
def writing_to(folder: Path, advice: str) -> Iterator[None]:
    """As `disk_space`, and also for a folder that is deleted or refuses a file. `advice` says how to go on."""
    marks = [path for name in ("plan.json", "agents", "study.json") if (path := folder / name).exists()]
    try:
        with disk_space(advice):
            yield
    except Exception as error:
        # Agents that lose their files fail in many ways, and some make the folder anew.
        inside = isinstance(error, OSError) and f"{error.filename}/".startswith(f"{folder}/")
        if gone := [path for path in (folder, *marks) if not path.exists()]:
            raise RunFailed(f"{gone[0]} was deleted or moved while it was in use. Start again.") from error
        if inside and isinstance(error, FileNotFoundError):
            raise RunFailed(f"Files in {folder} were deleted while it was in use, such as {error.filename}.") from error
        if inside and isinstance(error, OSError) and error.errno in _FORBIDDEN:
            raise RunFailed(f"Cannot use {error.filename}: {error.strerror}. Allow that, and {advice}.") from error
        raise
