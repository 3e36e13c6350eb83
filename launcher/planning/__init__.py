"""From an experiment to a plan. Everything is drawn and checked here, before anything starts or is written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agent.catalogue import MODELS, RULES, SCHEDULES
from agent.learning.data import Dataset, Indices, Progress
from launcher.addresses import is_loopback
from launcher.components import choose
from launcher.experiment import INVOCATION, Experiment
from launcher.inputs import plugins_of, with_absolute_paths
from launcher.planning import cautions
from launcher.planning.data import deal, find_data, hold_out
from launcher.planning.network import draw_network
from launcher.planning.resources import model_size
from launcher.planning.start import starting_point
from runlog.plan import Plan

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
    network = draw_network(given)
    seating = network.seating
    holders = seating.honest if given.holders == "honest" else list(range(network.agents))
    data, dataset, data_warnings = find_data(given, len(holders), progress)
    given = given.model_copy(update={"dataset": str(data.choice)})
    shards = deal(given, dataset, held_out := hold_out(given, dataset), holders, network.agents)
    seats = [seating.seat(n, dataset.train.class_counts(shard, data.task.classes)) for n, shard in enumerate(shards)]
    model = choose(MODELS, given.model)
    size, off_loopback = model_size(model, data.task), off_loopback or not is_loopback(given.listen)
    derived = {
        "agents": network.agents,
        "byz": len(seating.attacks),
        "byz_ids": tuple(seating.attacks),
        "rule": default_rule(len(seating.attacks)),
        "tolerance": max(seat.tolerance for seat in seats),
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
        seating.edges,
        seats,
        seating.spectral_gap,
        network.reach,
        warnings=[],
        rule=choose(RULES, settings["rule"]),
        derived=list(derived),
        rewiring=network.rewiring,
        names=network.names,
        codes=sorted(set(plugins_of(settled).values())),
    )
    cautions.refuse_impossible(settled, plan)
    warnings = [*data_warnings, *network.warnings, *cautions.warnings(settled, plan, off_loopback)]
    start = starting_point(given.init, model, data.task, given.seed)
    return Draft(given, replace(plan, warnings=warnings), dataset, shards, held_out, start)


def default_rule(byz: int) -> str:
    return "ios" if byz else "mean"
