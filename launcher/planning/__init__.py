"""From an experiment to a plan. Everything is drawn and checked here, before anything starts or is written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agent.catalogue import DATASETS, MODELS, SCHEDULES, TOPOLOGIES
from agent.errors import user_path
from agent.learning.data import Dataset, Indices, Progress
from launcher.addresses import is_loopback
from launcher.components import choose, is_path
from launcher.experiment import INVOCATION, Experiment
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
    holders = network.honest if given.holders == "honest" else list(range(network.agents))
    data, dataset, data_warnings = find_data(given, len(holders), progress)
    given = given.model_copy(update={"dataset": str(data.choice)})
    shards = deal(given, dataset, held_out := hold_out(given, dataset), holders, network.agents)
    seats = [network.seat(n, dataset.train.class_counts(shard, data.task.classes)) for n, shard in enumerate(shards)]
    model = choose(MODELS, given.model)
    size, off_loopback = model_size(model, data.task), off_loopback or not is_loopback(given.listen)
    derived = {
        "agents": network.agents,
        "byz": len(network.attacks),
        "byz_ids": tuple(network.attacks),
        "rule": default_rule(len(network.attacks)),
        "tolerance": max(seat.tolerance for seat in seats),
        "data_dir": data.folder and Path(data.folder),
        "l2": 0.01 if size.convex else 5e-4,
        "lr": 1.0 if size.convex else 0.015,
        "keep_snapshots": "all" if size.entries <= LARGE_MODEL else 1,
        "eval_device": given.device,
        "encrypt": off_loopback and given.transport == "zmq",
    }
    settled = given.model_copy(update={k: v for k, v in derived.items() if getattr(given, k) is None})
    settings = settled.model_dump(mode="json", exclude=INVOCATION)
    plan = Plan(
        settings,
        data,
        model,
        choose(SCHEDULES, given.schedule),
        network.edges,
        seats,
        network.spectral_gap,
        network.reach,
        [],
    )
    cautions.refuse_impossible(settled, plan)
    warnings = [*data_warnings, *network.warnings, *cautions.warnings(settled, plan, off_loopback)]
    start = starting_point(given.init, model, data.task, given.seed)
    return Draft(given, replace(plan, warnings=warnings), dataset, shards, held_out, start)


def default_rule(byz: int) -> str:
    return "ios" if byz else "mean"


def with_absolute_paths(experiment: Experiment) -> Experiment:
    changes: dict[str, object] = {}
    for key, catalogue in (("topology", TOPOLOGIES), ("dataset", DATASETS)):
        if (text := getattr(experiment, key)) and is_path(catalogue, (choice := choose(catalogue, text)).name):
            changes[key] = str(replace(choice, name=str(user_path(choice.name).resolve())))
    changes |= {
        key: path.resolve() for key in ("data_dir", "init") if isinstance(path := getattr(experiment, key), Path)
    }
    return experiment.model_copy(update=changes)
