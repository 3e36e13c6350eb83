"""A clock for timeouts."""

import time
from collections.abc import Callable

Clock = Callable[[], float]


class Stopwatch:
    """Time spent listening. A gap in which this process did not run is not held against its peers."""

    def __init__(self, longest_tick: float, clock: Clock = time.monotonic) -> None:
        self.now = 0.0
        self._longest, self._clock, self._last = longest_tick, clock, clock()

    def resume(self) -> float:
        """Go on from here, without counting the time since the last tick."""
        self._last = self._clock()
        return self.now

    def ticked(self, least: float) -> bool:
        """Tick, if at least that many seconds have gone by."""
        if due := self._clock() - self._last >= least:
            self.tick()
        return due

    def tick(self) -> float:
        """Count the time since the last tick, and return the total."""
        last, self._last = self._last, self._clock()
        self.now += min(self._last - last, self._longest)
        return self.now
