"""`launch cooperation`: should each honest agent join, attackers and all, or train alone?"""

from collections.abc import Sequence

from byzmesh.core import BadInput
from byzmesh.core.plugins import store
from byzmesh.core.plugins.trust import takes_trust
from byzmesh.runlog.records import Plan, show
from byzmesh.runlog.records.metrics import tested_columns
from byzmesh.runlog.results.describe import listing
from byzmesh.runlog.results.stats import Row
from launcher.config.experiment import Experiment
from launcher.config.timespec import parse_churn
from launcher.planning.draft import draw_plan
from launcher.planning.roles import refuse_passive
from launcher.results import Study
from launcher.studies.cells import Cell, Outcome
from launcher.studies.grid import lightest_transport
from launcher.studies.outputs import raise_failures, write_report, write_rows
from launcher.studies.runner import StudyRunner


@takes_trust
def cooperation(
    experiment: Experiment, *, jobs: int | None = None, old_cells: str | None = None, trust: bool = False
) -> Study:
    """Compare each honest agent trained alone with the average model of a joint run.

    Both use the same shards and batches.
    """
    refuse_passive(experiment, "cooperation")
    if experiment.rule == "none":
        raise BadInput("--rule none is the training alone that this compares with. Name the rule to cooperate by.")
    if experiment.local:
        raise BadInput(
            "This compares with the average model, which says little of personal ones. Leave --local out, or sweep "
            "`rule: [none, mean]`, whose table has personal_test_accuracy."
        )
    with StudyRunner.for_experiment(experiment, "cooperation", jobs, old_cells) as runner:
        return _carried_out(experiment, runner)


def _carried_out(experiment: Experiment, runner: StudyRunner) -> Study:
    experiment = runner.settle(lightest_transport(experiment))
    plan = draw_plan(experiment, None).plan
    _refuse_unlike_ends(plan)
    runner.display.setup(plan)
    alone = experiment.replace(rule="none", algorithm=None, attack="absent" if plan.byzantine else None, link=())
    # Alone, an agent waits for nobody, but it is away in the same rounds.
    churn = [text for text in experiment.churn if parse_churn(text)[0] not in plan.byzantine]
    alone = alone.replace(sync=None, compute=(), churn=churn, workers=None)
    cells = [Cell.of(experiment), Cell.of(alone.replace(transport="inproc", encrypt=None, diagnostics=False))]
    if experiment.dry_run:
        runner.announce(cells)
        return Study(runner.out, [])
    outcomes = runner.run(cells)
    raise_failures(outcomes)
    together, apart = (outcomes[cell.key] for cell in cells)
    rows = compare(plan, together, apart)
    write_rows(runner.out / "cooperation.csv", rows)
    _report(runner, plan, rows, apart.settings.get("lr", plan.settings.lr))
    return Study(runner.out, rows)


def _refuse_unlike_ends(plan: Plan) -> None:
    """Both runs must end after the same batches, with a model of every honest agent."""
    if plan.timetable:
        raise BadInput("Under --duration an agent takes other steps alone than in company. Use --rounds.")
    if away := sorted(plan.away_in(plan.rounds - 1).intersection(plan.honest)):
        raise BadInput(
            f"Under this --churn, agent(s) {listing(away)} are away in the last round, and have no model to compare. "
            "Let them join before it, or change --rounds."
        )


def compare(plan: Plan, together: Outcome, alone: Outcome) -> list[Row]:
    """A row per honest agent. The loss decides, since a model that learns nothing has no generalization error."""
    joint = together.metrics[-1]
    own = {row["agent"]: row for row in together.own}
    rows = []
    tested = tested_columns(plan)
    for single in alone.own:
        losses = _population_loss(single), _population_loss(joint)
        gain = None if losses[0] is None or losses[1] is None else losses[0] - losses[1]
        n = single["agent"]
        row = {
            "agent": n,
            "samples": plan.agents[n].samples,
            "alone_loss": losses[0],
            "cooperating_loss": losses[1],
            "gain": gain,
            "should_join": _should_join(gain, single, joint),
            "own_cooperating_loss": _population_loss(own[n]) if n in own else None,
        }
        for side, metrics in (("alone", single), ("cooperating", joint)):
            row |= {f"{side}_{name}": metrics[name] for name in ("generalization_error", *tested)}
        rows.append(row | {"dataset": store.undated(together.dataset)})
    return rows


def _population_loss(metrics: Row) -> float | None:
    """F: the test loss under the honest agents' average mix of classes or sites."""
    parts = metrics["train_loss"], metrics["generalization_error"]
    return None if None in parts else float(sum(parts))


def _report(runner: StudyRunner, plan: Plan, rows: Sequence[Row], lr_alone: float) -> None:
    from byzmesh.runlog.reports.study_charts import cooperation_chart

    def table(names: Sequence[str]) -> list[Row]:
        words = {True: "yes", False: "no", None: "unknown"}
        return [
            {"agent": row["agent"], **{n: show(n, row[n]) for n in names}, "should_join": words[row["should_join"]]}
            for row in rows
        ]

    caption = (
        "Test loss under the honest agents' average mix. An agent should join if the average model of the "
        "cooperating run does better than its own model trained alone. This is one seed: sweep to get intervals."
    )
    if plan.privacy and lr_alone != plan.settings.lr:
        remark = f"Alone, nobody averages an agent's noise, so its default step size is {lr_alone:g}. --lr sets both."
        runner.display.say(remark)
        caption += f" {remark}"
    main = ["alone_loss", "cooperating_loss", "gain"]
    main += [f"{side}_{name}" for name in tested_columns(plan) for side in ("alone", "cooperating")]
    more = [*main, "own_cooperating_loss", "alone_generalization_error", "cooperating_generalization_error"]
    title = f"Who should cooperate on {store.undated(plan.data.name)}"
    write_report(runner, plan, title, ("Alone against cooperating", caption, cooperation_chart(rows)), table(more))
    runner.display.study(title, table(main[:3]), runner.out, rows)


def _should_join(gain: float | None, alone: Row, joint: Row) -> bool | None:
    """Without a gain to go by, the side that did not diverge is the better one."""
    if gain is not None:
        return gain > 0
    alone_diverged = None in (alone["train_loss"], alone["test_loss"])
    joint_diverged = None in (joint["train_loss"], joint["test_loss"])
    return None if alone_diverged == joint_diverged else alone_diverged
