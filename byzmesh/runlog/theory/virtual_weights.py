"""Definition 1: a rule's virtual mixing matrix, and how far the rule strays from it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from byzmesh.core.mixing import block_of, mixing_matrix
from byzmesh.data.dataset import Floats
from byzmesh.rules.context import virtual_of
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import Plan


def virtual_matrix(plan: Plan, agents: Sequence[int], k: int = 0) -> Floats:
    """Row-stochastic, over the honest `agents`, in round k's graph."""
    # Not at the top: agents are forked from a process that has imported this module, and need no networkx.
    from byzmesh.core.graphs import graph_of, without

    kind = virtual_of(RULES.of(plan.rule))
    gone = [agent.id for agent in plan.agents if agent.leaves_at is not None and agent.leaves_at <= k]
    gone += plan.away_in(max(0, k))
    given = plan.mixing.weights(without(graph_of(len(plan.agents), plan.edges_at(k), plan.directed), gone), max(0, k))
    weights, own = block_of(given, agents), np.diag([1 - sum(given[n].values()) for n in agents])
    matrix: Floats = {
        "uniform": (weights > 0) + np.eye(len(agents)),
        "renormalized": weights + own,
        "own": mixing_matrix(given, agents),
        "identity": np.eye(len(agents)),
    }[kind]
    matrix /= matrix.sum(axis=1, keepdims=True)
    return matrix


def chi_squared(matrix: Floats) -> float:
    """‖Wᵀ1 − 1‖²/N: how far the matrix is from doubly stochastic."""
    return float(np.mean((matrix.sum(axis=0) - 1) ** 2))


def contraction(matrix: Floats, before: Sequence[NDArray[np.float32]], after: Sequence[NDArray[np.float32]]) -> float:
    """ρ̂: the largest ‖output − x̂_n‖ / max_m ‖x_m − x̂_n‖, with 0/0 as 0."""
    ratios = []
    for row, output in zip(matrix, after, strict=True):
        near = np.flatnonzero(row).tolist()
        centre = sum(row[m] * before[m].astype(np.float64) for m in near)
        strayed = float(np.linalg.norm(output - centre))
        spread = max(float(np.linalg.norm(before[m] - centre)) for m in near)
        ratios.append(strayed / spread if spread else math.inf if strayed else 0.0)
    return float(np.max(ratios))


def jensen_shannon(p: Floats, q: Floats) -> float:
    """In nats."""
    middle = (p + q) / 2
    return float(sum(a[a > 0] @ np.log(a[a > 0] / middle[a > 0]) for a in (p, q)) / 2)


def class_mixes(plan: Plan) -> Mapping[int, Floats]:
    """By honest agent, the share of each class in its shard."""
    return {n: np.array(plan.agents[n].class_counts) / plan.agents[n].samples for n in plan.honest}


def group_mixes(plan: Plan) -> Mapping[int, Floats]:
    """By honest agent, the distribution that its shard stands for: its own site, or else its mix of classes."""
    sites = np.arange(len(plan.data.site_names))
    return {n: 1.0 * (sites == plan.agents[n].site) for n in plan.honest} if plan.by_site else class_mixes(plan)
