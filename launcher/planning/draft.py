"""Draw a plan."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agent.transport.kinds import TRANSPORTS
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core.plugins import choose
from byzmesh.core.settings import Settings
from byzmesh.data.dataset import Dataset, Indices, Progress
from byzmesh.learning.models.registry import MODELS
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import Plan
from launcher.config.experiment import INVOCATION, Experiment
from launcher.config.inputs import plugins_of, with_absolute_paths
from launcher.planning import cautions
from launcher.planning.addresses import is_loopback
from launcher.planning.algorithm import profile_of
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
    """Draw the graph, the roles and the shards, derive the settings left open, and check the whole.

    Without `progress` nothing is downloaded. `off_loopback` says that agents run elsewhere, whatever `--listen` is.
    """
    given = with_absolute_paths(experiment)
    graph = draw_graph(given)
    neighbourhoods = graph.neighbourhoods
    holders = neighbourhoods.honest if given.holders == "honest" else list(range(graph.agents))
    data, dataset, data_warnings = find_data(given, len(holders), progress)
    given = given.model_copy(update={"dataset": str(data.choice)})
    shards = deal(given, dataset, held_out := hold_out(given, dataset), holders, graph.agents)
    class_counts = [dataset.train.class_counts(shard, data.task.classes) for shard in shards]
    agents = [neighbourhoods.plan_of(n, counts) for n, counts in enumerate(class_counts)]
    model = choose(MODELS, given.model)
    size, off_loopback = model_size(model, data.task), off_loopback or not is_loopback(given.listen)
    derived = {
        "agents": graph.agents,
        "byz": len(neighbourhoods.attacks),
        "byz_ids": tuple(neighbourhoods.attacks),
        "rule": default_rule(len(neighbourhoods.attacks)),
        "tolerance": max(agent.tolerance for agent in agents),
        "data_dir": data.folder and Path(data.folder),
        "l2": 0.01 if size.convex else 5e-4,
        "lr": 1.0 if size.convex else 0.015,
        "keep_snapshots": "all" if size.entries <= LARGE_MODEL else 1,
        "eval_device": given.device,
        "encrypt": off_loopback and TRANSPORTS[given.transport].secure,
    }
    derived = {key: value for key, value in derived.items() if getattr(given, key) is None}
    settled = given.model_copy(update=derived)
    settings, algorithm = Settings(**settled.model_dump(exclude=INVOCATION)), choose(ALGORITHMS, given.algorithm)
    plan = Plan(
        settings,
        data,
        model,
        choose(SCHEDULES, given.schedule),
        neighbourhoods.edges,
        agents,
        neighbourhoods.spectral_gap,
        graph.max_drift,
        warnings=[],
        rule=choose(RULES, settings.rule),
        fault_tolerant=TRANSPORTS[given.transport].fault_tolerant,
        algorithm=algorithm,
        profile=profile_of(algorithm, given, settings, size.entries, agents[neighbourhoods.honest[0]]),
        derived=list(derived),
        rewiring=graph.rewiring,
        names=graph.names,
        codes=sorted(set(plugins_of(settled).values())),
    )
    cautions.refuse_impossible(plan)
    warnings = [*data_warnings, *graph.warnings, *cautions.warnings(plan, off_loopback)]
    start = starting_point(given.init, model, data.task, given.seed)
    return Draft(given, replace(plan, warnings=warnings), dataset, shards, held_out, start)


def default_rule(byz: int) -> str:
    """The rule of a run that names none: IOS under attack, and otherwise the weighted mean."""
    return "ios" if byz else "mean"
