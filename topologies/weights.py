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
    block = np.array([[weights[n].get(m, 0.0) for m in agents] for n in agents])
    return gap_of(block + np.diag(1 - block.sum(axis=1)))


def gap_of(matrix: NDArray[np.float64]) -> float:
    return float(1 - np.linalg.norm(matrix - matrix.mean(axis=0), ord=2) ** 2)
