"""The records of a run that the clock ends."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agent.runtime.config import AgentConfig
from agent.runtime.journal import Journal
from agent.runtime.recorder import Models, Recorder, State
from byzmesh.core.timing import ENDLESS, RunClock
from byzmesh.runlog.records import AgentDir


class TimedRecorder(Recorder):
    """Takes snapshots by the timetable. It keeps a copy of the model, since a point falls inside a later round."""

    def __init__(self, config: AgentConfig, agent_dir: AgentDir, journal: Journal, start: int = 0) -> None:
        super().__init__(config, agent_dir, journal, start)
        assert config.timetable is not None
        self._timetable = config.timetable
        self._held: Models = dict
        self._point_passed = False

    def begin(self, clock: RunClock, seconds: float | None = None) -> None:
        """The points before now are taken, or this agent missed them."""
        super().begin(clock, seconds)
        self.point = self._timetable.passed(clock.now()) if self.round or seconds else 0

    def snapshot(self, models: Models) -> None:
        """Hold this model for the points that pass before the next round ends."""
        self._hold(models)
        if self.round == 0:
            self._save(0, self._held, point=0)

    def note_time(self) -> None:
        """Save the points that have passed."""
        assert self._clock
        self._save_up_to(self._timetable.passed(self._clock.now()))

    def record(self, k: int, models: Models, state: State) -> None:
        """A round that ends after the run's time does not count."""
        if self._is_in_time():
            super().record(k, models, state)
            self._after_round(models, state)

    def jump(self, k: int, shown: Callable[[int], Models], state: State) -> None:
        """An endless run has no checkpoints to make up for at its end."""
        if self._is_in_time():
            if k == ENDLESS:
                self.round = k
            super().jump(k, shown, state)
            self._after_round(shown(k), state)

    def end(self, status: str, **facts: Any) -> None:
        """The last model stands for all points that are left."""
        if status == "finished":
            self._save_up_to(self._timetable.last)
        super().end(status, **facts)

    def _is_in_time(self) -> bool:
        self.note_time()
        return self.point < self._timetable.last

    def _after_round(self, models: Models, state: State) -> None:
        """Where agents differ in their rounds, they go on from equal times after a stop."""
        self._hold(models)
        passed, self._point_passed = self._point_passed, False
        if passed and self._config.checkpoint_every and not self._config.network.policy.lock_step:
            self._checkpoint(state())

    def _hold(self, models: Models) -> None:
        self._held = partial(dict, {name: model.clone() for name, model in models().items()}) if models else None

    def _save_up_to(self, last: int) -> None:
        for point in range(self.point + 1, last + 1):
            self._save(point, self._held, point=point)
            self._point_passed = True

    def _checkpoint(self, state: dict[str, Any], even_if_empty: bool = True) -> None:
        """Even an attacker without a state must know the time."""
        super()._checkpoint(state, even_if_empty)
