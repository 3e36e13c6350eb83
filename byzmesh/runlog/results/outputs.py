"""Write what users open: summary.json, the CSV files and the report."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from byzmesh.core.files import FORMAT, lock, write_text
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.records.journals import Journals
from byzmesh.runlog.records.metrics import METRICS, OWN_METRICS, PER_ROUND_THEORY, Evaluation, cached
from byzmesh.runlog.records.plan import Plan
from byzmesh.runlog.results.mirror import mirror
from byzmesh.runlog.results.summary import Facts, summarize
from byzmesh.runlog.results.trust import COLUMNS, trust_rows

LOCK_SECONDS = 10


@dataclass(frozen=True)
class Outputs:
    plan: Plan
    summary: Facts
    metrics: list[Facts]
    agent_metrics: list[Facts]
    trust: list[Facts]


def read_outputs(folder: RunFolder) -> Outputs:
    plan = folder.read_plan()
    journals = Journals(folder, plan)
    evaluations = [e for k in folder.gathered.rounds() if (e := cached(folder, k))]
    summary = summarize(plan, journals, evaluations, trust := trust_rows(folder, plan))
    own = [row for evaluation in evaluations for row in _own_rows(evaluation)]
    return Outputs(plan, summary, [_row(evaluation) for evaluation in evaluations], own, trust)


def write_outputs(folder: RunFolder, report: bool = True) -> Outputs:
    # One writer at a time, so that a reader who saw the run unfinished cannot have the last word.
    with folder.plan.open("rb") as guard:
        lock(guard.fileno(), LOCK_SECONDS)
        outputs = read_outputs(folder)
        facts = {"dataset": outputs.plan.data.name, "format": FORMAT}
        columns = list(outputs.metrics[0]) if outputs.metrics else ["round", *METRICS, "honest_agents"]
        write_csv(folder.metrics, columns, outputs.metrics, facts)
        write_csv(folder.agent_metrics, ["round", "agent", *OWN_METRICS], outputs.agent_metrics, facts)
        if outputs.trust:
            write_csv(folder.trust, COLUMNS, outputs.trust, facts)
        if outputs.plan.settings.get("tensorboard"):
            mirror(folder.tensorboard, outputs.metrics)
        write_text(folder.summary, json.dumps(outputs.summary, indent=1, allow_nan=False) + "\n")
        if report:
            from byzmesh.runlog.reports.run_page import render

            write_text(folder.report, render(outputs))
    return outputs


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[Facts], facts: Facts) -> None:
    """One line per row, each followed by the same `facts`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*columns, *facts])
    writer.writerows([_cell(value) for value in (*(row[c] for c in columns), *facts.values())] for row in rows)
    write_text(path, text.getvalue())


def _cell(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula, unless a quote goes before it."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def _row(evaluation: Evaluation) -> Facts:
    theory = {name: evaluation.theory.overall[name] for name in PER_ROUND_THEORY} if evaluation.theory else {}
    return {"round": evaluation.round, **evaluation.average, **theory, "honest_agents": len(evaluation.covers)}


def _own_rows(evaluation: Evaluation) -> list[Facts]:
    return [
        {"round": evaluation.round, "agent": n, **{name: values[name] for name in OWN_METRICS}}
        for n, values in evaluation.own.items()
    ]
