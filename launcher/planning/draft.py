"""Draw a plan."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from agent.transport.kinds import TRANSPORTS
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core.files import Arrays
from byzmesh.core.plugins import choose
from byzmesh.core.script import Script
from byzmesh.core.settings import BATCH_SIZE, Settings
from byzmesh.data.dataset import Dataset, Indices, Progress
from byzmesh.data.splits import validation_rows
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import AgentPlan, Plan
from launcher.config.experiment import INVOCATION, Experiment, ReleasedExperiment
from launcher.config.inputs import plugins_of, provenance_of, script_of, with_absolute_paths
from launcher.planning import cautions
from launcher.planning.addresses import is_loopback
from launcher.planning.algorithm import Trial, profile_of, with_fitting_options
from launcher.planning.baselines import baseline_profile, for_a_baseline, on_the_rule, weighed_by
from launcher.planning.carriers import stored_files, with_carriers
from launcher.planning.churn import with_absences
from launcher.planning.compression import compression_of
from launcher.planning.data import deal, dealing_of, described, find_data, on_the_batches, on_the_features, partition_of
from launcher.planning.graph import DrawnGraph, draw_graph
from launcher.planning.learning import learning_of
from launcher.planning.listening import with_listeners
from launcher.planning.neighbourhoods import Neighbourhoods
from launcher.planning.privacy import with_privacy
from launcher.planning.rates import checked_scales, default_rates, step_size_under_noise
from launcher.planning.rehearsing import rehearsed
from launcher.planning.released import released_rates, released_remarks, spelled_out
from launcher.planning.script import (
    BLANK_SETTINGS,
    START_SECONDS,
    TRIAL_ENTRIES,
    blank_training,
    checked_script_plan,
    on_the_script,
    refuse_beside_script,
)
from launcher.planning.sharing import sharing_of
from launcher.planning.sites import check_validation, deals_by_site, graph_and_data, on_the_sites
from launcher.planning.start import starting_point
from launcher.planning.synchrony import POINTS, default_eval_every, with_timing
from launcher.planning.triggers import backdoor_of, trigger_of

LARGE_MODEL = 250_000


@dataclass(frozen=True)
class Draft:
    """A plan, and what it takes to put it on disk."""

    given: Experiment
    """As the user gave it, but with absolute paths and the data set that is really used."""
    plan: Plan
    dataset: Dataset | None
    """None for a script, which has no shards here either."""
    shards: list[Indices]
    held_out: Indices
    start: Arrays | None


def draw_plan(experiment: Experiment, progress: Progress | None, off_loopback: bool = False) -> Draft:
    """Draw the graph, the roles and the shards, derive the settings left open, and check the whole.

    Without `progress` nothing is downloaded. `off_loopback` says that agents run elsewhere, whatever `--listen` is.
    """
    if experiment.script:
        refuse_beside_script(experiment)
    given = with_absolute_paths(spelled_out(experiment)).model_copy(update={"rounds": experiment.most_rounds})
    elsewhere, off_loopback = off_loopback, off_loopback or not is_loopback(given.listen)
    given = for_a_baseline(given, elsewhere)
    if script := script_of(given):
        return _for_a_script(given, script, off_loopback)
    graph, found = graph_and_data(given, progress)
    holders = list(range(graph.agents)) if given.holders == "all" else graph.honest
    found = found or find_data(given, len(holders), progress)
    by_site = deals_by_site(given, found.dataset)
    learning = learning_of(given, found.dataset)
    dataset, model, size = learning.dataset, learning.model, learning.size
    data = described(found, dataset, given.split)
    given = given.model_copy(update={"dataset": str(data.choice), "model": str(model)})
    held_out = validation_rows(len(dataset.train), given.validation, given.seed)
    if by_site:
        check_validation(dataset, held_out)
    shards = deal(given, dataset, held_out, holders, graph.agents)
    if (baseline := baseline_profile(given)) and baseline.server:
        if baseline.server == "samples":
            graph = replace(graph, neighbourhoods=weighed_by(graph.neighbourhoods, given, list(map(len, shards))))
        shards.append(shards[0][:0])
    agents = [_agent(graph.neighbourhoods, n, dataset, own, by_site and n in holders) for n, own in enumerate(shards)]
    sharing = cache(partial(sharing_of, learning, given.local))
    remarks = []
    if isinstance(experiment, ReleasedExperiment):
        given = given.model_copy(update=released_rates(given, learning, shards))
        remarks = released_remarks(given)
    elif given.lr is None:
        remarks = checked_scales(learning, data.choice)
    derived = {
        "data_dir": data.folder and Path(data.folder),
        "partition": partition_of(given, dataset),
        "task": data.task.name,
        "batch_size": dataset.batch_sizes[0] or BATCH_SIZE,
        "optimizer": str(learning.optimizer),
        **default_rates(given, learning, shards),
        "keep_snapshots": "all" if size.entries <= LARGE_MODEL else 1,
        "eval_every": default_eval_every(given.rounds),
        "eval_device": given.device,
        **({"eval_interval": max(0.001, given.duration / POINTS)} if given.duration else {}),
    }
    training = {
        "data": data,
        "model": model,
        "schedule": choose(SCHEDULES, given.schedule),
        "optimizer": learning.optimizer,
        "loss": learning.loss,
        "metrics": learning.metrics,
        "wiring": learning.wiring,
        "size": size,
    }
    if given.local:
        training |= {"local": sharing().local, "shared_entries": sharing().entries}
    plan = _plan(given, graph, agents, derived, Trial(size.entries, lambda: sharing().layers), training, off_loopback)
    plan = replace(plan, trigger=trigger_of(given, learning))
    plan, compression_notes = _with_messages(with_absences(plan), graph, plan.shared_entries or size.entries)
    cautions.refuse_impossible(plan)
    plan, trial_notes = rehearsed(plan, learning)
    plan, privacy_notes = with_privacy(plan, dataset, lambda: sharing().layers)
    if plan.privacy and given.lr is None:
        plan = plan.with_settings(lr=step_size_under_noise(plan, learning))
    plan = with_listeners(plan, graph.listeners, lambda: sharing().layers, elsewhere)
    plan = with_carriers(plan, found.dataset)
    start, start_warnings = starting_point(plan.settings.init, plan)
    warnings = [
        *remarks,
        *on_the_rule(experiment),
        *found.warnings,
        *on_the_features(found.dataset.features, dataset),
        *on_the_sites(plan, dataset),
        *on_the_batches(plan.settings, dataset),
        *learning.notes,
        *trial_notes,
        *privacy_notes,
        *compression_notes,
    ]
    warnings += [*graph.warnings, *cautions.warnings(plan, off_loopback), *start_warnings]
    return Draft(given, replace(plan, warnings=warnings), dataset, shards, held_out, start)


def _for_a_script(given: Experiment, script: Script, off_loopback: bool) -> Draft:
    """The script is not run here. Its agents deal the data and meet over the model by themselves."""
    given = given.model_copy(
        update={} if "start_timeout" in given.model_fields_set else {"start_timeout": START_SECONDS}
    )
    graph = draw_graph(given)
    agents = [graph.neighbourhoods.plan_of(n, []) for n in range(graph.agents)]
    derived = {"partition": partition_of(given, None), "keep_snapshots": 1, "optimizer": "sgd"}
    blank = given.model_copy(update=BLANK_SETTINGS)
    plan = _plan(blank, graph, agents, derived, Trial(TRIAL_ENTRIES), blank_training(script), off_loopback)
    holders = graph.agents if given.holders == "all" else len(plan.honest)
    plan = replace(plan, script=script, dealing=dealing_of(given, plan.settings.partition, holders))
    plan = replace(plan, backdoor=backdoor_of(given), code_files=stored_files(plan))
    plan, compression_notes = _with_messages(checked_script_plan(with_absences(plan)), graph, TRIAL_ENTRIES)
    cautions.refuse_impossible(plan)
    warnings = [*on_the_script(plan, given.follow), *compression_notes, *graph.warnings]
    warnings += cautions.warnings(plan, off_loopback)
    return Draft(given, replace(plan, warnings=warnings), None, [], np.zeros(0, np.int64), None)


def _plan(
    given: Experiment,
    graph: DrawnGraph,
    agents: list[AgentPlan],
    derived: dict[str, Any],
    trial: Trial,
    training: dict[str, Any],
    off_loopback: bool,
) -> Plan:
    """From the settings that are `derived` unless they were given, and the fields that tell of the `training`."""
    neighbourhoods = graph.neighbourhoods
    derived = {
        "agents": graph.agents,
        "byz": given.attackers,
        "byz_ids": tuple(sorted([*neighbourhoods.attacks, *graph.listeners])) if given.attackers else (),
        "weights": neighbourhoods.mixing.scheme,
        "rule": default_rule(len(neighbourhoods.attacks)),
        "tolerance": max(agent.tolerance for agent in agents),
        **derived,
        "encrypt": off_loopback and TRANSPORTS[given.transport].secure,
    }
    derived = {key: value for key, value in derived.items() if getattr(given, key) is None}
    settled = given.model_copy(update=derived)
    settings = Settings(**settled.model_dump(exclude=INVOCATION))
    algorithm = choose(ALGORITHMS, given.algorithm)
    profile = profile_of(algorithm, given, settings, trial, agents[graph.honest[0]])
    return Plan(
        settings=settings,
        edges=neighbourhoods.edges,
        agents=agents,
        spectral_gap=1.0 if profile.pooled else neighbourhoods.spectral_gap,
        max_drift=graph.max_drift,
        warnings=[],
        rule=choose(RULES, settings.rule),
        fault_tolerant=TRANSPORTS[given.transport].fault_tolerant,
        algorithm=algorithm,
        profile=profile,
        derived=list(derived),
        rewiring=graph.rewiring,
        names=graph.names,
        codes=sorted(set(plugins_of(settled).values())),
        directed=graph.directed,
        mixing=neighbourhoods.mixing,
        made_with=[provenance_of(settings)],
        **training,
    )


def _with_messages(plan: Plan, graph: DrawnGraph, entries: int) -> tuple[Plan, list[str]]:
    """With its algorithm's options, its compression and its timing; and what there is to say of the compression."""
    plan = with_fitting_options(plan)
    weights = graph.neighbourhoods.mixing.on_average(graph.neighbourhoods.weights)
    compression, notes = compression_of(plan.settings, plan.profile, entries, weights)
    return with_timing(replace(plan, compression=compression)), notes


def _agent(neighbourhoods: Neighbourhoods, n: int, dataset: Dataset, shard: Indices, by_site: bool) -> AgentPlan:
    agent = neighbourhoods.plan_of(n, dataset.train.class_counts(shard, dataset.strata))
    sites = dataset.train.site
    return replace(agent, site=int(sites[shard[0]])) if by_site and sites is not None and len(shard) else agent


def default_rule(byz: int) -> str:
    """The rule of a run that names none: IOS under attack, and otherwise the weighted mean."""
    return "ios" if byz else "mean"
