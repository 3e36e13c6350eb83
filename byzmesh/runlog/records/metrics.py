"""The metrics of one evaluated round, as they are cached in the run folder."""

import math
from dataclasses import dataclass
from typing import Any

from byzmesh.core import BadInput
from byzmesh.core.files import read_record
from byzmesh.runlog.records.folder import RunFolder

METRICS = {
    "train_loss": "mean over honest agents of the loss on that agent's shard",
    "test_loss": "loss on the whole test set",
    "train_accuracy": "mean over honest agents of the accuracy on that agent's shard",
    "test_accuracy": "accuracy on the whole test set",
    "gap": "test loss minus train loss",
    "generalization_error": "test loss under the honest agents' class mix, minus train loss",
    "label_shift": "the part of the gap that comes from classes held too little",
    "consensus_error": "mean squared distance of the honest models from their average",
    "local_test_accuracy": "mean test accuracy of the honest agents' own models",
}
VALIDATION = {
    "validation_loss": "loss on the held-out training data",
    "validation_accuracy": "accuracy on the held-out training data",
}
PER_ROUND_THEORY = ("sigma2", "delta2", "rho", "optimization_error")
OWN_METRICS = ("train_loss", "test_loss", "train_accuracy", "test_accuracy", "gap", "generalization_error")
Values = dict[str, float | None]
Facts = dict[str, Any]
"""summary.json, or a part of it."""


@dataclass(frozen=True)
class Measurements:
    """What `--diagnostics` adds to a round: overall, and by honest agent."""

    overall: Values
    own: dict[int, Values]


@dataclass(frozen=True)
class Evaluation:
    """One round's metrics: those of the average honest model, and in `own` those of each honest agent's."""

    round: int
    covers: dict[int, int]
    """The honest agents whose snapshots went in, and each one's checksum."""
    average: Values
    """The metrics of the average model. None stands for what is not finite."""
    own: dict[int, Values]
    model_sha256: str
    theory: Measurements | None = None


def cached(folder: RunFolder, k: int) -> Evaluation | None:
    """The stored evaluation of round k, or None if there is no sound one."""
    try:
        return read_record(folder.gathered.at(k), Evaluation)
    except BadInput:  # missing or torn: it is derived, so it can be made again
        return None


def show(name: str, value: float | None) -> str:
    """A metric as users read it: an accuracy in percent, and n/a for a missing value."""
    if value is None:
        return "n/a"
    if name.endswith("accuracy"):
        return f"{value:.2%}"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.2e}"


def finite(metrics: dict[str, float]) -> Values:
    """The metrics with None in place of NaN and infinity, which JSON cannot hold."""
    return {name: float(value) if math.isfinite(value) else None for name, value in metrics.items()}
