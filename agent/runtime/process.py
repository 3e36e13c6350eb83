"""One agent as an operating-system process."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from types import FrameType

from torch import Tensor

from agent.runtime.config import AgentConfig, AgentDir, Secrets
from agent.runtime.journal import Journal
from agent.runtime.runner import AgentRunner, Connect
from agent.transport.base import Transport
from agent.transport.distributed import join_group
from agent.transport.zeromq.transport import ZmqTransport
from attacks.context import Crash
from byzmesh.core.devices import pick_device
from byzmesh.core.files import read_record
from byzmesh.core.libc import schedule_as
from byzmesh.learning.flat import numerics

HEARTBEAT_SECONDS = 1.0


def run_agent(folder: Path, cue: Callable[[], object] = tuple) -> None:
    """Run the agent whose bundle is in `folder` to its end. For the main thread of its own process.

    `cue` returns when it is worth calling on the neighbours.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    schedule_as("SCHED_BATCH")  # a thread that wakes then waits its turn: a third fewer switches where cores are short
    agent_dir = AgentDir(folder)
    run_bundle(read_record(agent_dir.config, AgentConfig), agent_dir, partial(_connect, cue), own_process=True)


def run_bundle(config: AgentConfig, agent_dir: AgentDir, connect: Connect, own_process: bool = False) -> None:
    pick_device(config.training.device, config.slot)  # refuse before the journal says that the agent has started
    with (
        closing(Journal(agent_dir.journal)) as journal,
        numerics(config.threads, config.training.deterministic, own_process=own_process),
    ):
        runner = AgentRunner(config, agent_dir, journal)
        try:
            threading.Thread(target=_heartbeat, args=(agent_dir.journal, config.network.slowdown), daemon=True).start()
            _take_part(runner, connect)
        except BaseException as error:
            runner.abandon(error)
            if isinstance(error, Crash):
                os.kill(os.getpid(), signal.SIGKILL)
            raise


def _take_part(runner: AgentRunner, connect: Connect) -> None:
    agent, last = runner.assemble(connect), runner.config.rounds
    k = runner.recorder.round
    if k < last:
        agent.links.open(k, runner.rejoins)
    runner.recorder.begin()
    while (k := agent.links.catch_up(k)) < last:
        runner.timed(agent.publish, k)
        runner.timed(agent.absorb, k)
        k += 1
    agent.links.close()
    runner.recorder.end("finished", patience=agent.links.longest_wait())


def _connect(cue: Callable[[], object], config: AgentConfig, agent_dir: AgentDir, model: Tensor) -> Transport:
    if config.network.transport != "zmq":
        return join_group(config, model)
    links = ZmqTransport(config, model, read_record(agent_dir.secrets, Secrets))
    cue()
    return links


def _interrupt(number: int, frame: FrameType | None) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)  # a second signal must not cut the journal's last line
    raise KeyboardInterrupt


def _heartbeat(journal: Path, slowdown: float) -> None:
    """Keep the journal's modification time fresh, so that a reader can tell slow from stopped."""
    while True:
        time.sleep(HEARTBEAT_SECONDS * min(slowdown, 4))  # a reader allows 10 s
        with suppress(OSError):
            os.utime(journal)
