"""Mixing weights, and how fast they mix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Weights = dict[int, dict[int, float]]


def metropolis(graph: Any) -> Weights:
    """Each agent's weight on each neighbour, 1/(1 + max(d_n, d_m)). The rest of a row is its own."""
    degree = dict(graph.degree)
    return {n: {m: 1 / (1 + max(degree[n], degree[m])) for m in sorted(graph[n])} for n in sorted(graph)}


def spectral_gap(matrix: NDArray[np.float64]) -> float:
    """λ = 1 − ‖(I − 11ᵀ/N)W‖₂². The norm is taken from eigenvalues, which costs a fraction of singular values."""
    centred = matrix - matrix.mean(axis=0)
    return float(1 - np.linalg.eigvalsh(centred.T @ centred)[-1])


def mixing_matrix(weights: Weights, agents: Sequence[int]) -> NDArray[np.float64]:
    """The block of `agents`, with the rest of each row's weight on its diagonal."""
    block = block_of(weights, agents)
    np.fill_diagonal(block, 1 - block.sum(axis=1))
    return block


def block_of(weights: Weights, agents: Sequence[int]) -> NDArray[np.float64]:
    """The weights among `agents`, with an empty diagonal."""
    block, places = np.zeros((len(agents),) * 2), {n: place for place, n in enumerate(agents)}
    for n, place in places.items():
        for m in places.keys() & weights[n].keys():
            block[place, places[m]] = weights[n][m]
    return block


def fiedler(weights: Weights, agents: Sequence[int]) -> dict[int, float]:
    """The unit eigenvector of the second smallest eigenvalue of the plain Laplacian among `agents`.

    Where that eigenvalue repeats, libraries differ in their choice. So take the one nearest to a fixed vector.
    """
    if len(agents) < 2:
        return dict.fromkeys(agents, 0.0)
    joined = block_of(weights, agents) > 0
    values, vectors = np.linalg.eigh(np.diag(joined.sum(axis=1)) - joined)
    space = vectors[:, 1:][:, values[1:] <= values[1] * (1 + 1e-8)]
    nearest = space @ (space.T @ np.sin(np.arange(1, len(agents) + 1) ** 2))
    return dict(zip(agents, (nearest / np.linalg.norm(nearest)).round(7).tolist(), strict=True))
