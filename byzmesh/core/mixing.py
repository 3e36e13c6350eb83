"""Mixing weights, and how fast they mix."""

from __future__ import annotations

from collections.abc import Sequence

import networkx as nx
import numpy as np
from numpy.typing import NDArray

Weights = dict[int, dict[int, float]]


def metropolis(graph: nx.Graph) -> Weights:
    """Each agent's weight on each neighbour, 1/(1 + max(d_n, d_m)). The rest of a row is its own."""
    degree = dict(graph.degree)
    return {n: {m: 1 / (1 + max(degree[n], degree[m])) for m in sorted(graph[n])} for n in sorted(graph)}


def spectral_gap(weights: Weights, agents: Sequence[int]) -> float:
    """λ = 1 − ‖(I − 11ᵀ/N)W‖₂² for the block of `agents`, each row's lost weight on its diagonal."""
    block = block_of(weights, agents)
    block += np.diag(1 - block.sum(axis=1)) - 1 / len(block)
    return max(0.0, float(1 - abs(np.linalg.eigvalsh(block)).max() ** 2))  # it is symmetric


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


def gap_of(matrix: NDArray[np.float64]) -> float:
    return float(1 - np.linalg.norm(matrix - matrix.mean(axis=0), ord=2) ** 2)
