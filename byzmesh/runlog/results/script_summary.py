"""The facts and the status of a script's run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from byzmesh.core.timing import ENDLESS
from byzmesh.runlog.records import Evaluation, Journals, Plan
from byzmesh.runlog.records.metrics import Facts
from byzmesh.runlog.results.describe import listing
from byzmesh.runlog.results.headline import CALL
from byzmesh.runlog.results.script_rows import ScriptRows
from byzmesh.runlog.results.summary import Outcome, agent_facts, fault_notes, summary_of, timing_faults

FEW = 0.9
"""An agent that played less than this share of another's rounds has left early."""
MOST_STRAY_STEPS = 8
"""An optimizer of something else, such as a temperature, may well step a few times between two rounds."""


def with_script_facts(plan: Plan, journals: Journals) -> Plan:
    """With what the scripts have told by now: the shards of their first call of `shard`, and γ."""
    shards = {n: status.script.shards[0] for n, status in journals.statuses.items() if status.script.shards}
    classes = next((shard.classes for n, shard in shards.items() if n in journals.honest), [])
    holders = plan.honest if plan.settings.holders == "honest" else shards
    counts = {n: shard.counts for n, shard in shards.items() if n in holders and len(shard.counts) == len(classes)}
    agents = [replace(agent, class_counts=counts.get(agent.id, [0] * len(classes))) for agent in plan.agents]
    gamma = next((status.script.gamma for status in journals.honest.values() if status.script.gamma), None)
    compression = replace(plan.compression, gamma=gamma) if plan.compression and gamma else plan.compression
    return replace(plan, agents=agents, data=replace(plan.data, class_names=classes), compression=compression)


def disagreement(journals: Journals) -> str:
    """What the honest agents' scripts should have in common, and have not. Empty if all is well."""
    return _unlike_data(journals) or _unlike_starts(journals)


def _unlike_starts(journals: Journals) -> str:
    told = [(n, each.script.set_late) for n, each in journals.honest.items() if each.script.set_late is not None]
    for (m, theirs), (n, own) in pairwise(told):
        if unlike := [name for name in theirs | own if theirs.get(name) != own.get(name)]:
            return (
                f"The script sets {unlike[0]} again after attach, so agents {m} and {n} start from different models. "
                "Initialize or load the model before attach. If its first batch initializes it, pass that before too."
            )
    return ""


def _unlike_data(journals: Journals) -> str:
    """Why the shards are no partition of one data set. Empty if they are."""
    shards = {n: status.script.shards for n, status in journals.honest.items()}
    first = max(shards, key=lambda n: len(shards[n]))
    for n, own in shards.items():
        for mine, theirs in zip(own, shards[first], strict=False):
            if (mine.available, mine.checksum) != (theirs.available, theirs.checksum):
                return (
                    f"Agents {first} and {n} gave shard different data, so their shards may overlap. Give all the same "
                    "samples in the same order: draw any split under mesh.run_seed, and before attach."
                )
    return ""


def summarize_script(
    plan: Plan, journals: Journals, rows: ScriptRows, last: Evaluation | None, trust: list[Facts]
) -> Facts:
    """The content of summary.json. A figure is the mean of what the honest agents logged last."""
    agents = agent_facts(plan, journals, None)
    for n in plan.honest:
        agents[n]["logged"] = rows.last_values(n)
    counters = [status.counters for status in journals.honest.values() if status.counters]
    problem = disagreement(journals) or _unplayed(journals, agents)
    figures = rows.finals() | {"consensus_error": last.average["consensus_error"] if last else None}
    losses = [column for column in rows.columns.values() if "loss" in column.lower()]
    has_diverged = bool(last) and (figures["consensus_error"] is None or any(figures[each] is None for each in losses))
    status = "failed" if problem else _status(plan, agents, journals, last, has_diverged)
    notes = [*_first_failure(agents, journals), *filter(None, [problem])]
    if status != "failed":
        notes += [*fault_notes(plan, agents, journals), *_remarks(plan, agents, journals, status)]
    outcome = Outcome(
        status=status,
        round=journals.front() if last or rows.points else None,
        seconds=max((each.get("seconds") or 0.0 for each in counters), default=None),
        figures={CALL: len(rows.points), **figures},
        last=last,
        bytes_sent=sum(each["bytes_sent"] for each in counters),
        notes=notes,
    )
    return summary_of(plan, journals, agents, trust, outcome)


def _unplayed(journals: Journals, agents: list[Facts]) -> str:
    if any(agents[n]["status"] != "finished" for n in journals.honest) or journals.front():
        return ""
    return (
        "No agent played a round: no optimizer of the attached model took --local-steps steps, and mix was not "
        "called. Call attach before the loop, with the optimizer that the loop uses."
    )


def _status(plan: Plan, agents: list[Facts], journals: Journals, last: Evaluation | None, has_diverged: bool) -> str:
    honest = {agents[n]["status"] for n in plan.honest}
    if "running" in honest:
        return "running"
    was_killed = any(agent["status"] == "killed" for agent in agents)
    if any(agent["status"] == "failed" for agent in agents) or (was_killed and "interrupted" in honest):
        return "failed"
    if "interrupted" in honest or last is None:
        return "failed" if honest == {"killed"} else "interrupted"
    if has_diverged:
        return "diverged"
    is_whole = honest == {"finished"} and len(last.covers) == len(plan.honest)
    return "finished" if is_whole and not any(timing_faults(plan, agents, journals)) else "degraded"


def _first_failure(agents: list[Facts], journals: Journals) -> Iterator[str]:
    """Later ones may be its doing, and are often the same."""
    ended = [n for n in journals.statuses if agents[n]["status"] in ("failed", "killed") and agents[n]["error"]]
    if not any(agents[n]["status"] == "failed" for n in ended) and journals.finished():
        return
    ended.sort(key=lambda n: journals.statuses[n].end["time"])
    for n in ended[:1]:
        yield f"Agent {n} ({agents[n]['role']}) {agents[n]['status']}: {agents[n]['error']}"
    if ended[1:]:
        yield f"Agent(s) {listing(sorted(ended[1:]))} failed after that. Each has its own log."


def _outlasts_its_neighbours(plan: Plan, agents: list[Facts], n: int) -> bool:
    theirs = [agents[m]["rounds"] for m in plan.agents[n].weights if m in plan.honest]
    return plan.cooperates and bool(theirs) and max(theirs) < FEW * agents[n]["rounds"]


def _remarks(plan: Plan, agents: list[Facts], journals: Journals, status: str) -> Iterator[str]:
    if status not in ("finished", "diverged", "degraded"):
        return
    honest, front = journals.honest, journals.front()
    if not any(each.script.shards for each in honest.values()):
        yield "The script never called mesh.shard, so each agent trained on all that it loaded."
    if not any(each.script.rows for each in honest.values()):
        yield "The script never called mesh.log, so this run has no figures but the consensus."
    if idle := [n for n in honest if not agents[n]["rounds"]]:
        yield f"The script of agent(s) {listing(idle)} ended before its first round."
    if strays := [n for n, each in honest.items() if each.script.stray_steps > MOST_STRAY_STEPS]:
        yield (
            f"After its last round, the script of agent(s) {listing(strays)} trained on, but nothing of the attached "
            "model. No round followed those steps, and model.pt lacks them. If that is a copy, train the model itself."
        )
    if on_the_cpu := [n for n, each in honest.items() if each.script.left_gpu_idle and agents[n]["rounds"]]:
        yield (
            f"Under --device {plan.settings.device}, the script of agent(s) {listing(on_the_cpu)} trained on the CPU. "
            "Move the model and each batch to mesh.device, as in model.to(mesh.device), or leave --device out."
        )
    if outlasting := [n for n in honest if _outlasts_its_neighbours(plan, agents, n)]:
        note = f"The script of agent(s) {listing(outlasting)} ran on after those of all honest neighbours had ended, so"
        note += " the last figures lack their help."
        sizes = [sum(plan.agents[n].class_counts) for n in honest]
        if min(sizes) < FEW * max(sizes):
            note += " Shards of one size, as from --partition dirichlet-equal, end together."
        yield note
    for n in plan.byzantine:
        attacker = agents[n]
        last = max((agents[m]["rounds"] for m in honest if n in plan.agents[m].weights), default=0)
        is_cut_short = attacker["status"] == "finished" and plan.agents[n].leaves_at is None and not plan.profile.silent
        if is_cut_short and attacker["rounds"] < FEW * last:
            yield (
                f"The script of attacker {n} ended after {attacker['rounds']:,} of its victims' {last:,} rounds, and "
                "its attack with it. Shards of one size, as from --partition dirichlet-equal, keep it there."
            )
    if plan.rounds != ENDLESS and front > plan.rounds:
        yield f"The script played {front:,} rounds, but the run was set up for --rounds {plan.rounds:,}. Raise that."
