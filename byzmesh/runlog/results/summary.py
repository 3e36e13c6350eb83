"""The facts of a run and its status, from the journals and the cached metrics alone."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from byzmesh.core import BadInput
from byzmesh.core.files import FORMAT
from byzmesh.runlog.records import AgentPlan, AgentStatus, Counters, Journals, Plan
from byzmesh.runlog.records.metrics import (
    PERSONAL,
    Evaluation,
    Facts,
    directions,
    meanings,
    own_columns,
    personal_metrics,
)
from byzmesh.runlog.results import leakage
from byzmesh.runlog.results.describe import listing
from byzmesh.runlog.results.health import Health
from byzmesh.runlog.results.own_models import figures
from byzmesh.runlog.results.pace import PACE, attackers_used, pace, timing_notes
from byzmesh.runlog.results.paths import without_folders
from byzmesh.runlog.results.spending import Spending
from byzmesh.runlog.results.trust import verdicts
from byzmesh.runlog.theory.theorems import diagnose

MAY_NAME_FILES: tuple[str, ...] = (
    "algorithm",
    "compress",
    "rule",
    "warnings",
    "notes",
    "diagnostics",
    "attack",
    "error",
)
MAY_NAME_FILES += ("passive_attack",)

FEW_OUTPUTS = 16


@dataclass(frozen=True)
class Outcome:
    """How a run came out. The built-in loop and a script each have their way to tell."""

    status: str
    round: int | None
    seconds: float | None
    figures: Facts
    last: Evaluation | None
    bytes_sent: int | None
    notes: list[str]
    left_behind: list[int] = field(default_factory=list)
    diagnostics: Facts | None = None


def summarize(plan: Plan, journals: Journals, evaluations: list[Evaluation], trust: list[Facts]) -> Facts:
    """The content of summary.json."""
    last = evaluations[-1] if evaluations else None
    agents, spending = agent_facts(plan, journals, last), Spending(journals)
    for agent in agents:
        agent |= spending.facts_of(agent["id"])
    health = _health(plan, evaluations)
    status = _status(plan, agents, last, journals, health)
    notes = [*fault_notes(plan, agents, journals), *_missing(journals, evaluations), *spending.notes()]
    # The first note of a run that was cut short is taken for the cause.
    if health and status not in ("failed", "interrupted"):
        notes += health.notes()
        # r2 is a mean over the outputs, and in a mask, one that hardly varies can take it below 0.
        if status != "running" and (plan.data.task.classes < FEW_OUTPUTS or plan.data.task.units):
            notes += health.unlearned()
        if status != "running" and plan.privacy:
            notes += health.drowned()
        notes += leakage.notes(plan, last)
    try:
        diagnostics = diagnose(plan, evaluations)
    except BadInput as error:  # a run of version 0.1.0 needs its rule and its schedule for that
        if not isinstance(error.__cause__, ImportError):
            raise
        diagnostics = None
        notes.append(f"The theorems' conditions are left out, since stored code no longer loads: {error.__cause__}.")
    figures = dict(health.last if health else dict.fromkeys(meanings(plan)))
    outcome = Outcome(
        status=status,
        round=journals.round(last.round) if last else None,
        seconds=journals.seconds(last.round) if last else None,
        figures=figures | ({"worst_site": _worst_site(agents)} if plan.by_site else {}) | spending.facts(),
        last=last,
        bytes_sent=journals.bytes_sent(last.round) if last else None,
        notes=notes,
        left_behind=health.left_behind if health else [],
        diagnostics=diagnostics,
    )
    return summary_of(plan, journals, agents, trust, outcome)


def summary_of(plan: Plan, journals: Journals, agents: list[Facts], trust: list[Facts], outcome: Outcome) -> Facts:
    """With what every kind of run has."""
    last = outcome.last
    round_times = [each.ms_per_round for each in journals.honest.values() if each.ms_per_round]
    if plan.script and len(round_times) < len(journals.honest):
        round_times = []  # some left before the timing began, so the rest had the machine to themselves
    summary = {
        "format": FORMAT,
        "status": outcome.status,
        "dataset": plan.data.name,
        "task": plan.data.task.name,
        "transport": plan.settings.transport,
        "algorithm": plan.settings.algorithm,
        "compress": plan.settings.compress,
        "gamma": plan.compression.gamma if plan.compression and plan.profile.aggregates else None,
        "rule": plan.settings.rule if plan.profile.aggregates else None,
        "sync": plan.settings.sync,
        "local": list(plan.settings.local),
        "round": outcome.round,
        "seconds": outcome.seconds,
        "clock": None if outcome.seconds is None else plan.clock,
        **outcome.figures,
        "left_behind": outcome.left_behind,
        "covers": list(last.covers) if last else [],
        "model_sha256": last.model_sha256 if last else None,
        "ms_per_round": statistics.median(round_times) if round_times else None,
        "bytes_sent": outcome.bytes_sent,
        "attackers_used": attackers_used(plan, agents),
        "lambda": plan.spectral_gap,
        "made_with": [each and asdict(each) for each in plan.made_with],
        "warnings": plan.warnings,
        "notes": outcome.notes,
        "trust": verdicts(trust),
        "diagnostics": outcome.diagnostics,
        "agents": agents,
    }
    for facts in (summary, *agents):
        facts |= without_folders({key: facts[key] for key in MAY_NAME_FILES if key in facts}, plan.settings)
    return summary


def planned(plan: Plan) -> Facts:
    """What a dry run has to say."""
    return {
        "format": FORMAT,
        "status": "planned",
        "dataset": plan.data.name,
        "lambda": plan.spectral_gap,
        "warnings": plan.warnings,
        "settings": plan.stated_settings,
        "directed": plan.directed,
        "edges": [list(edge) for edge in plan.edges],
        "agents": [{"id": agent.id, "role": agent.role, "samples": agent.samples} for agent in plan.agents],
    }


def agent_facts(plan: Plan, journals: Journals, last: Evaluation | None) -> list[Facts]:
    """The summary's entry for each agent."""
    agents = [_agent(plan, agent, journals.statuses.get(agent.id), last) for agent in plan.agents]
    for agent, name in zip(agents, plan.names, strict=False):
        agent["name"] = name
    return agents


def _agent(plan: Plan, agent: AgentPlan, status: AgentStatus | None, last: Evaluation | None) -> Facts:
    own = last.own.get(agent.id, {}) if last else {}
    state = status.state() if status else "absent"  # first, since it may read more of the journal
    counters = asdict(Counters()) | (status.counters if status else {})
    del counters["ledger"]  # only a private run shows one
    return {
        "id": agent.id,
        "role": agent.role,
        "attack": str(agent.attack) if agent.attack else None,
        **({"passive_attack": agent.listening and str(agent.listening.attack)} if plan.listeners else {}),
        "pid": status.pid if status else None,
        "status": state,
        "error": status.end.get("error") if status else None,
        "rounds": status.round if status else 0,
        "samples": agent.samples,
        **counters,
        **(pace(status.round, counters, plan) if status and agent.role == "honest" else dict.fromkeys(PACE)),
        **site_of(plan, agent.id),
        **{name: own.get(name) for name in own_columns(plan)},
    }


def site_of(plan: Plan, n: int) -> Facts:
    """The column `site` of an agent, if agents hold sites."""
    site = plan.agents[n].site
    return {"site": None if site is None else plan.data.site_names[site]} if plan.by_site else {}


def _worst_site(agents: list[Facts]) -> str | None:
    """That on whose test rows its own agent has the highest loss."""
    tested = [agent for agent in agents if agent["site_test_loss"] is not None]
    return max(tested, key=lambda agent: agent["site_test_loss"])["site"] if tested else None


def _health(plan: Plan, evaluations: list[Evaluation]) -> Health | None:
    if not evaluations:
        return None
    first, last = evaluations[0], evaluations[-1]
    start = figures(plan, first) if first.round == 0 else {}
    personal = {f"{PERSONAL}test_{name}": better for name, better in personal_metrics(plan).items()}
    return Health(start, figures(plan, last), last.own, directions(plan), personal if plan.settings.local else {})


def _status(plan: Plan, agents: list[Facts], last: Evaluation | None, journals: Journals, health: Health | None) -> str:
    honest = {agents[n]["status"] for n in plan.honest}
    if "running" in honest:
        return "running"
    if any(agents[n]["status"] == "failed" for n in (*plan.byzantine, *plan.listeners)):
        return "failed"  # the experiment did not have the attack that it names
    if plan.server is not None and agents[plan.server]["status"] in ("failed", "killed", "died"):
        return "failed"
    if "finished" not in honest:
        if not plan.fault_tolerant and any(agent["status"] == "killed" for agent in agents):
            return "failed"  # the launcher stopped the others, since they could not go on
        return "failed" if "failed" in honest or honest == {"killed"} else "interrupted"
    if last is None or last.round < plan.last_point:
        return "interrupted"
    if health and health.diverged:
        return "diverged"
    whole = honest == {"finished"} and len(last.covers) == len(journals.expected(last.round))
    return "finished" if whole and not any(timing_faults(plan, agents, journals)) else "degraded"


def timing_faults(plan: Plan, agents: list[Facts], journals: Journals) -> Iterator[str]:
    """Ways in which timing shaped the result, beyond what the policy asks for."""
    misses, lock_step = Counter[int](), plan.policy.lock_step
    for n in plan.non_byzantine if lock_step else ():
        misses.update({int(m): count for m, count in agents[n]["missed"].items() if int(m) not in plan.byzantine})
    if misses:
        repeats = "nothing" if plan.script else "only `launch replay`"
        senders = ", ".join(f"{count} from agent {sender}" for sender, count in sorted(misses.items()))
        yield f"Honest agents missed honest messages ({senders}), so {repeats} repeats this run."
    for n in plan.non_byzantine if plan.policy.bounds_drift else ():
        if agents[n]["skipped"]:
            yield f"Agent {n} ({agents[n]['role']}) skipped {agents[n]['skipped']} rounds to catch up."
    for n in () if plan.policy.bounds_drift else (n for n, status in journals.honest.items() if status.rejoined):
        yield f"Agent {n} (honest) was started again, and lost its rounds since its last checkpoint."
    for n in plan.byzantine:
        missed = agents[n]["missed"] or any(agents[m]["missed"].get(str(n)) for m in plan.non_byzantine)
        if not plan.agents[n].on_wire and (missed if lock_step else agents[n]["status"] in ("killed", "died")):
            yield f"Agent {n} (byzantine) was out of step or gone, so its attack did not run in every round."


def _non_finite(journals: Journals) -> Iterator[str]:
    found = [(k, n, who, size) for n, each in journals.statuses.items() for who, (k, size) in each.non_finite.items()]
    for who in dict.fromkeys(each[2] for each in sorted(found)):
        k, n, _, size = min(each for each in found if each[2] == who)
        effect = (
            "That made the agent diverge." if n not in journals.plan.byzantine else "Its victims refuse such messages."
        )
        cause = f"{who} returned NaN or infinity in round {k} at agent {n}"
        yield f"{cause}, from finite inputs that reached {size:.3g} at most. {effect}"


def fault_notes(plan: Plan, agents: list[Facts], journals: Journals) -> Iterator[str]:
    """On agents that ended early, values that were not finite, and timing."""
    ends: dict[tuple[str, str, str], list[int]] = {}
    for agent in sorted(agents, key=lambda agent: agent["status"] != "killed"):  # the likely cause first
        if agent["status"] in ("failed", "killed") and agent["error"]:
            ends.setdefault((agent["role"], agent["status"], agent["error"]), []).append(agent["id"])
    for (role, status, error), ids in ends.items():
        yield f"Agent{'s' * (len(ids) > 1)} {listing(ids)} ({role}) {status}: {error}"
    told = {n for ids in ends.values() for n in ids}
    for agent in (agents[n] for n in plan.honest if n not in told) if journals.finished() else ():
        if agent["status"] not in ("finished", "running"):
            yield f"Agent {agent['id']} (honest) did not finish: {agent['status']} after round {agent['rounds']}."
    yield from _non_finite(journals)
    yield from timing_faults(plan, agents, journals)
    yield from timing_notes(plan, agents)


def _missing(journals: Journals, evaluations: list[Evaluation]) -> Iterator[str]:
    if partial := [e for e in evaluations if len(e.covers) < len(journals.expected(e.round))]:
        lacking = sorted({n for e in partial for n in journals.expected(e.round) if n not in e.covers})
        first, final = (journals.round(e.round) for e in (partial[0], partial[-1]))
        yield (
            f"From round {first} to {final} metrics cover only the honest agents that "
            f"survived with a sound snapshot. Left out: {', '.join(map(str, lacking))}."
        )
    if unread := journals.evaluable().keys() - {e.round for e in evaluations}:
        yield f"{len(unread)} saved round(s) are not evaluated yet. `launch report` on this folder does that."
