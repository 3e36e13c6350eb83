"""How much memory and disk a run will take, and whether this machine has them."""

import math
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import BadInput
from byzmesh.core.devices import gpus, pick_device
from byzmesh.core.plugins import Choice, settled_options
from byzmesh.data.dataset import MAPPED_BYTES, Task
from byzmesh.learning.models import Size
from byzmesh.learning.models.registry import MODELS
from byzmesh.runlog.records import AgentPlan, Plan
from launcher.planning.worker_assignment import homes_of

MOST_PAIRS = 10_000
LIBRARIES, PROCESS, CUDA_CONTEXT, TORCH_OPTIM = 450e6, 12e6, 500e6, 120e6
CREW_MEMBER = 100e3
"""The Python objects of an agent that shares its process."""


@dataclass(frozen=True)
class Needs:
    """The memory and the disk that a run takes, in bytes."""

    memory: float
    disk: float

    def __str__(self) -> str:
        return f"about {amount(self.memory)} of memory and {amount(self.disk)} of disk"


def model_size(model: Choice, task: Task) -> Size:
    """Count a model's entries and activations. Only a plug-in has to be built for that, which imports torch."""
    if MODELS.is_plugin(model.name):
        from byzmesh.learning.probing import probe

        return probe(model, task)
    options = settled_options(MODELS, model)
    size: Size = MODELS.function(model.name).__globals__["size"](task.shape, task.classes, **options)
    return size


def size_of(plan: Plan) -> Size:
    """That of the plan's model."""
    return plan.size or model_size(plan.model, plan.data.task)


def message_bytes(plan: Plan) -> int:
    """The rough size of one message: it takes every entry for a float32."""
    entries = size_of(plan).entries
    return 4 * sum(entries if field.shape is None else math.prod(field.shape) for field in plan.profile.fields)


def estimate(plan: Plan) -> Needs:
    """The rough peak memory of all the run's processes together, and the size of its folder."""
    settings, model = plan.settings, 4 * size_of(plan).entries
    agents, honest = [plan.agents[n] for n in plan.present], len(plan.honest)
    stored = math.prod(plan.data.task.shape) * plan.data.item_bytes * (not plan.data.lazy)
    data = stored * (sum(agent.samples for agent in agents) + sum(plan.data.test_counts))
    if crews := _crews(plan):
        message, held = message_bytes(plan), CREW_MEMBER + _held(plan)
        working: float = sum(message * (_heard(plan, agent) + 4 + _copies(plan, agent)) + held for agent in agents)
        working += crews * max(_activations(plan, agent) for agent in agents) + (crews - 1) * PROCESS
    else:
        working = sum(PROCESS + _working_memory(plan, agent, on_host=True) for agent in agents)
    evaluations = plan.timetable.last + 1 if plan.timetable else plan.rounds // settings.eval_every + 2
    keep, every = settings.keep_snapshots, settings.checkpoint_every
    snapshots = (evaluations if keep == "all" else min(evaluations, keep + 2)) * (1 + settings.diagnostics)
    checkpoints = min(plan.policy.drift(plan.max_drift) // every + 4, -(-plan.rounds // every)) if every else 0
    kept = sum(_copies(plan, agent) for agent in agents if plan.compression) * message_bytes(plan) / model
    models_on_disk = honest * snapshots + checkpoints * (honest * (1 + _moments(plan)) + kept)
    fixed = 4 * size_of(plan).fixed
    shared = (
        LIBRARIES
        + TORCH_OPTIM * plan.uses_torch_optim
        + 2 * data
        + 3 * fixed
        + 12 * min(250 * size_of(plan).outputs, 2**24)
    )
    return Needs(shared + working + model * (honest + 5), data + fixed + model * models_on_disk)


def refuse_what_cannot_fit(plan: Plan, folder: Path | None) -> None:
    """Refuse a run too large for this machine. Without a `folder`, as when resuming, the disk is not checked."""
    if plan.rewiring and not _crews(plan) and len(plan.every_edge) > MOST_PAIRS:
        raise BadInput(
            f"Over all its graphs this run links {len(plan.every_edge):,} pairs of agents, and each pair keeps two "
            f"connections. One machine takes {MOST_PAIRS:,}: raise --rewire, or use --transport inproc."
        )
    needs, memory = estimate(plan), available_memory()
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


def amount(size: float, rounded: Callable[[float], int] = math.ceil) -> str:
    """A number of bytes, as text. What is needed is rounded up and what is there down, so the two never read alike."""
    if size >= 1e9:
        return f"{rounded(size / 1e8) / 10:,.1f} GB"
    return f"{rounded(size / 1e6)} MB" if size >= 1e6 or rounded is math.ceil else f"{rounded(size / 1e3)} kB"


def open_files(plan: Plan) -> int:
    """The most that one process holds. An agent of a crew needs one only for a large shard or a trace."""
    if not _crews(plan):
        return 256 + 4 * len(plan.agents)
    sample = math.prod(plan.data.task.shape) * plan.data.item_bytes
    mapped = sum(sample * agent.samples > MAPPED_BYTES // 2 for agent in plan.agents)
    return 256 + mapped + len(plan.agents) * (not plan.policy.lock_step)


def check_gpus(plan: Plan) -> None:
    """Refuse a run whose GPUs are missing, too few or too small."""
    device, transport = plan.settings.device, TRANSPORTS[plan.settings.transport]
    gpus(plan.settings.eval_device)
    if not gpus(device):
        return
    import torch

    homes = homes_of(plan) or [[n] for n in plan.present]
    refuse_shared_gpus(plan.settings.transport, device, len(homes))
    load: Counter[str] = Counter()
    for slot, home in enumerate(homes):
        agents = [plan.agents[n] for n in home]
        passes = [_activations(plan, agent) for agent in agents]  # a worker's agents take turns
        own = sum(_working_memory(plan, agent, on_host=False) for agent in agents) - sum(passes) + max(passes)
        own += _parcels(plan, home) * transport.gpu_per_rank
        load[pick_device(device, slot)] += int(own + CUDA_CONTEXT * (not transport.in_process))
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


def _crews(plan: Plan) -> int:
    """How many processes run several agents in turn."""
    return 1 if TRANSPORTS[plan.settings.transport].in_process else len(homes_of(plan))


def _working_memory(plan: Plan, agent: AgentPlan, on_host: bool) -> float:
    """The inbox, as much again in transit, and a handful of vectors of the agent's own."""
    computes_here = not on_host or plan.settings.device == "cpu"
    return (
        message_bytes(plan) * ((1 + on_host) * _heard(plan, agent) + 6 + _copies(plan, agent) * on_host)
        + (_held(plan) + _activations(plan, agent)) * computes_here
    )


def _parcels(plan: Plan, home: list[int]) -> int:
    """The bytes that a worker gets from the others in a round, and as many again for what it sends."""
    heard = {m for n in home for m in (*plan.agents[n].weights, *plan.agents[n].tapped)}
    return 2 * message_bytes(plan) * len(heard - set(home))


def _moments(plan: Plan) -> int:
    """The vectors that the optimizer keeps. A user's is taken to be like Adam."""
    return 2 if plan.uses_torch_optim else bool(plan.settings.momentum)


def _held(plan: Plan) -> int:
    """The bytes of an agent's frozen weights and of its optimizer's state."""
    return 4 * (size_of(plan).fixed + _moments(plan) * size_of(plan).entries)


def _heard(plan: Plan, agent: AgentPlan) -> int:
    """An attacker also stacks what it hears, and forges a message per victim."""
    heard = plan.mixing.sampling.degree(len(agent.weights)) if plan.mixing.sampling else len(agent.weights)
    return (heard + len(agent.tapped)) * (1 if agent.role == "honest" else 2)


def _copies(plan: Plan, agent: AgentPlan) -> int:
    """Under compression: one for each agent that it ever hears, and its own with the steps that led there.

    Outside lock-step: the messages that it holds of each neighbour, beyond the one that it uses.
    """
    if plan.compression is None:
        return 0 if plan.policy.lock_step else plan.policy.window() * len(agent.weights)
    heard = len(agent.weights)
    if plan.rewiring:
        heard = min(len(plan.agents) - 1, heard * len(plan.rewiring.graphs))
    return heard + 3 if agent.role == "honest" else 3 * heard


def _activations(plan: Plan, agent: AgentPlan) -> float:
    batch = agent.samples if plan.settings.batch_size == "full" else plan.settings.batch_size
    return float(4 * size_of(plan).activations * batch * (agent.role == "honest"))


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
