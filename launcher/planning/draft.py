"""Draw a plan."""

from dataclasses import dataclass, replace
from pathlib import Path

from agent.transport.kinds import TRANSPORTS
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core.files import Arrays
from byzmesh.core.plugins import choose
from byzmesh.core.settings import BATCH_SIZE, Settings
from byzmesh.data.dataset import Dataset, Indices, Progress
from byzmesh.data.splits import validation_rows
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import AgentPlan, Plan
from launcher.config.experiment import INVOCATION, Experiment, ReleasedExperiment
from launcher.config.inputs import plugins_of, provenance_of, with_absolute_paths
from launcher.planning import cautions
from launcher.planning.addresses import is_loopback
from launcher.planning.algorithm import profile_of, with_fitting_options
from launcher.planning.carriers import with_carriers
from launcher.planning.churn import with_absences
from launcher.planning.compression import compression_of
from launcher.planning.data import deal, described, find_data, on_the_batches, on_the_features, partition_of
from launcher.planning.learning import learning_of
from launcher.planning.neighbourhoods import Neighbourhoods
from launcher.planning.rates import checked_scales, default_rates
from launcher.planning.rehearsing import rehearsed
from launcher.planning.released import released_rates, released_remarks, spelled_out
from launcher.planning.sites import check_validation, deals_by_site, graph_and_data, on_the_sites
from launcher.planning.start import starting_point
from launcher.planning.synchrony import POINTS, default_eval_every, with_timing
from launcher.planning.triggers import trigger_of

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
    start: Arrays | None


def draw_plan(experiment: Experiment, progress: Progress | None, off_loopback: bool = False) -> Draft:
    """Draw the graph, the roles and the shards, derive the settings left open, and check the whole.

    Without `progress` nothing is downloaded. `off_loopback` says that agents run elsewhere, whatever `--listen` is.
    """
    given = with_absolute_paths(spelled_out(experiment)).model_copy(update={"rounds": experiment.most_rounds})
    graph, found = graph_and_data(given, progress)
    neighbourhoods = graph.neighbourhoods
    holders = list(range(graph.agents)) if given.holders == "all" else neighbourhoods.honest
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
    agents = [_agent(neighbourhoods, n, dataset, shard, by_site and n in holders) for n, shard in enumerate(shards)]
    remarks = []
    if isinstance(experiment, ReleasedExperiment):
        given = given.model_copy(update=released_rates(given, learning, shards))
        remarks = released_remarks(given)
    elif given.lr is None:
        remarks = checked_scales(learning, data.choice)
    off_loopback = off_loopback or not is_loopback(given.listen)
    derived = {
        "agents": graph.agents,
        "byz": len(neighbourhoods.attacks),
        "byz_ids": tuple(neighbourhoods.attacks),
        "weights": neighbourhoods.mixing.scheme,
        "rule": default_rule(len(neighbourhoods.attacks)),
        "tolerance": max(agent.tolerance for agent in agents),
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
        "encrypt": off_loopback and TRANSPORTS[given.transport].secure,
    }
    derived = {key: value for key, value in derived.items() if getattr(given, key) is None}
    settled = given.model_copy(update=derived)
    settings = Settings(**settled.model_dump(exclude=INVOCATION))
    algorithm = choose(ALGORITHMS, given.algorithm)
    profile = profile_of(algorithm, given, settings, size.entries, agents[neighbourhoods.honest[0]])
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
        profile=profile,
        derived=list(derived),
        rewiring=graph.rewiring,
        names=graph.names,
        codes=sorted(set(plugins_of(settled).values())),
        optimizer=learning.optimizer,
        loss=learning.loss,
        metrics=learning.metrics,
        wiring=learning.wiring,
        size=size,
        directed=graph.directed,
        mixing=neighbourhoods.mixing,
        trigger=trigger_of(given, learning),
        made_with=[provenance_of(settings)],
    )
    plan = with_fitting_options(with_absences(plan))
    weights = neighbourhoods.mixing.on_average(neighbourhoods.weights)
    compression, compression_notes = compression_of(plan.settings, profile, size.entries, weights)
    plan = with_timing(replace(plan, compression=compression))
    cautions.refuse_impossible(plan)
    plan, trial_notes = rehearsed(plan, learning)
    plan = with_carriers(plan, found.dataset)
    start, start_warnings = starting_point(settings.init, plan)
    warnings = [
        *remarks,
        *found.warnings,
        *on_the_features(found.dataset.features, dataset),
        *on_the_sites(plan, dataset),
        *on_the_batches(settings, dataset),
        *learning.notes,
        *trial_notes,
        *compression_notes,
    ]
    warnings += [*graph.warnings, *cautions.warnings(plan, off_loopback), *start_warnings]
    return Draft(given, replace(plan, warnings=warnings), dataset, shards, held_out, start)


def _agent(neighbourhoods: Neighbourhoods, n: int, dataset: Dataset, shard: Indices, by_site: bool) -> AgentPlan:
    agent = neighbourhoods.plan_of(n, dataset.train.class_counts(shard, dataset.strata))
    sites = dataset.train.site
    return replace(agent, site=int(sites[shard[0]])) if by_site and sites is not None and len(shard) else agent


def default_rule(byz: int) -> str:
    """The rule of a run that names none: IOS under attack, and otherwise the weighted mean."""
    return "ios" if byz else "mean"
