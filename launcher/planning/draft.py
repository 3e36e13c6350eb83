"""From an experiment to a plan. Everything is drawn and checked here, before anything starts or is written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from byzmesh.core.plugins.choosing import choose
from byzmesh.core.plugins.registry import MODELS, RULES, SCHEDULES
from byzmesh.data.dataset import Dataset, Indices, Progress
from byzmesh.runlog.records.plan import Plan
from launcher.config.experiment import INVOCATION, Experiment
from launcher.config.inputs import plugins_of, with_absolute_paths
from launcher.planning import cautions
from launcher.planning.addresses import is_loopback
from launcher.planning.data import deal, find_data, hold_out
from launcher.planning.graph import draw_graph
from launcher.planning.resources import model_size
from launcher.planning.start import starting_point

LARGE_MODEL = 250_000


@dataclass(frozen=True)
class Draft:
    """A plan, and what it takes to put it on disk."""

    given: Experiment
    """As the user gave it, but with absolute paths and the data set that is really used."""
    plan: Plan
    dataset: Dataset
    shards: list[Indices]
    held_out: Indices
    start: NDArray[np.float32] | None


def draw_plan(experiment: Experiment, progress: Progress | None, off_loopback: bool = False) -> Draft:
    """Without `progress` nothing is downloaded. `off_loopback`: agents will run elsewhere, whatever `--listen` is."""
    given = with_absolute_paths(experiment)
    drawn = draw_graph(given)
    neighbourhoods = drawn.neighbourhoods
    holders = neighbourhoods.honest if given.holders == "honest" else list(range(drawn.agents))
    data, dataset, data_warnings = find_data(given, len(holders), progress)
    given = given.model_copy(update={"dataset": str(data.choice)})
    shards = deal(given, dataset, held_out := hold_out(given, dataset), holders, drawn.agents)
    agents = [
        neighbourhoods.agent(n, dataset.train.class_counts(shard, data.task.classes)) for n, shard in enumerate(shards)
    ]
    model = choose(MODELS, given.model)
    size, off_loopback = model_size(model, data.task), off_loopback or not is_loopback(given.listen)
    derived = {
        "agents": drawn.agents,
        "byz": len(neighbourhoods.attacks),
        "byz_ids": tuple(neighbourhoods.attacks),
        "rule": default_rule(len(neighbourhoods.attacks)),
        "tolerance": max(agent.tolerance for agent in agents),
        "data_dir": data.folder and Path(data.folder),
        "l2": 0.01 if size.convex else 5e-4,
        "lr": 1.0 if size.convex else 0.015,
        "keep_snapshots": "all" if size.entries <= LARGE_MODEL else 1,
        "eval_device": given.device,
        "encrypt": off_loopback and given.transport == "zmq",
    }
    derived = {key: value for key, value in derived.items() if getattr(given, key) is None}
    settled = given.model_copy(update=derived)
    settings = settled.model_dump(mode="json", exclude=INVOCATION)
    plan = Plan(
        settings,
        data,
        model,
        choose(SCHEDULES, given.schedule),
        neighbourhoods.edges,
        agents,
        neighbourhoods.spectral_gap,
        drawn.max_drift,
        warnings=[],
        rule=choose(RULES, settings["rule"]),
        derived=list(derived),
        rewiring=drawn.rewiring,
        names=drawn.names,
        codes=sorted(set(plugins_of(settled).values())),
    )
    cautions.refuse_impossible(settled, plan)
    warnings = [*data_warnings, *drawn.warnings, *cautions.warnings(settled, plan, off_loopback)]
    start = starting_point(given.init, model, data.task, given.seed)
    return Draft(given, replace(plan, warnings=warnings), dataset, shards, held_out, start)


def default_rule(byz: int) -> str:
    return "ios" if byz else "mean"
