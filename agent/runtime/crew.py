"""Agents that share one process, and take turns in it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from agent.runtime.config import AgentConfig
from agent.runtime.exchange import Connect
from agent.runtime.journal import Journal, SharedJournal
from agent.runtime.runner import AgentRunner
from agent.transport.inproc import InprocHub, InprocTransport
from byzmesh.core import LOG, logging_to
from byzmesh.runlog.records import AgentDir


class Crew:
    """The attackers come first among the `runners`."""

    def __init__(self, runners: Sequence[AgentRunner]) -> None:
        self.runners, self._unfinished = runners, dict.fromkeys(runners)
        self.current: AgentRunner | None = None
        """The one whose turn it is, and so the one to blame for an error."""

    def play(self, hub: InprocHub, evaluate: Callable[[], object] = tuple) -> None:
        """In lock-step: bring all honest agents to their `yield`, let the attackers answer, and let all go on."""
        self.begin(partial(InprocTransport, hub=hub), hub.open)
        attackers = [runner for runner in self.runners if runner.config.attacker]
        honest, last = self.runners[len(attackers) :], self.runners[-1]
        point = last.recorder.point
        while (k := last.next_round()) is not None:
            for runner in self._turns(self.runners):
                runner.timed(runner.agent.publish, k)
            for forged, runners in ((False, attackers), (True, honest)):
                self._exchange(hub, k, forged)
                for runner in self._turns(runners):
                    runner.timed(runner.agent.absorb, k)
            if point != (point := last.recorder.point):
                evaluate()
        hub.close()
        for runner in self.runners:
            self.finish(runner)

    def begin(self, connect: Connect, meet: Callable[[], object] = tuple) -> None:
        """Put all agents together, `meet` other processes, and start the clocks."""
        for runner in self._turns(sorted(self.runners, key=lambda runner: runner.config.attacker is not None)):
            runner.assemble(connect)
        meet()
        for runner in self._turns(self.runners):
            runner.begin()

    def finish(self, runner: AgentRunner) -> None:
        """This one has played its last round."""
        self.current = runner
        runner.finish()
        del self._unfinished[runner]

    def abandon(self, error: BaseException) -> None:
        """Close the journals of all that have not finished, and log the error of the one to blame."""
        try:
            self._close_journals(error)
        finally:
            self._close_journals(error)  # the launcher's signal may have cut that short; a second one is ignored
        if self.current and isinstance(error, Exception):
            with suppress(OSError), logging_to(self.current.agent_dir.log):
                LOG.exception("Agent %d failed.", self.current.config.id)

    def _close_journals(self, error: BaseException) -> None:
        for runner in list(self._unfinished):
            runner.abandon(error if runner is self.current else KeyboardInterrupt())
            del self._unfinished[runner]

    def _turns(self, runners: Sequence[AgentRunner]) -> Iterator[AgentRunner]:
        for runner in runners:
            self.current = runner
            yield runner
        self.current = None

    def _exchange(self, hub: InprocHub, k: int, forged: bool) -> None:
        waited = hub.exchange(k, forged)
        for runner in self.runners if waited else ():
            runner.recorder.counters.wait_seconds += waited


@contextmanager
def crew_of(agents: Sequence[tuple[AgentConfig, AgentDir]]) -> Iterator[Crew]:
    """Start these agents' journals. The last one's lock stands for all, so that thousands need one open file."""
    *others, (config, agent_dir) = sorted(agents, key=lambda agent: agent[0].attacker is None)
    with closing(Journal(agent_dir.journal)) as journal:
        runners = [AgentRunner.starting(*other, SharedJournal(other[1].journal, config.id)) for other in others]
        crew = Crew([*runners, AgentRunner.starting(config, agent_dir, journal)])
        try:
            yield crew
        except BaseException as error:
            crew.abandon(error)
            raise
