"""The reference job, as the baselines see it: the same graph, weights and shards that `launch` draws."""

from __future__ import annotations

from dataclasses import dataclass

from byzmesh import Experiment
from byzmesh.data.dataset import Samples
from launcher.planning.draft import draw_plan

BATCH, L2, WARM_UP = 32, 0.01, 20
"""WARM_UP is the recorder's. Importing that would load torch into the floor."""


@dataclass(frozen=True)
class Job:
    weights: list[dict[int, float]]
    shards: list[Samples]
    test: Samples


def reference_job() -> Job:
    draft = draw_plan(Experiment(dataset="mnist"), lambda name, done, total: None)
    train, test = (Samples(s.x.reshape(len(s), -1), s.y) for s in (draft.dataset.train, draft.dataset.test))
    return Job([agent.weights for agent in draft.plan.agents], [train[shard] for shard in draft.shards], test)


def step_size(k: int) -> float:
    return 1 / (1 + 0.01 * k)
