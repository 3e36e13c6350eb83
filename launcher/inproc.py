"""Run every agent in this process, one after the other: no threads, no sockets, the same bits."""

from __future__ import annotations

import time
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from agent.assembly import Life
from agent.journal import Journal
from agent.learning.flat import numerics
from agent.transport.inproc import Board, InprocLinks
from launcher.bundles import Bundler
from launcher.console import Display
from runlog.folder import RunFolder
from runlog.gather import Gatherer
from runlog.plan import Plan


class _Stopped(Exception):
    """An agent failed, and its journal says why."""


def run_inproc(folder: RunFolder, plan: Plan, first_round: int, display: Display) -> None:
    gatherer, bundler = Gatherer(folder), Bundler(plan, first_round)
    order = [*plan.honest, *(n for n in plan.present if n in plan.byzantine)]
    try:
        with (
            ExitStack() as stack,
            numerics(plan.settings["threads"], plan.settings["deterministic"]),
            suppress(_Stopped),
        ):
            journals = {n: stack.enter_context(closing(Journal(folder.home(n).journal))) for n in order}
            lives = [Life(bundler.bundle(n), folder.home(n), journals[n]) for n in order]
            _train(lives, range(first_round, plan.rounds), gatherer, display)
    finally:
        gatherer.gather_all()


def _train(lives: Sequence[Life], rounds: range, gatherer: Gatherer, display: Display) -> None:
    board = Board(degree=max(len(each.weights) for life in lives for each in life.bundle.phases))
    life = lives[0]
    try:
        for life in lives:
            life.assemble(lambda bundle, home, model: InprocLinks(bundle, model, board))
        for life in lives:
            life.recorder.begin()
        for k in rounds:
            for life in lives:
                life.timed(life.agent.publish, k)
            for life in lives:
                life.timed(life.agent.absorb, k)
            if (k + 1) % life.bundle.eval_every == 0:
                _evaluate(lives, gatherer, display)
        for life in lives:
            life.recorder.end("finished")
    except BaseException as error:
        for other in lives:
            other.abandon(error if other is life else KeyboardInterrupt())
        if not isinstance(error, Exception):
            raise
        with suppress(OSError):
            life.home.log.write_text(traceback.format_exc(), encoding="utf-8")
        raise _Stopped from error


def _evaluate(lives: Sequence[Life], gatherer: Gatherer, display: Display) -> None:
    start = time.perf_counter()
    while gatherer.step():
        pass
    display.advance(gatherer.folder, gatherer.journals)
    for life in lives:
        life.recorder.discount(time.perf_counter() - start)
