"""`launch stability`: how far the average model moves when one training sample is replaced."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from byzmesh.core import BadInput
from byzmesh.core.plugins.store import undated
from byzmesh.core.plugins.trust import takes_trust
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Floats
from byzmesh.runlog.records import Plan, RunFolder, finite, show
from byzmesh.runlog.records.metrics import tested_columns
from byzmesh.runlog.results.stats import Row, estimate
from byzmesh.runlog.theory.convex import Objective
from launcher.config.experiment import Experiment
from launcher.planning.cost import size_of
from launcher.planning.draft import Draft, draw_plan
from launcher.planning.roles import refuse_passive
from launcher.results import RunFailed, Study
from launcher.studies.cells import Cell, Outcome, Swap
from launcher.studies.grid import lightest_transport
from launcher.studies.outputs import raise_failures, write_report, write_rows
from launcher.studies.runner import StudyRunner

RESERVE = 0.1
MEASURED = ("generalization_error", "gap", "train_loss", "test_loss")


@takes_trust
def stability(
    experiment: Experiment,
    pairs: int = 10,
    *,
    control: bool = False,
    jobs: int | None = None,
    old_cells: str | None = None,
    trust: bool = False,
) -> Study:
    """Measure on-average stability from `pairs` twin runs, which differ in one training sample.

    With `control`, each sample is replaced by itself, which must give exactly 0.
    """
    if pairs < 1:
        raise BadInput(f"--pairs cannot be {pairs}: make it 1 or more.")
    refuse_passive(experiment, "stability")
    name = "stability-control" if control else "stability"
    with StudyRunner.for_experiment(experiment, name, jobs, old_cells) as runner:
        return _carried_out(experiment, pairs, control, runner)


def _carried_out(experiment: Experiment, pairs: int, control: bool, runner: StudyRunner) -> Study:
    reserve = experiment.validation or RESERVE
    experiment = runner.settle(lightest_transport(experiment)).replace(validation=reserve, keep_snapshots="all")
    draft = draw_plan(experiment, None)
    _refuse_unlike_twins(draft.plan)
    runner.display.setup(draft.plan)
    # A twin's losses are never read, so it evaluates next to nothing.
    twin = experiment.replace(eval_samples=1, diagnostics=False)
    base, *twins = [Cell.of(experiment), *(Cell.of(twin, draw_swap(draft, pair, control)) for pair in range(pairs))]
    if experiment.dry_run:
        runner.announce([base, *twins])
        return Study(runner.out, [])
    outcomes = runner.run([base, *twins])
    raise_failures(outcomes)
    if degraded := sum(outcome.status == "degraded" for outcome in outcomes.values()):
        runner.display.warn(f"{degraded} of the runs are degraded, so timing, too, has moved their models apart.")
    rows = [row | {"control": control} for row in _measure(draft, runner.store, base, twins, outcomes[base.key])]
    write_rows(runner.out / "stability.csv", rows)
    _report(runner, draft.plan, rows)
    return Study(runner.out, rows)


def _refuse_unlike_twins(plan: Plan) -> None:
    """Twins must differ in one sample alone, and be compared over the same agents in the same round."""
    if plan.timetable:
        raise BadInput("Twin runs are compared round by round, and --duration evaluates by the clock. Use --rounds.")
    if plan.privacy and plan.privacy.secret:
        raise BadInput("Twin runs must draw the same noise, and secret noise never repeats. Leave secret=true out.")
    if plan.settings.churn:
        raise BadInput("Stability is that of all honest agents' average, and --churn takes some away. Leave it out.")
    if not plan.policy.lock_step and not plan.simulated:
        raise BadInput(
            f"Under --sync {plan.settings.sync} on {plan.settings.transport}, twin runs would differ by their timing, "
            "and not only by one sample. Use --sync full, or --transport inproc, where time is simulated."
        )


def draw_swap(draft: Draft, pair: int, control: bool) -> Swap:
    """An honest agent, a place in its shard, and a reserved sample from that agent's site or class mix."""
    assert draft.dataset
    train = draft.dataset.train
    rng = stream(draft.plan.seed, "stability", pair)
    labels = train.strata
    agent = int(rng.choice(draft.plan.honest))
    shard = draft.shards[agent]
    place = int(rng.integers(len(shard)))
    label = labels[rng.choice(shard)]
    names = draft.dataset.stratum_names or draft.dataset.class_names
    kind = "class"
    if draft.plan.by_site and train.site is not None:
        labels = train.site
        label = train.site[shard[0]]
        names = draft.dataset.site_names
        kind = "the site"
    reserve = draft.held_out[labels[draft.held_out] == label]
    if not len(reserve):
        raise BadInput(f"The reserve holds no sample of {kind} {names[label]}. Raise --validation.")
    return Swap(agent, place, int(shard[place] if control else rng.choice(reserve)))


def lemma_bound(epsilon: float, smoothness: float, objective: float) -> float:
    """Lemma 1's (v + L)·ε/2 + L·F_S/v at its best v = √(2·L·F_S/ε)."""
    return smoothness * epsilon / 2 + math.sqrt(2 * smoothness * epsilon * objective)


def _measure(draft: Draft, store: Path, base: Cell, twins: Sequence[Cell], outcome: Outcome) -> list[Row]:
    plan, rows, objective = draft.plan, [], None
    if draft.dataset and plan.is_softmax_regression and not plan.data.lazy:
        shards = [draft.dataset.train[draft.shards[n]] for n in plan.honest]
        objective = Objective.on(shards, plan.data.task, plan.settings.l2)
    smoothness = objective.smoothness() if objective else math.nan
    for metrics in outcome.metrics:
        k = metrics["round"]
        centre = _average(store / base.key, plan, k)
        with np.errstate(all="ignore"):
            moved = estimate(float(np.sum((_average(store / twin.key, plan, k) - centre) ** 2)) for twin in twins)
            bound = lemma_bound(moved.mean, smoothness, objective(centre)[0]) if objective else math.nan
        values = {"stability": moved.mean, "stability_low": max(moved.low, 0), "stability_high": moved.high}
        measured = finite(values | {"lemma_1_bound": bound}) | {
            name: metrics[name] for name in (*MEASURED, *tested_columns(plan))
        }
        rows.append({"round": k, **measured, "pairs": len(twins), "dataset": undated(outcome.dataset)})
    return rows


def _average(folder: Path, plan: Plan, k: int) -> Floats:
    """The parameters alone: BatchNorm's statistics are not learned."""
    total = np.zeros(1)
    size = size_of(plan)
    snapshots = RunFolder(folder).read_snapshots(k, plan.honest)
    if len(snapshots) < len(plan.honest):
        raise RunFailed(
            f"A snapshot of round {k} in {folder} is missing or torn. Run the study again with another --out."
        )
    for snapshot in snapshots.values():
        total = total + snapshot["model"][: size.entries - size.statistics]
    return total / len(plan.honest)


def _report(runner: StudyRunner, plan: Plan, rows: Sequence[Row]) -> None:
    from byzmesh.runlog.reports.study_charts import stability_chart

    compared = ("lemma_1_bound", "generalization_error", "test_loss")
    names = ("stability", "stability_low", "stability_high", *compared, *tested_columns(plan))
    table = [{"round": row["round"], **{name: show(name, row[name]) for name in names}} for row in rows]
    title = f"On-average stability on {undated(plan.data.name)}"
    if rows[0]["control"]:
        title += " (control: each sample replaces itself)"
    caption = (
        f"Left: the mean squared distance of the average models in {rows[0]['pairs']} pairs of twin runs, with its "
        "95% interval. Right: the bound that Lemma 1 derives from it (softmax only), and the measured error. "
        "The lemma bounds an expectation over training sets, and this is one training set."
    )
    write_report(runner, plan, title, ("Stability over rounds", caption, stability_chart(rows)), table)
    shown = [{name: row[name] for name in ("round", "stability", *compared)} for row in table]
    runner.display.study(title, shown[:: -max(1, len(table) // 10)][::-1], runner.out, rows)
