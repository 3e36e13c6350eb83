"""What this machine has of memory, disk, cores and GPUs, and whether a run fits into that."""

import math
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import BadInput
from byzmesh.core.devices import gpus, pick_device
from byzmesh.data.dataset import MAPPED_BYTES
from byzmesh.runlog.records import Plan
from launcher.planning.cost import amount, cost_of, gpu_memory, shared_processes
from launcher.planning.worker_assignment import homes_of

MOST_PAIRS = 10_000
CUDA_CONTEXT = 500e6


def refuse_what_cannot_fit(plan: Plan, folder: Path | None) -> None:
    """Refuse a run too large for this machine. Without a `folder`, as when resuming, the disk is not checked."""
    if plan.rewiring and not shared_processes(plan) and len(plan.every_edge) > MOST_PAIRS:
        raise BadInput(
            f"Over all its graphs this run links {len(plan.every_edge):,} pairs of agents, and each pair keeps two "
            f"connections. One machine takes {MOST_PAIRS:,}: raise --rewire, or use --transport inproc."
        )
    needs = cost_of(plan)
    memory = available_memory()
    if needs.memory > memory:
        raise BadInput(
            f"This run needs about {amount(needs.memory)} of memory, and {amount(memory, math.floor)} is available. "
            "Use fewer agents, a sparser graph, a smaller batch or model, --transport inproc, gloo with --workers, or "
            "several hosts."
        )
    if folder is None:
        return
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needs.disk > free:
        raise BadInput(
            f"This run needs about {amount(needs.disk)} of disk, and {folder} has {amount(free, math.floor)}. "
            "Use --keep-snapshots 1, a larger --eval-every, or another --out."
        )


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_files(plan: Plan) -> int:
    """The most that one process holds. An agent that shares its process needs one only for a large shard or a trace."""
    if not shared_processes(plan):
        return 256 + 4 * len(plan.agents)
    sample = math.prod(plan.data.task.shape) * plan.data.item_bytes
    mapped = sum(sample * agent.samples > MAPPED_BYTES // 2 for agent in plan.agents)
    traces = 0 if plan.policy.lock_step else len(plan.agents)
    return 256 + mapped + traces


def check_gpus(plan: Plan) -> None:
    """Refuse a run whose GPUs are missing, too few or too small."""
    device = plan.settings.device
    transport = TRANSPORTS[plan.settings.transport]
    gpus(plan.settings.eval_device)
    if not gpus(device):
        return
    import torch

    homes = homes_of(plan) or [[n] for n in plan.present]
    refuse_shared_gpus(plan.settings.transport, device, len(homes))
    load: Counter[str] = Counter()
    for slot, home in enumerate(homes):
        context = 0 if transport.in_process else CUDA_CONTEXT
        load[pick_device(device, slot)] += int(gpu_memory(plan, home) + context)
    for name, needed in load.items():
        if needed > (total := torch.cuda.get_device_properties(name).total_memory):
            raise BadInput(
                f"This run needs about {amount(needed)} on {name}, which has {amount(total, math.floor)}. "
                "Use more GPUs, fewer agents or a smaller batch."
            )


def refuse_shared_gpus(transport: str, device: str, ranks: int) -> None:
    """NCCL takes no two ranks on one GPU. `ranks` are those of this machine."""
    if not TRANSPORTS[transport].gpu_per_rank:
        return
    if len(usable := gpus(device)) > len(set(usable)):
        raise BadInput(f"{transport} needs a GPU for each worker, and {device} names one twice. Name each once.")
    if ranks > len(usable):
        raise BadInput(
            f"{transport} needs a GPU for each worker, and there are {len(usable)} for {ranks}. Lower --workers, or "
            "under torchrun the ranks per node. --transport zmq and gloo share GPUs."
        )


def available_memory(root: Path = Path("/")) -> float:
    """The bytes that are free. A container's or a batch job's limit counts too."""
    memory: int = psutil.virtual_memory().available
    for path in _limit_files(root):
        with suppress(OSError, ValueError):  # a group without a limit has no such file, or says "max"
            memory = min(memory, int(path.read_text()))
    return memory


def _limit_files(root: Path) -> Iterator[Path]:
    """Of this process's control group and of all above it: Slurm limits the job, and runs a task three groups below.

    A container may see its own group at the top, under none of the names in its path.
    """
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or "memory" in controllers.split(","):  # version 2 has one hierarchy, which has no name
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = PurePosixPath(group.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / each / name for each in (own, *own.parents))
