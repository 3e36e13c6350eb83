"""Take a run folder back to the newest checkpoints from which its agents can go on together."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from agent.runtime import checkpoints
from agent.runtime.journal import write_for
from byzmesh.core import BadInput
from byzmesh.core.files import write_record, write_text
from byzmesh.core.text import decoded
from byzmesh.runlog.records import Journals, Plan, RunFolder
from launcher.config.files import setting_line

KEPT_CHECKPOINTS = 3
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
            rounds = {n: _own_round(folder, n, plan) for n in plan.present}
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
    lacking = set(plan.honest)
    for k in reversed(_checkpoint_rounds(folder, plan.honest)):
        for n, entry in checkpoints.stored(folder, k, lacking).items():
            lacking.remove(n)
            yield checkpoints.state_of(entry, "cpu")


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


def _checkpoint_rounds(folder: RunFolder, agents: Collection[int]) -> list[int]:
    """Those of which any of these agents may have one."""
    return sorted({k for record_dir, _ in folder.record_dirs(agents) for k in record_dir.checkpoints.rounds()})


def _common_round(folder: RunFolder, plan: Plan) -> int:
    """The newest of which all hold a sound checkpoint. Round 0 needs none, nor does a stateless attacker."""
    keeping = {*plan.non_byzantine, *(_attackers_with_state(folder, plan) if plan.policy.lock_step else ())}
    for k in reversed(_checkpoint_rounds(folder, plan.honest)):
        staying = [n for n in keeping if (left := plan.agents[n].leaves_at) is None or left > k]
        if _are_sound(folder, k, staying):
            return k
    return 0


def _attackers_with_state(folder: RunFolder, plan: Plan) -> Iterator[int]:
    """Those whose newest checkpoint is torn, or holds more than counters. A run by the clock needs its time too."""
    newest: dict[int, int] = {}
    for record_dir, agents in folder.record_dirs(set(plan.present) - set(plan.non_byzantine)):
        for k in record_dir.checkpoints.rounds():
            newest |= {n: max(k, newest.get(n, 0)) for n in record_dir.checkpoints.holders(k, agents)}
    for k in set(newest.values()):
        ids = [n for n in newest if newest[n] == k]
        entries = checkpoints.stored(folder, k, ids)
        for n in ids:
            if plan.timetable or n not in entries or checkpoints.state_of(entries[n], "cpu").keys() != {"tally"}:
                yield n


def _are_sound(folder: RunFolder, k: int, agents: list[int]) -> bool:
    """Whether each agent has a sound checkpoint of round k. Only one file is in memory at a time."""
    found: set[int] = set()
    for record_dir, possible in folder.record_dirs(agents):
        found.update(record_dir.checkpoints.read(k, possible, checkpoints.FORMAT))
    return found.issuperset(agents)


def _own_round(folder: RunFolder, n: int, plan: Plan) -> int:
    """Never the last, since slower neighbours need its last message once more."""
    earlier = (k for k in reversed(_checkpoint_rounds(folder, [n])) if k < plan.rounds)
    return next((k for k in earlier if checkpoints.stored(folder, k, [n])), 0)


def rewind(folder: RunFolder, plan: Plan, rounds: Mapping[int, int]) -> None:
    """Drop all that came after each agent's round; the run is about to make it again. Safe to repeat."""
    points = _points(folder, plan, rounds)
    for path in (*folder.outputs, *folder.agents.rglob(".*.partial"), *folder.gathered.path.glob(".*.partial")):
        path.unlink(missing_ok=True)
    folder.gathered.drop_after(min(points[n] for n in plan.honest))
    for n, k in rounds.items():
        folder.agent_dir(n).checkpoints.drop_after(k)
        folder.agent_dir(n).snapshots.drop_after(points[n])
    for process_dir in folder.process_dirs():  # agents that share these files go back to one round
        process_dir.checkpoints.drop_after(rounds[plan.honest[0]])
        process_dir.snapshots.drop_after(min(points[n] for n in plan.honest))
    _drop_old_checkpoints(folder, plan)
    journals = Journals(folder, plan)
    if _repeats_privately(journals):
        for n in rounds:
            folder.agent_dir(n).ledger.unlink(missing_ok=True)
    told = [n for n in rounds if journals.statuses[n].journal.path.exists()]
    write_for(journals, "rewind", {n: {"round": rounds[n], "point": points[n]} for n in told})


def _repeats_privately(journals: Journals) -> bool:
    """Whether a private run will send the very messages of its lost rounds again, so that those count only once."""
    plan = journals.plan
    if not plan.privacy or plan.privacy.secret or not plan.policy.lock_step:
        return False
    for n in plan.non_byzantine:
        status = journals.statuses[n]
        has_missed = any(not plan.agents[int(m)].on_wire for m in status.counters.get("missed", ()))
        if has_missed or any(lost for _, lost in status.lost):
            return False
    return True


def _drop_old_checkpoints(folder: RunFolder, plan: Plan) -> None:
    """A process thins out only its own, and the next launch's have other folders."""
    old = _checkpoint_rounds(folder, plan.present)[:-KEPT_CHECKPOINTS]
    for process_dir in folder.process_dirs():
        for k in old:
            process_dir.checkpoints.at(k).unlink(missing_ok=True)


def _points(folder: RunFolder, plan: Plan, rounds: Mapping[int, int]) -> dict[int, int]:
    """By agent: the last before its checkpoint."""
    if not plan.timetable:
        return dict(rounds)
    points = dict.fromkeys(rounds, 0)
    for k in set(rounds.values()):
        for n, entry in checkpoints.stored(folder, k, [n for n in rounds if rounds[n] == k]).items():
            points[n] = plan.timetable.passed(checkpoints.state_of(entry, "cpu")["tally"]["seconds"])
    if plan.fault_tolerant or plan.simulated:
        return points
    return dict.fromkeys(points, min(points.values()))  # workers go on from the earliest of their clocks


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
