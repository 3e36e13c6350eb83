"""`launch agent`: one agent in this process, tied to no launcher."""

import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from agent.config import AgentConfig
from agent.transport.kinds import TRANSPORTS
from byzmesh.core import LOG, BadInput, described, logging_to
from byzmesh.core.plugins import store
from byzmesh.runlog.records import AgentDir
from launcher.engines.script_child import run_in_child
from launcher.results import RunFailed
from launcher.terminal.following import LogFollower


def run_standalone(path: Path, wait: float = 0) -> None:
    """Run the agent whose folder or bundle.json is at `path`, waiting up to `wait` seconds for it to appear."""
    agent_dir = AgentDir(path.parent if path.is_file() else path)
    deadline = time.monotonic() + wait
    while not agent_dir.config.is_file() and time.monotonic() < deadline:
        time.sleep(0.2)
    if not agent_dir.config.is_file():
        raise BadInput(f"{agent_dir.path} holds no bundle.json. Name an agent's folder, such as DIR/agents/3.")
    config = AgentConfig.read(agent_dir.config)
    if not TRANSPORTS[config.network.transport].fault_tolerant:
        raise BadInput(f"One agent of a {config.network.transport} run cannot start alone. Use `launch resume`.")
    if not (agent_dir.secrets.is_file() and agent_dir.shard.is_dir()):
        raise BadInput(
            f"{agent_dir.path} lacks its secrets or its shard. If its run is over, use `launch resume`; "
            "otherwise copy the agent's whole folder."
        )
    store.refuse_untrusted(agent_dir.shard)
    if config.script:
        _run_script(agent_dir)
        return
    from agent.runtime.process import run_agent

    try:
        with logging_to(agent_dir.log):
            run_agent(agent_dir.path)
    except BadInput:
        raise
    except Exception as error:
        with suppress(OSError), logging_to(agent_dir.log):
            LOG.exception("Agent %d failed.", config.id)
        raise RunFailed(f"Agent {config.id} failed: {described(error)}. See {agent_dir.log}.") from error


def _run_script(agent_dir: AgentDir) -> None:
    """Its output goes to its log, and is shown too."""
    if agent_dir.journal.exists():
        found = f"The script in {agent_dir.path} has been started before, and byzmesh cannot restore its state."
        raise BadInput(f"{found} Plan the run again, and start all of its agents.")
    run_in_child("script", agent_dir.path, agent_dir, partial(LogFollower(agent_dir.log).copy_to, sys.stdout))
