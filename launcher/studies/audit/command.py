"""`launch audit`: probe a rule on drawn inputs, and find its worst case in training."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from byzmesh.core import BadInput, quoted
from byzmesh.core.plugins import store
from byzmesh.core.plugins.trust import takes_trust
from byzmesh.runlog.results.stats import Row
from launcher.config.experiment import Experiment
from launcher.config.inputs import with_absolute_paths
from launcher.planning.algorithm import expected_profile
from launcher.planning.roles import passive_attacks
from launcher.results import Study
from launcher.studies.audit import tables
from launcher.studies.audit.bench import Bench, Defence
from launcher.studies.audit.scenarios import FULL, QUICK
from launcher.studies.audit.task import Config, Yardstick, logged_yardstick, read_task, settled
from launcher.studies.audit.tuning import examined_at_their_best
from launcher.studies.cells import Cell
from launcher.studies.folder import StudyMarker, entry
from launcher.studies.outputs import write_rows
from launcher.studies.runner import StudyRunner


@dataclass(frozen=True)
class Audit(Study):
    """The `Study` that an audit returns. `results` has a row per scenario, as audit.csv does."""

    probes: list[Row] = field(default_factory=list, repr=False)
    """A row per probe, with its name, question, answer and example."""


@takes_trust
def audit(
    rule: Any = None,
    out: str | Path | None = None,
    *,
    algorithm: Any = None,
    config: Config = None,
    script: str | Path | None = None,
    judge: str | None = None,
    better: str | None = None,
    attack: Any = (),
    data_dir: str | Path | None = None,
    quick: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    old_cells: str | None = None,
    trust: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Audit:
    """Find the worst that the built-in attacks, and any in `attack`, do to a rule or an algorithm.

    `config` gives the task: a file, a dict of settings or an `Experiment`. A rerun skips the runs that are done.

    A `script` is judged by the logged column `judge`. If that column's name does not show which direction is better,
    set `better` to "higher" or "lower".
    """
    task, warnings = read_task(config, rule=rule, algorithm=algorithm, script=script, data_dir=data_dir)
    yardstick = logged_yardstick(task, judge, better)
    if not task.rule and "algorithm" not in task.model_fields_set:
        raise BadInput("There is nothing to audit. Name a rule, as in --rule my.py:mine, or an --algorithm.")
    if algorithm and not rule and not expected_profile(task).aggregates:
        task = task.replace(rule=None)  # it is the file's
    task = with_absolute_paths(task)
    words = ["audit"]
    for key in ("rule", "algorithm"):
        if text := _given(task, key):
            words.append(f"--{key} {quoted(store.undated(text))}")
    if quick:
        words.append("--quick")
    additions = attacks_of(attack)
    marker = StudyMarker(" ".join(words), contents=contents(task, additions))
    folder = out or default_folder("audit", task, additions, quick)
    with StudyRunner(folder, marker, jobs, scheduler, quiet, keeps_runs=False, old_cells=old_cells) as runner:
        return _carried_out(bench_for(runner, task, attack, quick, dry_run, warnings, (), yardstick), task, dry_run)


def attacks_of(attack: Any) -> list[Experiment]:
    """An experiment that names it, for each of the user's own attacks."""
    given = with_absolute_paths(Experiment(attack=attack)).attack if attack else ()
    experiments = [Experiment(attack=each) for each in given]
    if passive := [choice.name for each in experiments for choice in passive_attacks(each)]:
        raise BadInput(f"{passive[0]} only listens, and an audit tries only forged values. Leave it out.")
    return experiments


def contents(task: Experiment, additions: Sequence[Experiment]) -> list[str]:
    """What the tables are about: the task, and the attacks and rules that the user has added to it."""
    return [entry(each) for each in (task, *additions)]


def default_folder(command: str, task: Experiment, additions: Sequence[Experiment], quick: bool) -> Path:
    """The same command finds its runs again."""
    key = Cell.of(task).key
    if additions:
        added = sorted(each.model_dump_json(exclude_defaults=True) for each in additions)
        key = hashlib.sha256(" ".join([key, *added]).encode()).hexdigest()
    name = f"{command}-quick" if quick else command
    return Path("runs", f"{name}-{key[:8]}")


def bench_for(
    runner: StudyRunner,
    task: Experiment,
    attack: Any,
    quick: bool,
    dry_run: bool,
    warnings: Sequence[str],
    rules: Sequence[str] = (),
    yardstick: Yardstick | None = None,
) -> Bench:
    """With the user's own attacks beside the built-in ones."""
    for warning in warnings:
        runner.display.warn(warning)
    extra = with_absolute_paths(Experiment(attack=attack)).attack if attack else ()
    effort = QUICK if quick else FULL
    return Bench(runner, settled(task, effort, runner), effort, extra, dry_run, rules, yardstick)


def _given(task: Experiment, key: str) -> str | None:
    return getattr(task, key) if getattr(task, key) != Experiment.model_fields[key].default else None


def _carried_out(bench: Bench, task: Experiment, dry_run: bool) -> Audit:
    defence = Defence(bench.plan.settings.rule if bench.plan.profile.aggregates else None, _given(task, "algorithm"))
    if dry_run:
        examined_at_their_best(bench, [defence], tunes_radii=False)
        bench.runner.announce(map(bench.cell, bench.outcomes))
        return Audit(bench.runner.out, [])
    return _reported(bench, defence)


def _reported(bench: Bench, defence: Defence) -> Audit:
    from byzmesh.runlog.reports.study_page import write_page
    from launcher.studies.audit import page
    from launcher.studies.audit.probes import probe

    runner = bench.runner
    probes = probe(bench.plan.rule) if defence.rule else []
    for each in probes:  # they take seconds, and the rest takes minutes
        line = f"{each.question} {each.answer}"
        if each.answer in ("no", "not run"):
            line += f"\n  {each.example}"
        runner.display.say(line)
    found, tuning = examined_at_their_best(bench, [defence], tunes_radii=False)
    answers = {f"probe_{each.name}": each.answer for each in probes}
    rows = [tables.numbers(bench, contest, found) | answers for contest in found]
    write_rows(runner.out / "audit.csv", rows)
    write_rows(runner.out / "tuning.csv", tuning, bench.data_name)
    notes = list(tables.notes(bench, found))
    conclusions = list(page.conclusions(bench, probes, found))
    title = f"{'Quick audit' if bench.effort.is_quick else 'Audit'} of {tables.name_of(bench, defence)}"
    parts = page.parts(bench, probes, found, conclusions, notes) + page.how_it_was_made(bench, tuning)
    write_page(runner.out / "report.html", title, [], parts, runner.remarks, runner.paths)
    for note in notes:
        runner.display.warn(note)
    closing = "\n".join([*conclusions, f"Report: {runner.out / 'report.html'}"])
    runner.display.show(page.terminal_tables(bench, probes, found), closing)
    return Audit(runner.out, rows, probes=[vars(each) for each in probes])
