"""Locks that end with their process: `flock`, or on a disk that lacks it, a lease in a file beside the locked one."""

from __future__ import annotations

import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from byzmesh.core.errors import BadInput

if TYPE_CHECKING:
    from filelock import SoftFileLease

LEASE_SECONDS = 30.0
"""For so long, a process that was killed on another host still counts as alive."""


@contextmanager
def locked(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Try for so many seconds to lock a file or a folder. Gives whether that worked."""
    is_writable = path.is_file() and os.access(path, os.W_OK)
    with ExitStack() as held:
        descriptor = os.open(path, os.O_RDWR if is_writable else os.O_RDONLY)  # NFS locks only for a writer
        held.callback(os.close, descriptor)
        if not _within(seconds, lambda: not _is_leased(path)):
            yield False
            return
        try:
            is_ours = _within(seconds, lambda: _flock(descriptor, fcntl.LOCK_EX))
        except OSError:
            is_ours = _take_lease(path, seconds, held)
        yield is_ours


@contextmanager
def holding(path: Path, refusal: str, seconds: float = 0) -> Iterator[None]:
    """Hold the lock of a file or a folder, or raise `BadInput` with `refusal` if another process has it."""
    with locked(path, seconds) as is_ours:
        if not is_ours:
            raise BadInput(refusal)
        yield


def is_locked(path: Path) -> bool:
    """Whether a living process holds this file's lock. Nothing is written."""
    if _is_leased(path):
        return True
    try:
        with path.open("rb") as file:
            return not _flock(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def lease_file(path: Path) -> Path:
    """The file that stands for the lock of `path` where there is no `flock`."""
    return path.with_name(f".{path.name}.lock")


def _flock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _within(seconds: float, attempt: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not attempt():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
    return True


def _lease(path: Path) -> SoftFileLease:
    from filelock import SoftFileLease  # most agents never need it

    return SoftFileLease(lease_file(path), lease_duration=LEASE_SECONDS, thread_local=False)


def _take_lease(path: Path, seconds: float, held: ExitStack) -> bool:
    lease = _lease(path)
    if lease_file(path).exists() and not _is_leased(path):
        seconds += 1.5 * LEASE_SECONDS  # one from another host is taken over only after watching it for its whole term
    try:
        lease.acquire(timeout=seconds)
    except TimeoutError:
        return False
    held.callback(lease.release)
    return True


def _is_leased(path: Path) -> bool:
    """On its own host the holder can be looked up, even while it is suspended. Elsewhere its renewals tell."""
    try:
        renewed = lease_file(path).stat().st_mtime
    except OSError:
        return False
    owner = _lease(path).owner
    if owner and owner.hostname == socket.gethostname():
        return _has_lived_since(owner.pid, renewed)
    return time.time() - renewed < LEASE_SECONDS


def _has_lived_since(pid: int, moment: float) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        is_namesake = process.create_time() > moment + LEASE_SECONDS  # the disk's clock may lag
        return process.status() != psutil.STATUS_ZOMBIE and not is_namesake
    except psutil.Error:
        return False
