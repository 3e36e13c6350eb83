"""NCCL over gloo. It takes tensors of the rank's own GPU only, has no tags, and refuses two ranks on one GPU.

It cannot show a deadlock that comes from the order of NCCL's transfers on a stream.
"""

import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

from pretend_gpus.machine import Machine, Patch, visible
from pretend_gpus.storages import gpu_of, tensors_in

POINT_TO_POINT, COLLECTIVE = ("send", "recv"), ("allreduce", "broadcast", "allgather")


def patches(machine: Machine) -> Iterator[Patch]:
    gpus: dict[Any, int | None] = {}  # of this rank, in each group that is NCCL's
    real_init, real_new_group = dist.init_process_group, dist.new_group

    def init_process_group(backend: str, *args: Any, device_id: Any = None, **kwargs: Any) -> None:
        real_init("gloo", *args, **kwargs)
        if backend == "nccl":
            if device_id is not None and os.environ.get("TORCH_NCCL_USE_COMM_NONBLOCKING") != "0":
                raise dist.DistBackendError("torch 2.7.0 can hang with a device_id and non-blocking communicators")
            gpu, used = machine.index(device_id), [None] * dist.get_world_size()
            dist.all_gather_object(used, visible()[gpu])
            if len(set(used)) < len(used):
                raise dist.DistBackendError(f"Duplicate GPU detected: the ranks use {used}")
            gpus[dist.group.WORLD] = gpu

    def new_group(*args: Any, backend: str | None = None, device_id: Any = None, **kwargs: Any) -> Any:
        group = real_new_group(*args, backend="gloo", **kwargs)
        if backend == "nccl" or (backend is None and dist.group.WORLD in gpus):
            gpus[group] = gpus.get(dist.group.WORLD, machine.index(device_id))
        return group

    def destroy_process_group(group: Any = None, real: Callable[..., None] = dist.destroy_process_group) -> None:
        gpus.clear() if group in (None, dist.group.WORLD) else gpus.pop(group, None)
        real(group)

    def checked(name: str) -> Callable[..., Any]:
        real = getattr(dist.ProcessGroup, name)

        def call(group: Any, *args: Any, **kwargs: Any) -> Any:
            places = set(map(gpu_of, tensors_in(args)))
            if group in gpus and places != {gpus[group]}:
                raise RuntimeError(f"NCCL's {name} takes tensors on cuda:{gpus[group]} only, and not on {places}")
            if group not in gpus and name in POINT_TO_POINT and places != {None}:
                raise RuntimeError(f"gloo's {name} takes tensors on the cpu only")
            untagged = group in gpus and name in POINT_TO_POINT
            return real(group, *args[:2], 0) if untagged else real(group, *args, **kwargs)

        return call

    if torch.__version__ < "2.7":  # it coalesces whatever lies on a GPU, and gloo cannot
        yield dist, "batch_isend_irecv", lambda ops: [each.op(each.tensor, each.peer, each.group) for each in ops]
    yield dist, "is_nccl_available", lambda: True
    yield from ((dist, each.__name__, each) for each in (init_process_group, new_group, destroy_process_group))
    yield from ((dist.ProcessGroup, name, checked(name)) for name in (*POINT_TO_POINT, *COLLECTIVE))
