"""Turn the files that earlier versions stored in a study's folder into what this version writes."""

import re
from contextlib import suppress
from pathlib import Path

from byzmesh.core import BadInput
from byzmesh.core.files import read_record
from byzmesh.core.migrations import Fields, upgraded_plan
from byzmesh.learning.metrics import Better, Metric
from byzmesh.learning.metrics.registry import METRICS
from byzmesh.runlog.records import Plan, RunFolder, cached
from byzmesh.runlog.records.metrics import SUCCESS, Values, directions, own_measures
from byzmesh.runlog.results.headline import tested
from byzmesh.runlog.results.health import Health
from byzmesh.runlog.results.own_models import over_agents

_LOST = "(killed|failed|did not finish|was started again)"


def upgraded_marker(fields: Fields) -> Fields:
    """Bring a study.json to the newest format. A study of format 1 keeps the defaults of version 0.2.0."""
    return fields | {"released": True} if fields["format"] == 1 else fields


def upgraded_outcome(folder: Path, fields: Fields) -> Fields:
    """Add the figures that the outcomes of versions 0.1.0 and 0.2.0 lack. `folder` is the cell's."""
    fields = _with_own_figures(folder, fields)
    if "reading" in fields:
        return fields
    fields = fields | {"reading": _reading(RunFolder(folder))}
    if fault := _lost_agent(fields.get("warnings", [])):
        return fields | {"status": "failed", "error": fault}
    return fields


def _lost_agent(warnings: list[str]) -> str:
    """An attacker counts only if its attack was cut short. One that finished and was missed chose to send nothing."""
    roles = "honest|byzantine" if any("out of step or gone" in text for text in warnings) else "honest"
    return next((text for text in warnings if re.search(rf"\(({roles})\) {_LOST}", text)), "")


def _reading(folder: RunFolder) -> dict[str, str]:
    """Only the plan tells what the cell read."""
    with suppress(BadInput):
        data = read_record(folder.plan, Plan, upgraded_plan).data
        return {"data": data.fingerprint}
    return {}


def _with_own_figures(folder: Path, fields: Fields) -> Fields:
    """Without the folder only the last row has each agent's figures, and the others get gaps."""
    rows = fields.get("metrics")
    if "left_behind" in fields or not rows:
        return fields
    last = {row["agent"]: row for row in fields["own"]}
    if stored := _from_folder(RunFolder(folder), fields):
        measures, own = stored
    else:
        measures = _guessed(fields)
        own = [{} for _ in rows[:-1]] + [last]
    rows = [_row(row, agents, measures) for row, agents in zip(rows, own, strict=True)]
    health = Health(rows[0] if rows[0]["round"] == 0 else {}, rows[-1], last, measures)
    return fields | {
        "status": "diverged" if health.diverged else fields["status"],
        "warnings": [*fields["warnings"], *health.notes()],
        "metrics": rows,
        "left_behind": health.left_behind,
    }


def _row(row: Fields, own: dict[int, Values], measures: dict[str, Better | None]) -> Fields:
    """Whatever such a row has as `worst_…` of a measure, a plug-in logged."""
    taken = {f"worst_{name}" for name in measures if name.startswith("test_")} | {f"worst_{SUCCESS}"}
    kept = {f"logged_{key}" if key in taken else key: value for key, value in row.items()}
    derived = over_agents(own.values(), measures)
    return kept | {key: value for key, value in derived.items() if key not in kept}


def _from_folder(folder: RunFolder, fields: Fields) -> tuple[dict[str, Better | None], list[dict[int, Values]]] | None:
    """None unless the folder still holds the evaluations that the outcome was made of."""
    with suppress(BadInput):
        plan = read_record(folder.plan, Plan, upgraded_plan)  # `read_plan` would adopt its plug-ins
        found = [evaluation for k in folder.gathered.rounds() if (evaluation := cached(folder, k))]
        if len(found) == len(fields["metrics"]) and found[-1].model_sha256 == fields["model_sha256"]:
            return directions(plan), [evaluation.own for evaluation in found]
    return None


def _guessed(fields: Fields) -> dict[str, Better | None]:
    """Without the plan, only the directions of built-in metrics are known. A user's may have the name of one."""
    row = fields["metrics"][-1]
    given = fields["settings"].get("metric") or []
    metrics: dict[str, Better | None] = {}
    for name in (measure.removeprefix("test_") for measure in tested(row)):
        is_built_in = name in METRICS.functions and not any(name in text and text != name for text in given)
        metrics[name] = Metric.of(METRICS.functions[name]).better if is_built_in else None
    return own_measures(metrics, f"local_{SUCCESS}" in row)
