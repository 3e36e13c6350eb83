"""Run every agent in this process, one after the other: no threads, no sockets, the same bits."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

import threadpoolctl

from agent.runtime.journal import Journal
from agent.runtime.runner import AgentRunner
from agent.transport.inproc import InprocHub, InprocTransport
from byzmesh.core import LOG, PluginFailed, logging_to
from byzmesh.learning.numerics import numerics
from byzmesh.runlog.evaluation.gather import Gatherer
from byzmesh.runlog.records import Plan, RunFolder
from launcher.engines.base import Ending, Engine
from launcher.engines.configs import ConfigBuilder
from launcher.terminal.display import Display


class InprocEngine(Engine):
    """Brings all honest agents to their `yield`, then the attackers, and then lets all go on."""

    def run(self, folder: RunFolder, plan: Plan, first_round: int, display: Display) -> Ending:
        gatherer, builder = Gatherer(folder), ConfigBuilder(plan, first_round)
        order = [*plan.honest, *(n for n in plan.present if n in plan.byzantine)]
        try:
            with ExitStack() as stack, numerics(plan.settings.threads, plan.settings.deterministic):
                # A user's script may have loaded more libraries, which agents in processes get with one thread.
                stack.enter_context(threadpoolctl.threadpool_limits(plan.settings.threads, user_api="blas"))
                journals = {n: stack.enter_context(closing(Journal(folder.agent_dir(n).journal))) for n in order}
                runners = [AgentRunner(builder.config(n), folder.agent_dir(n), journals[n]) for n in order]
                return _train(runners, range(first_round, plan.rounds), gatherer, display)
        finally:
            gatherer.gather_all()


def _train(runners: Sequence[AgentRunner], rounds: range, gatherer: Gatherer, display: Display) -> Ending:
    connect, runner = partial(InprocTransport, hub=InprocHub()), runners[0]
    try:
        for runner in runners:
            runner.assemble(connect)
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
        with suppress(OSError), logging_to(runner.agent_dir.log):
            LOG.exception("Agent %d failed.", runner.config.id)
        return Ending(cause=(isinstance(error, PluginFailed) and error.__cause__) or error)
    return Ending()


def _evaluate(runners: Sequence[AgentRunner], gatherer: Gatherer, display: Display) -> None:
    start = time.perf_counter()
    while gatherer.step():
        pass
    display.advance(gatherer.folder, gatherer.journals)
    for runner in runners:
        runner.recorder.discount(time.perf_counter() - start)
