"""Every setting, declared once. The flags, the YAML keys and the sections of the help all follow from these groups."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from byzmesh.core.errors import BadInput

Count = Annotated[int, Field(ge=1, le=10**9)]
Natural = Annotated[int, Field(ge=0, le=10**9)]
Positive = Annotated[float, Field(gt=0)]
Seconds = Annotated[float, Field(ge=0.01, le=10**6)]
Time = Annotated[float, Field(ge=0.001, le=10**8)]
Scheme = Literal["metropolis", "uniform", "lazy"]
AnyGroup = TypeVar("AnyGroup", bound="Group")
BATCH_SIZE = 32
TaskName = Literal["classification", "multilabel", "regression", "language"]


_DEVICE = re.compile(r"cpu|cuda(:[0-9]{1,3}(,[0-9]{1,3})*)?")


def _device(text: str) -> str:
    if not _DEVICE.fullmatch(text):
        raise BadInput(f"{text[:60]!r} is not a device. Use cpu, cuda, or a list of GPUs such as cuda:0,2.")
    return text


Device = Annotated[str, AfterValidator(_device)]


def setting(default: Any, meaning: str, derived: str = "", alias: str | None = None) -> Any:
    """`derived` says how a default of None is worked out from the other settings."""
    return Field(default, description=meaning, alias=alias, json_schema_extra={"derived": derived})


class Group(BaseModel):
    """Settings that belong together. A group's docstring is its heading in the help."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, populate_by_name=True, defer_build=True)

    @classmethod
    def of(cls: type[AnyGroup], settings: "Group") -> AnyGroup:
        """This group alone, out of settings that include it."""
        return cls.model_construct(**{name: getattr(settings, name) for name in cls.model_fields})


class GraphSettings(Group):
    """Agents and their graph."""

    agents: Annotated[int, Field(ge=1, le=10_000)] | None = setting(
        None, "All agents, honest and Byzantine.", "10, or as many as the graph file or the data's sites need"
    )
    topology: str = setting("er", "A graph family, or the path of a graph file.")
    p: Annotated[float, Field(gt=0, le=1)] = setting(0.7, "The edge probability of er and directed-er.")
    directed: bool = setting(False, "Read the graph file's `a b` as a one-way edge: b hears a.")
    peers: Count | None = setting(None, "In each round, hear only this many neighbours, drawn afresh.", "all")
    weights: Scheme | Path | None = setting(
        None,
        "The mixing weights: metropolis, uniform, lazy, or a file with their matrix.",
        "metropolis; uniform on a directed graph and with --peers",
    )
    rewire: Count | None = setting(None, "Redraw the graph every this many rounds.", "never")
    churn: tuple[str, ...] = setting(
        (),
        "Agents leave and join: by a schedule (3:leave=100,join=200; repeat it), or at random (leave=0.01,away=20).",
    )


class ThreatSettings(Group):
    """Attack and defence."""

    byz: Natural | None = setting(None, "How many agents are Byzantine.", "0, or as many as --byz-ids names")
    byz_ids: tuple[Natural, ...] | None = setting(None, "Which agents are Byzantine, such as 7,9.", "drawn")
    placement: Literal["minority", "random", "hubs", "bridges"] = setting(
        "minority",
        "Where --byz puts the attackers: as a minority of every agent's neighbours (minority), anywhere (random), "
        "at the highest degrees (hubs), or on the most shortest paths (bridges).",
    )
    attack: tuple[str, ...] = setting(
        ("sign-flip",), "The attack. Repeat it to assign several to the Byzantine agents in turn, in id order."
    )
    knowledge: Literal["omniscient", "local"] = setting(
        "omniscient", "Whether attackers see all the honest models that they need, or only their own neighbours'."
    )
    rule: str | None = setting(None, "The aggregation rule.", "ios; mean without Byzantine agents")
    tolerance: Natural | Literal["exact", "max"] | None = setting(
        None,
        "How many Byzantine neighbours each agent assumes (b): a number, exact for its true number, or max for the "
        "largest true number of any agent.",
        "max, but lower for an agent with too few neighbours for that",
    )


class DataSettings(Group):
    """Data."""

    dataset: str | None = setting(None, "A name, or the path of a data file.", "mnist; digits if that cannot be had")
    data_dir: Path | None = setting(None, "Where data sets are kept.", "BYZMESH_DATA, or the user cache")
    split: Literal["official", "reshuffled"] = setting(
        "official", "reshuffled pools train and test, and splits them again by the seed."
    )
    partition: str | None = setting(
        None,
        "How the data is split among agents.",
        "site for data with sites; dirichlet-equal for a script; otherwise dirichlet",
    )
    beta: Positive = setting(1.0, "The Dirichlet parameter: the smaller, the more heterogeneous.")
    samples: Count | None = setting(None, "Samples per agent (their mean, where sizes vary).", "all the data")
    validation: Annotated[float, Field(ge=0)] = setting(
        0.0, "Hold training data out for validation: a fraction below 1, or a number of samples."
    )
    holders: Literal["all", "honest", "iid-attackers"] = setting(
        "all", "Which agents get a shard. iid-attackers is like honest, but gives each attacker a random sample."
    )


class TrainingSettings(Group):
    """Training."""

    script: str | None = setting(
        None, 'Your own training script with its arguments, such as "train.py --epochs 3".', "the built-in loop"
    )
    algorithm: str = setting("dsgd", "What agents compute and send in a round.")
    compress: str = setting("none", "How messages are compressed.")
    local: tuple[str, ...] = setting(
        (), "Never send the tensors whose keys match this pattern, such as 'head.*'. Repeat it for more."
    )
    privacy: str = setting(
        "none", "Differential privacy for each honest agent's samples: epsilon=3, or noise=1.1,clip=1,delta=1e-5."
    )
    task: TaskName | None = setting(
        None,
        "What is learned: classification, multilabel, regression or language.",
        "from the targets, if they are unambiguous",
    )
    model: str = setting("softmax", "The model. For language the default is transformer.")
    loss: str | None = setting(None, "A loss of your own, as FILE.py:function.", "the task's")
    metric: tuple[str, ...] = setting((), "A further metric, by its name or as FILE.py:function. Repeat it for more.")
    optimizer: str | None = setting(None, "The optimizer of the local step.", "sgd; adamw for language")
    init: Annotated[float, Field(ge=0, le=1e30)] | Path | None = setting(
        None,
        "The starting point: the scale of a random draw, or a model file.",
        "a draw that suits the model and the data",
    )
    rounds: Count = setting(2000, "How many rounds to train. Under --duration there is no limit unless you give one.")
    schedule: str = setting("inverse:decay=0.01", "How the step size changes.")
    seed: Annotated[int, Field(ge=0, lt=2**63)] = setting(0, "Fixes every random draw.")


class StepSettings(Group):
    """The local step."""

    batch_size: Annotated[int, Field(ge=1, le=10**5)] | Literal["full"] | None = setting(
        None, "Samples per step; full takes the whole shard.", "32, or the batch_size of your DataLoader"
    )
    lr: Positive | None = setting(
        None,
        "The first step size.",
        "by the model, the optimizer, the data's scale and any noise; 1 for softmax on MNIST",
    )
    l2: Annotated[float, Field(ge=0)] | None = setting(
        None, "Weight decay.", "0.01; 5e-4 for built-in networks; 0 for your own model or with adam; 0.01 with adamw"
    )
    momentum: Annotated[float, Field(ge=0, lt=1)] = setting(0.0, "m in v ← m·v + (1 − m)·gradient. v stays local.")
    clip_norm: Positive | None = setting(None, "Clip each gradient of the loss to this norm.", "never")
    local_steps: Count = setting(1, "Steps per round, each on a new batch.")
    amp: bool = setting(False, "Compute the local step in bfloat16, by autocast. Models and messages stay float32.")
    augment: bool = setting(False, "Crop and flip the training images at random.")


class TimeSettings(Group):
    """Time."""

    sync: str = setting("full", "Whom an agent waits for: full, quorum:missing=M, stale:rounds=S or async.")
    compute: tuple[str, ...] = setting(
        (), "The least time of a local step: for all (time=5ms,jitter=1ms) or, repeated, for one (3:time=50ms)."
    )
    duration: Time | None = setting(None, "End the run by the clock, such as after 60s, 5min or 2h.", "by --rounds")
    eval_interval: Time | None = setting(None, "Under --duration, the time between evaluations.", "a twentieth of it")


class RecordSettings(Group):
    """Evaluation and checkpoints."""

    eval_every: Count | None = setting(
        None, "Rounds between evaluations. Round 0 and the last are always evaluated.", "a twentieth of the rounds"
    )
    eval_samples: Count | None = setting(
        None, "Evaluate on this many samples of the test set and of each shard.", "all"
    )
    eval_device: Device | None = setting(None, "Where the models are evaluated.", "as --device")
    diagnostics: bool = setting(False, "Also measure the theory's quantities. The trained model does not change.")
    tensorboard: bool = setting(False, "Mirror the metrics to the run's tensorboard folder.")
    wandb: bool = setting(False, "Mirror the metrics to Weights & Biases, as its WANDB_ variables say.")
    checkpoint_every: Natural = setting(100, "Rounds between checkpoints; 0 writes none.")
    keep_snapshots: Count | Literal["all"] | None = setting(
        None, "How many evaluated rounds keep their model snapshots.", "all; 1 for models above 1 MB"
    )


class MachineSettings(Group):
    """Machines and links."""

    transport: Literal["zmq", "gloo", "nccl", "inproc"] = setting(
        "zmq", "A process per agent, over ZeroMQ or torch.distributed; or all in one process."
    )
    workers: Count | None = setting(
        None, "On gloo and nccl, spread the agents over this many processes.", "one per agent; on nccl one per GPU"
    )
    link: tuple[str, ...] = setting(
        (), "Shape all links (delay=20ms,jitter=5ms,loss=0.05,rate=10mbit) or, repeated, one (0-1:delay=1s)."
    )
    listen: str = setting("127.0.0.1", "The address on which agents listen.")
    encrypt: bool | None = setting(None, "Encrypt links with CURVE.", "on, unless agents listen on loopback")
    round_timeout: Seconds | None = setting(None, "Seconds to wait for a neighbour's message.", "adapts to the run")
    start_timeout: Seconds = setting(120.0, "Seconds to wait for neighbours to start. A script gets an hour.")


class HardwareSettings(Group):
    """Devices and threads."""

    device: Device = setting("cpu", "cpu; cuda to spread agents over all GPUs; or cuda:0,2 over some.")
    deterministic: bool = setting(False, "Use only CUDA kernels that repeat bit for bit.")
    threads: Annotated[int, Field(ge=1, le=1024)] = setting(1, "Threads per agent. Their number affects rounding.")


class Invocation(Group):
    """This call."""

    out: Path | None = setting(None, "The run folder. A run is never overwritten.", "a new folder under runs/")
    no_report: bool = setting(False, "Leave out report.html. `launch report` can make it later.")
    quiet: bool = setting(False, "Show only warnings and one closing line.")
    follow: bool = setting(False, "Show what agent 0's copy of the script prints, as it comes.")
    as_json: bool = setting(False, "Print summary.json alone on stdout.", alias="json")
    dry_run: bool = setting(False, "Check everything and show the set-up, but start and write nothing.")


class RunSettings(
    HardwareSettings,
    MachineSettings,
    RecordSettings,
    TimeSettings,
    StepSettings,
    TrainingSettings,
    DataSettings,
    ThreatSettings,
    GraphSettings,
):
    """All that is saved with a run. pydantic lists the fields of the last base first."""


class SettledStep(StepSettings):
    """The settings of the local step, with nothing left to derive."""

    batch_size: int | Literal["full"] = BATCH_SIZE
    lr: float
    l2: float


class Settings(SettledStep, RunSettings):
    """As a plan holds them, with nothing left to derive. What an older plan lacks takes its default."""

    agents: int
    weights: Scheme | Path = "metropolis"
    byz: int
    byz_ids: tuple[int, ...]
    rule: str
    tolerance: int | Literal["exact", "max"]
    dataset: str
    partition: str = "dirichlet"
    task: TaskName = "classification"
    optimizer: str = "sgd"
    eval_every: int
    eval_device: str
    keep_snapshots: int | Literal["all"]
    encrypt: bool


GROUPS: tuple[type[Group], ...] = (*reversed(RunSettings.__bases__), Invocation)
