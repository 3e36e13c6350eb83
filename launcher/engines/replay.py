"""Play a run's agents again in this process, each round with just the messages that it had then."""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import cast

from agent.runtime.checking import CheckingRecorder, Differs
from agent.runtime.config import AgentConfig
from agent.runtime.runner import AgentRunner
from agent.transport.replayed import Demand, Key, ReplayTransport, Switchboard, used_in
from attacks.context import Crash
from byzmesh.core import BadInput, described
from byzmesh.runlog.evaluation.gather import Gatherer
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.records.lives import Life
from byzmesh.runlog.results.describe import listing
from launcher.engines.configs import ConfigBuilder
from launcher.engines.inproc import as_agents_compute
from launcher.results import ReplayDiffers, RunFailed
from launcher.terminal.display import Display

Turns = Iterator[tuple[int, Key | None]]
"""An agent's lives, which pause at each round, and wherever they lack a message."""
CAUSES = "A plug-in may depend on more than its inputs, or the libraries or the processor may be others than then."


class Replay:
    """`folder` is staged, and holds copies of the run's journals."""

    def __init__(self, folder: RunFolder, display: Display) -> None:
        self._folder, self._display, self._gatherer = folder, display, Gatherer(folder)
        self._plan, self._written = self._gatherer.plan, Counter[int]()
        self._builder: Callable[[int], ConfigBuilder] = cache(
            lambda rounds: ConfigBuilder(self._plan.with_settings(rounds=rounds), 0)
        )
        self._owed: dict[int, bool] = {}
        """By agent: whether anything that still counts lies ahead of it in this launch."""

    def run(self, launches: list[list[Life]]) -> None:
        """Raises `ReplayDiffers` at the first round that does not give the recorded model."""
        with as_agents_compute(self._plan):
            for lives in launches:
                self._launch(lives)
        self._gatherer.gather_all()

    def _launch(self, lives: list[Life]) -> None:
        """The lowest round goes first, so that a difference is met before all that follows from it."""
        rounds = next((life.trace.rounds for life in lives if life.trace), self._plan.rounds)
        configs = {life.agent: replace(self._builder(rounds).config(life.agent), run=life.run) for life in lives}
        own = {n: [life for life in lives if life.agent == n] for n in configs}
        board = Switchboard({n: _demand(own[n], configs[n]) for n in configs})
        turns = {n: self._live(own[n], configs[n], board) for n in configs}
        queue, blocked, differing = (
            [(-1, n) for n in sorted(turns)],
            dict[int, tuple[int, Key]](),
            list[tuple[int, int]](),
        )
        while queue and not (differing and queue[0][0] > min(differing)[0]):
            n = heapq.heappop(queue)[1]
            try:
                k, lacking = next(turns[n])
            except StopIteration:
                pass
            except Differs as difference:
                differing.append((difference.args[0], n))
            else:
                heapq.heappush(queue, (k, n)) if lacking is None else blocked.update({n: (k, lacking)})
            for m in board.served & blocked.keys():
                heapq.heappush(queue, (blocked.pop(m)[0], m))
            board.served.clear()
        if differing:
            raise _difference(differing)
        for (k, (sender, sent)), n in sorted((where, n) for n, where in blocked.items() if self._owed[n]):
            raise ReplayDiffers(
                f"The replay stops in round {k} at agent {n}: it used the message of round {sent} from agent {sender}, "
                f"which that agent does not send here. Its folder may be incomplete. {CAUSES}",
                k,
                n,
            )

    def _live(self, lives: list[Life], config: AgentConfig, board: Switchboard) -> Turns:
        agent_dir = self._folder.agent_dir(config.id)
        for life in (each for each in lives if each.ready or each.snapshots):
            recorder = CheckingRecorder(config, agent_dir, life, self._saved)
            runner = AgentRunner(config, agent_dir, recorder, life.first)
            runner.assemble(partial(ReplayTransport, board=board))
            steps, played = life.trace.steps if life.trace else [], 0
            transport = cast(ReplayTransport, runner.transport)
            try:
                for step in steps:
                    later = any(k > recorder.round for k in life.checkpoints)
                    self._owed[config.id] = bool(recorder.snapshots) or later or life is not lives[-1]
                    yield (k := step.round), None
                    if k != recorder.round:
                        runner.agent.jump(k)
                    transport.expect(step)
                    runner.timed(runner.agent.publish, k)
                    while lacking := transport.lacking():
                        yield k, lacking
                    played, recorder.expected = played + 1, step.fingerprint
                    runner.timed(runner.agent.absorb, k)
                if life.trace:
                    _last_word(runner, life.trace.upcoming, board)
            except Crash:
                pass
            except Differs:
                raise
            except Exception as error:
                if not (life.failed and played == len(steps)):  # an attacker's last step is recorded before it fails
                    raise RunFailed(
                        f"In the replay, agent {config.id} failed: {described(error, recorder.round)}"
                    ) from error
            if recorder.snapshots:
                raise BadInput(
                    f"The trace of agent {config.id} ends before round {recorder.snapshots[0][0]}. Restore it."
                )

    def _saved(self, point: int) -> None:
        self._written[point] += 1
        if self._written[point] == len(self._gatherer.journals.evaluable().get(point, ())):
            self._gatherer.gather_point(point)
            self._display.advance(self._folder, self._gatherer.journals)


def _last_word(runner: AgentRunner, k: int, board: Switchboard) -> None:
    """An agent that was stopped may have sent a round that it never finished."""
    if k != runner.recorder.round:
        runner.agent.jump(k)
    receivers = runner.transport.turn(k).receivers if k < runner.config.rounds else []
    if any(board.demands[m].wants(runner.config.id, k) for m in receivers if m in board.demands):
        runner.timed(runner.agent.publish, k)


def _demand(lives: list[Life], config: AgentConfig) -> Demand:
    demand, firsts = Demand(), [phase.first for phase in config.phases]
    for step in (step for life in lives if life.trace for step in life.trace.steps):
        if step.lags is None:
            demand.whole_rounds.add(step.round)
            continue
        phase = config.phases[bisect_right(firsts, step.round) - 1]
        sources = (
            phase.in_round(step.round, config.id, sampling) if (sampling := config.network.sampling) else phase
        ).sources
        if len(sources) != len(step.lags):
            raise BadInput(
                f"The trace of agent {config.id} does not fit the plan in round {step.round}. Restore both from a copy."
            )
        demand.messages.update((m, k) for m, k in used_in(step, sources).items() if k is not None)
    return demand


def _difference(differing: list[tuple[int, int]]) -> ReplayDiffers:
    k, n = min(differing)
    others = sorted(m for j, m in differing if j == k and m != n)
    also = f", and in that round also at {listing(others)}" * bool(others)
    return ReplayDiffers(f"The replay first differs from the run in round {k} at agent {n}{also}. {CAUSES}", k, n)
