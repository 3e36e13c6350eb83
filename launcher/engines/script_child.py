"""Run one agent's script in a child, for a process that has other work: a rank of torchrun, or `launch agent`."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from byzmesh.runlog.records import AgentDir
from byzmesh.runlog.records.journals import parse
from launcher.engines.children import Children, ServerLost
from launcher.results import RunFailed

STOP_SECONDS = 3.0
"""What a script gets for its own cleaning up, after an interrupt."""
POLL_SECONDS = 0.25


def run_in_child(job: str, path: Path, agent_dir: AgentDir, meanwhile: Callable[[], object] = tuple) -> None:
    """Returns once that has ended well. Raises `RunFailed`, with the agent's own error, if it has not."""
    with closing(Children()) as children:
        try:
            children.start("script", job, path, agent_dir.log)
            while children.running:
                children.poll(POLL_SECONDS)
                meanwhile()
        except KeyboardInterrupt:
            with suppress(ServerLost):
                children.stop(["script"], STOP_SECONDS)
            raise
        except ServerLost:
            raise RunFailed("The process that starts the script died, and the script with it.") from None
        code = children.exits["script"]
    records = parse(agent_dir.journal.read_bytes()) if agent_dir.journal.exists() else []
    end = next((record for record in records if record["event"] == "end"), {})
    if end.get("status") != "finished":
        lines = (end.get("error") or f"Its process ended with code {code}.").splitlines()
        raise RunFailed(
            f"The script's agent failed. {' '.join(dict.fromkeys([lines[0], lines[-1]]))} See {agent_dir.log}."
        )
