"""Take a run folder back to the newest round that all its agents hold."""

import re
from contextlib import closing

from agent.runtime import checkpoints
from agent.runtime.journal import Journal
from byzmesh.core import BadInput
from byzmesh.core.files import write_record, write_text
from byzmesh.runlog.records import Journals, Plan, RunFolder


def refuse_if_running(folder: RunFolder, plan: Plan) -> None:
    """Raise `BadInput` if any agent is alive, even one that no launcher started."""
    for n, status in Journals(folder, plan).statuses.items():
        if status.state() == "running":
            raise BadInput(f"Agent {n} of {folder.path} is still running. Wait for it, or stop it first.")


def common_round(folder: RunFolder, plan: Plan) -> int:
    """The newest round of which all hold a sound checkpoint. Round 0 needs none, nor does a stateless attacker."""
    stored = {n: folder.agent_dir(n).checkpoints for n in plan.present}
    series = [each for n, each in stored.items() if n in plan.honest or each.rounds()]
    common = sorted(set.intersection(*(set(each.rounds()) for each in series)), reverse=True)
    return next((k for k in common if all(checkpoints.is_sound(each, k) for each in series)), 0)


def refuse_long_rewind(folder: RunFolder, plan: Plan, k: int) -> None:
    """After a stop, the common round is just behind the front. Far behind, resuming would undo real work."""
    front = Journals(folder, plan).front()
    if front - k > plan.max_drift + 3 * plan.settings.checkpoint_every:
        raise BadInput(
            f"Some agents got to round {front:,}, but the newest round that all of them hold is {k:,}. Resuming "
            "would discard the results since then. Add --rewind to do that, after copying the folder if you need them."
        )


def rewind(folder: RunFolder, plan: Plan, k: int) -> None:
    """Drop all that came after round k; the run is about to make it again. Safe to repeat."""
    for path in (*folder.outputs, *folder.agents.rglob(".*.partial"), *folder.gathered.path.glob(".*.partial")):
        path.unlink(missing_ok=True)
    folder.gathered.drop_after(k)
    for agent_dir in map(folder.agent_dir, plan.present):
        agent_dir.path.mkdir(parents=True, exist_ok=True)
        agent_dir.checkpoints.drop_after(k)
        agent_dir.snapshots.drop_after(k)
        with closing(Journal(agent_dir.journal)) as journal:
            journal.write("rewind", round=k)


def save_extension(folder: RunFolder, plan: Plan) -> None:
    """Store the plan, and put its new number of rounds into experiment.yaml."""
    write_record(folder.plan, plan)
    if folder.experiment.exists():
        text = folder.experiment.read_text(encoding="utf-8")
        write_text(folder.experiment, re.sub(r"(?m)^rounds:.*$", f"rounds: {plan.rounds}", text))
