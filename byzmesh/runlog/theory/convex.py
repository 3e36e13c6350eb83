"""Softmax regression's objective in float64: its gradients, its smoothness and its minimizer."""

from collections.abc import Sequence

import numpy as np

from byzmesh.data.dataset import Floats, Indices, Samples, Task
from byzmesh.learning.tasks.classification import log_probabilities


class Objective:
    """The mean over shards of the mean loss on each, plus l2/2·‖x‖²."""

    def __init__(self, shards: Sequence[tuple[Floats, Indices]], classes: int, l2: float) -> None:
        self._shards, self._classes, self._l2 = list(shards), classes, l2

    @classmethod
    def on(cls, shards: Sequence[Samples], task: Task, l2: float) -> "Objective":
        """The objective on stored shards, with their features scaled as the model sees them."""
        arrays = [(task.features(shard.x).reshape(len(shard), -1).astype(np.float64), shard.y) for shard in shards]
        return cls(arrays, task.classes, l2)

    def each(self) -> list["Objective"]:
        """One objective per shard, as an agent alone would have it."""
        return [Objective([shard], self._classes, self._l2) for shard in self._shards]

    def __call__(self, model: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        losses, gradients, _ = zip(*(self._on_shard(model, *shard) for shard in self._shards), strict=True)
        return float(np.mean(losses) + self._l2 / 2 * model @ model), np.mean(gradients, axis=0) + self._l2 * model

    def moments(self, model: Floats) -> list[tuple[Floats, float]]:
        """Per shard, without the l2 term: the mean gradient, and the samples' mean squared gradient norm."""
        results = [(self._on_shard(model, x, y), _squared_norms(x)) for x, y in self._shards]
        return [(gradient, float(np.mean((errors**2).sum(axis=1) * norms))) for (_, gradient, errors), norms in results]

    def smoothness(self) -> float:
        """L = l2 + max‖a‖²/2, counting the bias's 1 in a."""
        return self._l2 + max(float(_squared_norms(x).max()) for x, _ in self._shards) / 2

    def minimizer(self) -> Floats:
        """The x* that L-BFGS finds from zero."""
        from scipy.optimize import minimize

        start = np.zeros((self._shards[0][0].shape[1] + 1) * self._classes)
        options = {"maxiter": 5000, "ftol": 0, "gtol": 1e-7}
        best: Floats = minimize(self, start, jac=True, method="L-BFGS-B", options=options).x
        return best

    def _on_shard(self, model: Floats, x: Floats, y: Indices) -> tuple[float, Floats, Floats]:
        logits = x @ model[: -self._classes].reshape(self._classes, -1).T + model[-self._classes :]
        logs = log_probabilities(logits)
        errors, rows = np.exp(logs), np.arange(len(y))
        errors[rows, y] -= 1
        gradient = np.concatenate([(errors.T @ x).ravel(), errors.sum(axis=0)]) / len(y)
        return float(-logs[rows, y].mean()), gradient, errors


def _squared_norms(x: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", x, x) + 1
    return norms
