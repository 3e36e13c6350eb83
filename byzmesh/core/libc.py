"""What a process asks of the C library. Where that is not Linux's glibc, each call has a fallback or does nothing."""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Literal

PR_SET_PDEATHSIG = 1
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
_LIBC = ctypes.CDLL(None)


def die_with(parent: int) -> None:
    """End this process when its parent ends, even by SIGKILL."""
    if sys.platform == "linux":
        _LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:
        watch_parent(parent)


def watch_parent(parent: int) -> None:
    """End this process when its parent ends, by polling from a thread."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def schedule_as(policy: Literal["SCHED_BATCH", "SCHED_IDLE"]) -> None:
    """For this thread, and all threads and children that it starts from now on. A policy that the user chose stays."""
    with suppress(AttributeError, OSError):
        if os.sched_getscheduler(0) in (os.SCHED_OTHER, os.SCHED_BATCH):
            os.sched_setscheduler(0, getattr(os, policy), os.sched_param(0))


def keep_freed_memory() -> None:
    """Otherwise each step of a neural model maps its activations anew, and pays a fault for every page.

    This cannot be undone, so it is only for processes that are ours: never for a user's script.
    """
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that glibc takes
        _LIBC.mallopt(M_TRIM_THRESHOLD, 2**30)


def release_freed_memory() -> None:
    """Hand it back to the system, even from the middle of the heap."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
