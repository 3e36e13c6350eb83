"""What a reader measures at each evaluated round under `--diagnostics`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from byzmesh.core.files import Arrays, read_arrays, write_arrays
from byzmesh.data.dataset import Floats, Samples
from byzmesh.learning.criteria import loss_of
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.passing import batch_of, on_device
from byzmesh.runlog.records import Plan, RunFolder
from byzmesh.runlog.records.metrics import Measurements, finite
from byzmesh.runlog.records.samples import RunSamples
from byzmesh.runlog.theory.convex import Objective
from byzmesh.runlog.theory.theorems import of_the_components
from byzmesh.runlog.theory.virtual_weights import contraction, group_mixes, virtual_matrix


class Instruments:
    """Measures the theorems' quantities for one run. Those that need convexity are for softmax regression alone."""

    def __init__(self, folder: RunFolder, plan: Plan, samples: RunSamples, flat: FlatModel) -> None:
        """`flat` holds the starting model."""
        self._folder, self._plan, self._shards, self._flat = folder, plan, samples.shards, flat
        self._start, self._loss = (
            flat.vector.cpu().numpy().copy(),
            loss_of(plan.data.task, plan.wiring, flat.own_loss, False),
        )
        self._objectives: dict[tuple[int, ...], tuple[Objective, Arrays]] = {}
        self._of_the_components = cache(partial(of_the_components, plan))

    def measure(
        self, k: int, centre: Mapping[str, Tensor], snapshots: Mapping[int, Arrays], group_loss: Floats
    ) -> Measurements:
        """The quantities at round k. `centre` is the average model, and `group_loss` its test loss by class or site."""
        agents, size = tuple(snapshots), self._flat.parameters
        overall = dict.fromkeys(("rho", "optimization_error", "initial_distance", "smoothness"), math.nan)
        distances = dict.fromkeys(agents, math.nan)
        if self._plan.is_softmax_regression and not self._plan.data.lazy:
            (objective, best), model = self._objective(agents), centre["model"].double().numpy()
            moments: Iterable[tuple[Floats, float]] = objective.moments(model)
            overall["smoothness"] = objective.smoothness()
            if best:
                overall["optimization_error"] = objective(model)[0] - objective(best["all"])[0]
                overall["initial_distance"] = _squared(self._start - best["all"])
                distances = {n: _squared(self._start - best[str(n)]) for n in agents}
        else:
            moments = self._autograd_moments(centre, [self._shards[n] for n in agents])
        overall["sigma2"], overall["delta2"] = noise_and_heterogeneity(moments)
        if all("before" in snapshot for snapshot in snapshots.values()):
            before = [snapshot["before"][:size] for snapshot in snapshots.values()]
            after = [snapshot.get("after", snapshot["model"])[:size] for snapshot in snapshots.values()]
            overall["rho"] = contraction(virtual_matrix(self._plan, agents, k - 1), before, after)
        mixes = group_mixes(self._plan)
        average = np.mean([mixes[n] for n in agents], axis=0)
        shifts = {n: abs(float((mixes[n] - average)[average > 0] @ group_loss[average > 0])) for n in agents}
        own = {n: finite({"initial_distance": distances[n], "discrepancy": shifts[n]}) for n in agents}
        return Measurements(finite(overall | self._of_the_components(agents)), own)

    def _objective(self, agents: tuple[int, ...]) -> tuple[Objective, Arrays]:
        """With its minimizers, overall and per agent. Without l2 there need not be any."""
        if agents not in self._objectives:
            l2 = self._plan.settings.l2
            objective = Objective.on([self._shards[n] for n in agents], self._plan.data.task, l2)
            path = self._folder.gathered.path / "minimizers.safetensors"
            best, made_for = read_arrays(path) or ({}, None)
            if l2 and made_for != list(agents):
                best = {str(n): own.minimizer() for n, own in zip(agents, objective.each(), strict=True)}
                write_arrays(path, best := best | {"all": objective.minimizer()}, agents)
            self._objectives = {agents: (objective, best)}
        return self._objectives[agents]

    @torch.enable_grad()
    def _autograd_moments(
        self, centre: Mapping[str, Tensor], shards: Sequence[Samples]
    ) -> Iterator[tuple[Floats, float]]:
        """Each agent's mean gradient and mean squared gradient norm, by one backward pass per sample."""
        for shard in shards:
            total, squares = self._flat.vector.new_zeros(self._flat.parameters, dtype=torch.float64), 0.0
            for row in range(len(shard)):
                gradient = self._gradient(centre, shard, row)
                total += gradient
                squares += float(gradient.double().square().sum())
            yield total.cpu().numpy() / len(shard), squares / len(shard)

    def _gradient(self, centre: Mapping[str, Tensor], shard: Samples, row: int) -> Tensor:
        """A user's model gets the sample twice over, since it may not take a batch of one."""
        flat, task, device = self._flat, self._plan.data.task, self._flat.vector.device
        if task.collated:
            x, y = batch_of(shard[np.array([row, row])], task, row)
        else:
            x, y = batch_of(shard[row : row + 1].loaded(row)[np.zeros(1 + flat.is_plugin, np.int64)], task)
        with flat.evaluating(centre), flat.blamed(), _without_cudnn() if flat.cudnn_rnns else nullcontext():
            loss = self._loss(flat.output(on_device(x, device)), y.to(device)).mean()
            if not loss.requires_grad or flat.has_folded_weights():  # the gradient would miss what eval() has folded
                return flat.vector.new_full((flat.parameters,), math.nan)
            parts = torch.autograd.grad(loss, flat.trained, materialize_grads=True)
        # In torch 2.6, the zeros of an unused parameter require a gradient themselves.
        return torch.cat([part.detach().to_dense().flatten() for part in parts])


def noise_and_heterogeneity(moments: Iterable[tuple[Floats, float]]) -> tuple[float, float]:
    """σ² and δ², from each agent's mean gradient and mean squared gradient norm. The l2 term cancels in both."""
    variances, norms, total = [], [], np.zeros(1)
    for gradient, second in moments:
        variances.append(second - _squared(gradient))
        norms.append(_squared(gradient))
        total = total + gradient
    spread = np.mean(norms) - _squared(total / len(norms))
    return float(np.maximum(np.max(variances), 0)), float(np.maximum(spread, 0))


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Its recurrent layers have no backward pass in evaluation mode. `cudnn.flags` would reset the other flags."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


def _squared(vector: Floats | NDArray[np.float32]) -> float:
    return float(vector @ vector)
