"""Run every agent in this process, one after the other: no threads, no sockets, the same bits."""

from __future__ import annotations

import time
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from agent.runtime.journal import Journal
from agent.runtime.runner import AgentRunner
from agent.transport.inproc import InprocHub, InprocTransport
from byzmesh.learning.flat import numerics
from byzmesh.runlog.evaluation.gather import Gatherer
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.records.plan import Plan
from launcher.engines.configs import ConfigBuilder
from launcher.terminal.display import Display


class _Stopped(Exception):
    """An agent failed, and its journal says why."""


def run_inproc(folder: RunFolder, plan: Plan, first_round: int, display: Display) -> None:
    gatherer, builder = Gatherer(folder), ConfigBuilder(plan, first_round)
    order = [*plan.honest, *(n for n in plan.present if n in plan.byzantine)]
    try:
        with (
            ExitStack() as stack,
            numerics(plan.settings["threads"], plan.settings["deterministic"]),
            suppress(_Stopped),
        ):
            journals = {n: stack.enter_context(closing(Journal(folder.agent_dir(n).journal))) for n in order}
            runners = [AgentRunner(builder.config(n), folder.agent_dir(n), journals[n]) for n in order]
            _train(runners, range(first_round, plan.rounds), gatherer, display)
    finally:
        gatherer.gather_all()


def _train(runners: Sequence[AgentRunner], rounds: range, gatherer: Gatherer, display: Display) -> None:
    board = InprocHub(degree=max(len(each.weights) for runner in runners for each in runner.config.phases))
    runner = runners[0]
    try:
        for runner in runners:
            runner.assemble(lambda config, agent_dir, model: InprocTransport(config, model, board))
        for runner in runners:
            runner.recorder.begin()
        for k in rounds:
            for runner in runners:
                runner.timed(runner.agent.publish, k)
            for runner in runners:
                runner.timed(runner.agent.absorb, k)
            if (k + 1) % runner.config.eval_every == 0:
                _evaluate(runners, gatherer, display)
        for runner in runners:
            runner.recorder.end("finished")
    except BaseException as error:
        for other in runners:
            other.abandon(error if other is runner else KeyboardInterrupt())
        if not isinstance(error, Exception):
            raise
        with suppress(OSError):
            runner.agent_dir.log.write_text(traceback.format_exc(), encoding="utf-8")
        raise _Stopped from error


def _evaluate(runners: Sequence[AgentRunner], gatherer: Gatherer, display: Display) -> None:
    start = time.perf_counter()
    while gatherer.step():
        pass
    display.advance(gatherer.folder, gatherer.journals)
    for runner in runners:
        runner.recorder.discount(time.perf_counter() - start)
