"""The settings of the numerical libraries under which agents and readers compute."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import threadpoolctl
import torch

from byzmesh.core.plugins import own_random_state

_POOLS = threadpoolctl.ThreadpoolController()
"""Found once, since that takes as long as the rest of an agent's start."""


@contextmanager
def numerics(threads: int, deterministic: bool = False, *, own_process: bool = False) -> Iterator[None]:
    """Fix the threads of torch and of NumPy's BLAS, since their number changes the bits of a sum.

    NumPy also stops warning of overflow: a model that diverges is a result. The caller's own settings
    come back afterwards. So does its random state, unless the process is ours and has none worth keeping.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        random_state = nullcontext() if own_process else own_random_state()
        kernels = _repeatable_kernels() if deterministic else nullcontext()
        with _POOLS.limit(limits=threads, user_api="blas"), np.errstate(all="ignore"), random_state, kernels:
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _repeatable_kernels() -> Iterator[None]:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    before = torch.get_deterministic_debug_mode(), torch.backends.cudnn.benchmark
    torch.set_deterministic_debug_mode("error")
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before[0])
        torch.backends.cudnn.benchmark = before[1]
