"""`launch agent`: one agent in this process, tied to no launcher."""

from __future__ import annotations

import time
import traceback
from contextlib import suppress
from pathlib import Path

from agent.bundle import Bundle, Home
from agent.errors import BadInput, described
from agent.storage import read_record
from launcher.results import RunFailed


def run_solo(path: Path, wait: float = 0) -> None:
    home = Home(path.parent if path.is_file() else path)
    deadline = time.monotonic() + wait
    while not home.bundle.is_file() and time.monotonic() < deadline:
        time.sleep(0.2)
    if not home.bundle.is_file():
        raise BadInput(f"{home.path} holds no bundle.json. Name an agent's folder, such as DIR/agents/3.")
    bundle = read_record(home.bundle, Bundle)
    if bundle.network.transport != "zmq":
        raise BadInput(f"One agent of a {bundle.network.transport} run cannot start alone. Use `launch resume`.")
    if not (home.secrets.is_file() and home.shard.is_dir()):
        raise BadInput(
            f"{home.path} lacks its secrets or its shard. If its run is over, use `launch resume`; "
            "otherwise copy the agent's whole folder."
        )
    from agent.process import run_agent

    try:
        run_agent(home.path)
    except BadInput:
        raise
    except Exception as error:
        with suppress(OSError), home.log.open("a", encoding="utf-8") as log:
            traceback.print_exc(file=log)
        raise RunFailed(f"Agent {bundle.id} failed: {described(error)}. See {home.log}.") from error
