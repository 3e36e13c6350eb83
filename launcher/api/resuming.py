"""Take a run folder back to the newest checkpoints from which its agents can go on together."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from agent.runtime import checkpoints
from agent.runtime.journal import Journal
from byzmesh.core import BadInput
from byzmesh.core.files import write_record, write_text
from byzmesh.core.text import decoded
from byzmesh.runlog.records import Journals, Plan, RunFolder, Series
from launcher.config.files import setting_line

JOURNAL_SECONDS = 2.0
"""By how much the journals of agents that were stopped together may differ."""


def refuse_if_running(folder: RunFolder, plan: Plan) -> None:
    """Raise `BadInput` if any agent is alive, even one that no launcher started."""
    for n, status in Journals(folder, plan).statuses.items():
        if status.state() == "running":
            raise BadInput(f"Agent {n} of {folder.path} is still running. Wait for it, or stop it first.")


def first_rounds(folder: RunFolder, plan: Plan, may_discard: bool) -> dict[int, int]:
    """The round from which each agent goes on: a common one, unless the policy lets agents drift apart anyway."""
    journals = Journals(folder, plan)
    k, front = _common_round(folder, plan) if plan.policy.waits else 0, journals.front()
    is_far = front - k > plan.policy.drift(plan.max_drift) + 3 * plan.settings.checkpoint_every
    if not plan.policy.waits or (is_far and not plan.policy.bounds_drift):
        if (behind := _left_behind(journals)) is None:
            rounds = {n: _own_round(folder.agent_dir(n).checkpoints, plan) for n in plan.present}
            if not may_discard:
                _refuse_far_back(journals, rounds)
            return rounds
        if not may_discard:
            raise BadInput(
                f"Agent {behind} stopped long before the others, who went on without it. Resuming would go back to "
                f"round {k:,}, and discard the results since then. Add --rewind to do that, after copying the folder "
                "if you need them."
            )
    starts_over = k == 0 and _has_ended(journals)
    if (is_far or starts_over) and not may_discard:  # after a mere stop, the common round is just behind the front
        raise BadInput(
            f"Some agents got to round {front:,}, but the newest round that all of them hold is {k:,}. Resuming "
            "would discard the results since then. Add --rewind to do that, after copying the folder if you need them."
        )
    return dict.fromkeys(plan.present, k)


def newest_checkpoints(folder: RunFolder, plan: Plan) -> Iterator[dict[str, Any]]:
    """One of each honest agent that has any."""
    for series in (folder.agent_dir(n).checkpoints for n in plan.honest):
        states = (checkpoints.load(series, k, "cpu") for k in reversed(series.rounds()))
        if state := next(filter(None, states), None):
            yield state


def _refuse_far_back(journals: Journals, rounds: Mapping[int, int]) -> None:
    """After a mere stop, each agent's own newest checkpoint is just behind it."""
    has_ended, most = _has_ended(journals), 3 * journals.plan.settings.checkpoint_every
    for n, status in journals.honest.items():
        starts_over = has_ended and rounds[n] == 0 < status.round
        if starts_over or status.round - rounds[n] > most:
            raise BadInput(
                f"Agent {n} got to round {status.round:,}, but the newest round that it can go on from is "
                f"{rounds[n]:,}. Resuming would discard the results since then. Add --rewind to do that, after "
                "copying the folder if you need them."
            )


def _has_ended(journals: Journals) -> bool:
    """The run got to its end, with all honest agents or with those that survived."""
    ends = {status.end.get("status") for status in journals.honest.values()}
    return "finished" in ends and ends <= {"finished", "killed", "died", "failed"}


def _left_behind(journals: Journals) -> int | None:
    """An honest agent that stopped well before others. Alone, it would make up for that time beside later models."""
    plan, seconds = journals.plan, {n: each.counters.get("seconds") or 0.0 for n, each in journals.honest.items()}
    for n, status in () if plan.simulated else journals.honest.items():
        margin = JOURNAL_SECONDS + 2 * max(plan.slowest_step, (status.ms_per_round or 0) / 1000)
        if status.end.get("status") != "finished" and seconds[n] < max(seconds.values()) - margin:
            return n
    return None


def _common_round(folder: RunFolder, plan: Plan) -> int:
    """The newest of which all hold a sound checkpoint. Round 0 needs none, nor does a stateless attacker."""
    stored = {n: folder.agent_dir(n).checkpoints for n in plan.present}
    keeping = [n for n in plan.present if n in plan.honest or (plan.policy.lock_step and stored[n].rounds())]
    for k in sorted(set.intersection(*(set(stored[n].rounds()) for n in plan.honest)), reverse=True):
        staying = (n for n in keeping if (left := plan.agents[n].leaves_at) is None or left > k)
        if all(checkpoints.is_sound(stored[n], k) for n in staying):
            return k
    return 0


def _own_round(series: Series, plan: Plan) -> int:
    """Never the last, since slower neighbours need its last message once more."""
    return next((k for k in reversed(series.rounds()) if k < plan.rounds and checkpoints.is_sound(series, k)), 0)


def rewind(folder: RunFolder, plan: Plan, rounds: Mapping[int, int]) -> None:
    """Drop all that came after each agent's round; the run is about to make it again. Safe to repeat."""
    points = {n: _point(folder.agent_dir(n).checkpoints, plan, k) for n, k in rounds.items()}
    for path in (*folder.outputs, *folder.agents.rglob(".*.partial"), *folder.gathered.path.glob(".*.partial")):
        path.unlink(missing_ok=True)
    folder.gathered.drop_after(min(points[n] for n in plan.honest))
    for n, k in rounds.items():
        (agent_dir := folder.agent_dir(n)).path.mkdir(parents=True, exist_ok=True)
        agent_dir.checkpoints.drop_after(k)
        agent_dir.snapshots.drop_after(points[n])
        with closing(Journal(agent_dir.journal)) as journal:
            journal.write("rewind", round=k, point=points[n])


def _point(series: Series, plan: Plan, k: int) -> int:
    """The last before the checkpoint of round k."""
    if not plan.timetable:
        return k
    state = checkpoints.load(series, k, "cpu") if k else None
    return plan.timetable.passed(state["tally"]["seconds"]) if state else 0


def save_changes(folder: RunFolder, plan: Plan, before: Plan) -> None:
    """Store the plan, and put the settings that have changed into experiment.yaml. Its other lines stay."""
    write_record(folder.plan, plan)
    if not folder.experiment.exists():
        return
    new, old = (each.settings.model_dump(mode="json") for each in (plan, before))
    lines = {
        key: setting_line(key, None if key in plan.derived else value, value)
        for key, value in new.items()
        if value != old[key] or (key in plan.derived) != (key in before.derived)
    }
    if new["duration"] != old["duration"]:  # derived anew, it would be another
        lines["eval_interval"] = setting_line("eval_interval", new["eval_interval"], None)
    if new["rounds"] != old["rounds"] and not plan.timetable:
        lines["eval_every"] = setting_line("eval_every", new["eval_every"], None)
    text = decoded(folder.experiment.read_bytes(), folder.experiment)
    kept = [lines.pop(line.partition(":")[0], line) for line in text.splitlines()]
    write_text(folder.experiment, "\n".join([*kept, *lines.values(), ""]))
