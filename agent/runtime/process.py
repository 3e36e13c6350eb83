"""An operating-system process that runs one agent, or as a worker many."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from types import FrameType

from agent.runtime.config import AgentConfig
from agent.runtime.crew import crew_of
from agent.runtime.journal import Journal
from agent.runtime.runner import AgentRunner
from agent.transport.config import Secrets, WorkerConfig
from agent.transport.kinds import TRANSPORTS
from agent.transport.workers import WorkerHub
from attacks.context import Crash
from byzmesh.core.devices import pick_device
from byzmesh.core.files import read_record
from byzmesh.core.libc import schedule_as
from byzmesh.learning.numerics import numerics
from byzmesh.runlog.records import AgentDir, RunFolder

HEARTBEAT_SECONDS = 1.0
Cue = Callable[[], object]
"""Returns when it is worth calling on the neighbours."""


def run_agent(folder: Path, cue: Cue = tuple) -> None:
    """Run the agent whose configuration is in `folder` to its end. For the main thread of its own process."""
    _settle_in()
    agent_dir = AgentDir(folder)
    config = AgentConfig.read(agent_dir.config)
    secrets = read_record(agent_dir.secrets, Secrets) if TRANSPORTS[config.network.transport].secure else None
    take_part(config, agent_dir, secrets, cue, own_process=True)


def take_part(
    config: AgentConfig, agent_dir: AgentDir, provided: object, cue: Cue = tuple, own_process: bool = False
) -> None:
    """Run one agent in this thread. Its transport gets what is `provided`."""
    pick_device(
        config.training.hardware.device, config.slot
    )  # refuse before the journal says that the agent has started
    numerical_settings = numerics(
        config.training.hardware.threads, config.training.hardware.deterministic, own_process=own_process
    )
    with closing(Journal(agent_dir.journal)) as journal, numerical_settings:
        runner = AgentRunner.starting(config, agent_dir, journal)
        try:
            _start_heartbeat(runner)
            transport = TRANSPORTS[config.network.transport].load(config.network.policy.lock_step)
            runner.assemble(lambda *links: transport(*links, provided))
            cue()
            _play(runner)
        except BaseException as error:
            runner.abandon(error)
            if isinstance(error, Crash):
                os.kill(os.getpid(), signal.SIGKILL)
            raise


def run_worker(path: Path) -> None:
    """Run the worker whose configuration is this file to its end. For the main thread of its own process."""
    _settle_in()
    config = read_record(path, WorkerConfig)
    work(config, RunFolder(path.parents[2]), config.rank, own_process=True)


def work(config: WorkerConfig, folder: RunFolder, slot: int, store: object = None, own_process: bool = False) -> None:
    """Run a worker in this thread. It comes `slot`-th on its machine, and all its agents share that slot's GPU."""
    agent_dirs = map(folder.agent_dir, config.homes[config.rank])
    agents = [(replace(AgentConfig.read(each.config), slot=slot), each) for each in agent_dirs]
    common = agents[0][0]
    device, direct = (
        pick_device(common.training.hardware.device, slot),
        TRANSPORTS[common.network.transport].gpu_per_rank,
    )
    with (
        numerics(common.training.hardware.threads, common.training.hardware.deterministic, own_process=own_process),
        crew_of(agents) as crew,
    ):
        _start_heartbeat(crew.runners[-1])
        crew.play(WorkerHub(config, common.network, device if direct else None, store))


def _settle_in() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    schedule_as("SCHED_BATCH")  # a thread that wakes then waits its turn: a third fewer switches where cores are short


def _start_heartbeat(runner: AgentRunner) -> None:
    arguments = runner.agent_dir.journal, runner.config.network.slowdown
    threading.Thread(target=_heartbeat, args=arguments, daemon=True).start()


def _play(runner: AgentRunner) -> None:
    runner.begin()
    while (k := runner.next_round()) is not None:
        runner.timed(runner.agent.publish, k)
        runner.timed(runner.agent.absorb, k)
    runner.finish()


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
