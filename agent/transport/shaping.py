"""What a shaped link does to the messages on it."""

from dataclasses import dataclass

from byzmesh.core.streams import Draws


@dataclass(frozen=True)
class Shape:
    """The delay, loss and rate of a link."""

    delay: float = 0.0
    jitter: float = 0.0
    """Seconds: each delay is moved by a uniform draw within ± this."""
    loss: float = 0.0
    rate: float | None = None
    """Bits per second, in each direction."""

    @property
    def takes_time(self) -> bool:
        """Whether it holds messages back, and does not only lose them."""
        return bool(self.delay or self.jitter or self.rate)

    def longest(self, size: int) -> float:
        """The most seconds that `size` bytes take to arrive."""
        return self.delay + self.jitter + self.sending(size)

    def sending(self, size: int) -> float:
        """The seconds for which `size` bytes occupy the link."""
        return 8 * size / self.rate if self.rate else 0.0


class ShapedLink:
    """One direction of one edge. Its draws depend on the seed and the round alone, so they replay."""

    def __init__(self, shape: Shape, seed: int, sender: int, receiver: int) -> None:
        self.shape = shape
        self._draws = Draws(lambda rng, n: rng.random((n, 2)), seed, "link", sender, receiver)
        self._free_at = 0.0

    def loses(self, k: int) -> bool:
        """Whether round k's message is dropped."""
        return bool(self._draws.at(k)[0] < self.shape.loss)

    def arrival(self, k: int, size: int, now: float) -> float:
        """When round k's message arrives, behind those that were sent before it."""
        self._free_at = max(self._free_at, now) + self.shape.sending(size)
        return self._free_at + max(0.0, self.shape.delay + self.shape.jitter * float(2 * self._draws.at(k)[1] - 1))
