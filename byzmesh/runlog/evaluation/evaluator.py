"""Losses and accuracies of the honest models and of their average. docs/results.md defines them."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzmesh.core import as_array, as_tensor
from byzmesh.core.files import Arrays
from byzmesh.data.dataset import Floats, Samples
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.modules.linear import Softmax
from byzmesh.learning.tasks import classification
from byzmesh.runlog.records import Evaluation, Plan, finite
from byzmesh.runlog.records.samples import RunSamples
from byzmesh.runlog.theory.measure import Instruments
from byzmesh.runlog.theory.mixing import class_mixes

BATCH = 250
"""Fixed, because a batch's size changes the bits of its sums."""


@dataclass(frozen=True)
class Score:
    """One model on one set of samples."""

    loss: float
    accuracy: float
    class_loss: Floats

    def under(self, mix: Floats) -> float:
        """The loss if the classes came in another mix. NaN if it needs a class that is not here."""
        return float(mix[mix > 0] @ self.class_loss[mix > 0])


class Evaluator:
    """Scores the honest models of one run, and their average, on its training shards and its test set."""

    def __init__(self, plan: Plan, samples: RunSamples, device: str, instruments: Instruments | None) -> None:
        self._task, self._samples, self._instruments = plan.data.task, samples, instruments
        self._mixes = class_mixes(plan)
        self._flat = FlatModel(plan.model, plan.data.task, plan.seed, device)
        self._flat.module.eval()
        self._batch = torch.empty(BATCH, *self._task.shape)

    @torch.no_grad()
    @np.errstate(all="ignore")
    def evaluate(self, k: int, covers: dict[int, int], snapshots: dict[int, Arrays]) -> Evaluation:
        """The metrics of round k, from the honest agents' snapshots. `covers` has each snapshot's checksum."""
        models = {n: torch.from_numpy(snapshot["model"]) for n, snapshot in snapshots.items()}
        centre = average(list(models.values()))
        mix = np.mean([self._mixes[n] for n in models], axis=0)
        test, *own_tests = self._scores([centre, *models.values()], self._samples.test)
        pairs = [self._scores([centre, model], self._samples.shards[n]) for n, model in models.items()]
        metrics = _metrics([pair[0] for pair in pairs], test, mix)
        metrics["consensus_error"] = _mean([self._squared_distance(model, centre) for model in models.values()])
        metrics["local_test_accuracy"] = _mean([score.accuracy for score in own_tests])
        own = {n: finite(_metrics([p[1]], t, mix)) for n, p, t in zip(models, pairs, own_tests, strict=True)}
        if len(self._samples.validation):
            held, *own_held = self._scores([centre, *models.values()], self._samples.validation)
            for prefix, scores in (("", [held]), ("local_", own_held)):
                metrics[f"{prefix}validation_loss"] = _mean([score.loss for score in scores])
                metrics[f"{prefix}validation_accuracy"] = _mean([score.accuracy for score in scores])
        theory = self._instruments.measure(k, centre, snapshots, test.class_loss) if self._instruments else None
        return Evaluation(k, covers, finite(metrics), own, model_sha256(list(models.values())), theory)

    def _squared_distance(self, a: Tensor, b: Tensor) -> float:
        return float((a - b)[: self._flat.parameters].double().square_().sum())

    def _scores(self, models: Sequence[Tensor], samples: Samples) -> list[Score]:
        classes, labels = self._task.classes, torch.tensor(samples.y)
        sums = torch.zeros(classes, len(models), dtype=torch.float64)
        right = torch.zeros(len(models))
        for y, logits in zip(labels.split(BATCH), self._logits(models, samples), strict=True):
            targets = y[:, None].expand(-1, len(models))
            losses = classification.loss(logits.flatten(0, 1), targets.flatten(), per_sample=True)
            sums.index_add_(0, y, losses.view(len(y), -1).double())
            right += classification.correct(logits, targets).sum(dim=0)
        losses, counts = sums.sum(dim=0) / len(samples), np.bincount(samples.y, minlength=classes)
        return [
            Score(loss, hits / len(samples) if math.isfinite(loss) else math.nan, by_class / counts)
            for loss, hits, by_class in zip(losses.tolist(), right.tolist(), sums.T.numpy(), strict=True)
        ]

    def _logits(self, models: Sequence[Tensor], samples: Samples) -> Iterator[Tensor]:
        """Samples × models × classes, a batch at a time."""
        module, device = self._flat.module, self._flat.vector.device
        on_device = [model.to(device) for model in models]
        wide = module.stacked(torch.stack(on_device)) if isinstance(module, Softmax) else None
        for start in range(0, len(samples), BATCH):
            stored = samples.x[start : start + BATCH]
            x = self._batch[: len(stored)]
            self._task.features(stored, x.numpy())
            x = x.to(device)
            if wide:
                logits = as_array(x).reshape(len(x), -1) @ as_array(wide[0]).T + as_array(wide[1])
                yield as_tensor(logits).view(len(x), len(models), -1).cpu()
            else:
                yield torch.stack([self._forward(model, x) for model in on_device], dim=1).cpu()

    def _forward(self, model: Tensor, x: Tensor) -> Tensor:
        self._flat.vector.copy_(model)
        logits: Tensor = self._flat.module(x)
        return logits


def average(models: Sequence[Tensor]) -> Tensor:
    """The mean of flat models, summed in float64 and returned in float32."""
    total = torch.zeros_like(models[0], dtype=torch.float64)
    for model in models:
        total += model
    return total.div_(len(models)).float()


def model_sha256(models: Sequence[Tensor]) -> str:
    """One hash over the bytes of all these models, in order."""
    digest = hashlib.sha256()
    for model in models:
        digest.update(model.numpy().data)
    return digest.hexdigest()


def _metrics(shards: Sequence[Score], test: Score, mix: Floats) -> dict[str, float]:
    train_loss = _mean([score.loss for score in shards])
    return {
        "train_loss": train_loss,
        "test_loss": test.loss,
        "train_accuracy": _mean([score.accuracy for score in shards]),
        "test_accuracy": test.accuracy,
        "gap": test.loss - train_loss,
        "generalization_error": test.under(mix) - train_loss,
        "label_shift": test.loss - test.under(mix),
    }


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)
