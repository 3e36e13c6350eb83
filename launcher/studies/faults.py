"""Faults in a cell's run that its experiment did not ask for. They would enter a table as if they were results."""

from byzmesh.runlog.records import Journals, Plan, RunFolder
from launcher.results import Results


def unasked_fault(folder: RunFolder, results: Results) -> str:
    """What went wrong, or nothing."""
    if results.status == "finished":
        return ""
    plan = folder.read_plan()
    for n, status in Journals(folder, plan).statuses.items():
        state = status.state()
        if plan.agents[n].on_wire:
            continue
        if status.rejoined:
            return f"Agent {n} was started again."
        if state in ("killed", "died", "failed") or (n in plan.honest and state != "finished"):
            cause = f"{state} {status.end.get('error') or ''}".strip()
            return f"Agent {n} did not finish: {cause}"
    if results.status == "degraded" and not _asks_for_misses(plan) and not _is_only_silence(plan, results):
        return " ".join(["The run is degraded.", *results.summary["notes"][:1]])
    return ""


def _asks_for_misses(plan: Plan) -> bool:
    settings = plan.settings
    is_shaped = plan.simulated or settings.link or settings.round_timeout
    return bool(is_shaped) or any(agent.on_wire for agent in plan.agents)


def _is_only_silence(plan: Plan, results: Results) -> bool:
    """Whether all that was missed is the messages of attackers that finished: an attack may send nothing."""
    agents = results.summary["agents"]
    senders = {int(sender) for agent in agents for sender in agent["missed"]}
    if not senders or any(agents[n]["skipped"] for n in plan.honest):
        return False
    return all(n in plan.byzantine and agents[n]["status"] == "finished" for n in senders)
