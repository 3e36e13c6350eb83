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

from agent.assembly import Connect, Life
from agent.bundle import Bundle, Home, Secrets
from agent.journal import Journal
from agent.learning.devices import pick_device
from agent.learning.flat import numerics
from agent.libc import schedule_as
from agent.storage import read_record
from agent.transport.distributed import join_group
from agent.transport.links import Links
from agent.transport.zeromq.links import ZmqLinks
from attacks.context import Crash

HEARTBEAT_SECONDS = 1.0


def run_agent(folder: Path, cue: Callable[[], object] = tuple) -> None:
    """Run the agent whose bundle is in `folder` to its end. For the main thread of its own process.

    `cue` returns when it is worth calling on the neighbours.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    schedule_as("SCHED_BATCH")  # a thread that wakes then waits its turn: a third fewer switches where cores are short
    home = Home(folder)
    run_bundle(read_record(home.bundle, Bundle), home, partial(_connect, cue), own_process=True)


def run_bundle(bundle: Bundle, home: Home, connect: Connect, own_process: bool = False) -> None:
    pick_device(bundle.training.device, bundle.slot)  # refuse before the journal says that the agent has started
    with (
        closing(Journal(home.journal)) as journal,
        numerics(bundle.threads, bundle.training.deterministic, own_process=own_process),
    ):
        life = Life(bundle, home, journal)
        try:
            threading.Thread(target=_heartbeat, args=(home.journal, bundle.network.slack), daemon=True).start()
            _take_part(life, connect)
        except BaseException as error:
            life.abandon(error)
            if isinstance(error, Crash):
                os.kill(os.getpid(), signal.SIGKILL)
            raise


def _take_part(life: Life, connect: Connect) -> None:
    agent, last = life.assemble(connect), life.bundle.rounds
    k = life.recorder.round
    if k < last:
        agent.links.open(k, life.rejoins)
    life.recorder.begin()
    while (k := agent.links.catch_up(k)) < last:
        life.timed(agent.publish, k)
        life.timed(agent.absorb, k)
        k += 1
    agent.links.close()
    life.recorder.end("finished", patience=agent.links.longest_wait())


def _connect(cue: Callable[[], object], bundle: Bundle, home: Home, model: Tensor) -> Links:
    if bundle.network.transport != "zmq":
        return join_group(bundle, model)
    links = ZmqLinks(bundle, model, read_record(home.secrets, Secrets))
    cue()
    return links


def _interrupt(number: int, frame: FrameType | None) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)  # a second signal must not cut the journal's last line
    raise KeyboardInterrupt


def _heartbeat(journal: Path, slack: float) -> None:
    """Keep the journal's modification time fresh, so that a reader can tell slow from stopped."""
    while True:
        time.sleep(HEARTBEAT_SECONDS * min(slack, 4))  # a reader allows 10 s
        with suppress(OSError):
            os.utime(journal)
