"""The interface of every delivery."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from agent.config import AgentConfig, AgentPhase
from agent.delivery.layout import BEFORE, Layout
from attacks.context import Wire
from byzmesh.algorithms.messages import Field, Message
from byzmesh.core import Array
from byzmesh.core.timing import RunClock
from byzmesh.runlog.records import Counters
from byzmesh.runlog.records.traces import Lags


class Arrived(NamedTuple):
    """The inboxes of G honest agents with D sources each."""

    rows: Callable[[str], Array]
    """A field, of the shape (G, D, ...). The caller may overwrite it: another call gives it afresh."""
    valid: NDArray[np.bool_] | None
    """False where no sound message came, and the row holds anything. None if all did."""
    ages: NDArray[np.int64] | None = None
    """Outside lock-step, how many rounds old each row is."""


class Heard(NamedTuple):
    """What reached an attacker."""

    rows: Mapping[str, Array]
    """By field, a matrix that others may share."""
    places: dict[int, int]
    """By source whose message is sound, in id order: its row."""
    missed: Collection[int]
    """The sources from which nothing came."""


class Delivery(ABC):
    """Carries the messages of the agents that go through their rounds together in one process.

    An honest agent has a place, which is its index among the honest `configs`. A block's places are a slice.
    """

    is_asynchronous = False
    """Agents go at their own pace, so that to jump over rounds is no fault."""
    clock: RunClock
    phases: dict[int, AgentPhase]
    """By agent, its links in the present round."""
    sent: dict[str, Array]
    """By field, a copy of each place's latest message."""
    public: dict[str, Array]
    """Those messages as the neighbours have them. They differ only in the `compressed` fields."""

    def __init__(self, configs: Sequence[AgentConfig], model: Tensor) -> None:
        """`model` is the common starting model, on the device where the messages are kept."""
        fields, compression = configs[0].profile.fields, configs[0].compression
        self.layout = Layout(fields, len(model))
        self._tap_layout = Layout([*fields, Field(BEFORE)], len(model))
        self.compressed = [field.name for field in fields if compression and field.is_compressible]
        self.gamma = compression.gamma if compression else 1.0
        """In a compressed field, the share of the rule's pull that an agent follows."""
        self.lags: dict[int, Lags] = {}
        """By agent that lacked any message of the present round: what it used, as a trace has it."""
        self.origins: dict[int, int] = {}
        """If it is asynchronous, by source: the round of the message that was last received."""
        self.departed = set[int]()
        """In an open-ended run, the sources that were found to have left. They are sent nothing more."""

    def open(self, k: int, rejoins: bool = False) -> None:  # noqa: B027
        """Meet the other processes, within the start timeout. Round k comes first."""

    def send_opening(self, payload: memoryview, receivers: list[int]) -> None:
        """In an open-ended run, before `open`: send other processes a message of any size."""
        raise NotImplementedError

    def receive_opening(self, sender: int) -> memoryview | None:
        """The next such message. None if that agent has left, or does not send it within the start timeout."""
        raise NotImplementedError

    def start_from(self, model: Tensor) -> None:  # noqa: B027
        """Before `open`: this is the common starting model, and not the one that was given at first."""

    def leave(self, k: int) -> None:
        """In an open-ended run, before `close`: this process sends nothing from round k on."""
        raise NotImplementedError

    def common_time(self, seconds: float) -> float:
        """The time from which the clock goes on, if this process's checkpoints were taken at these seconds."""
        return seconds

    def went_on(self, k: int) -> bool:
        """For an agent that is started again at round k: whether the run has gone on without it."""
        return False

    def is_over(self) -> bool:
        """Asked before each round: whether the run's time is up, or nobody is left to play with."""
        return self.clock.is_up()

    def catch_up(self, k: int) -> int:
        """The round to play next: k, unless the neighbours have gone on."""
        return k

    def is_left_alone(self, k: int) -> bool:
        """Whether from round k on there is nothing to wait for, so that rounds would be counted without end."""
        return False

    @abstractmethod
    def turn(self, k: int) -> None:
        """Take up the links of round k. An agent's phase is the same object for as long as its links stay."""

    @abstractmethod
    def remember(self, places: slice, models: Array) -> None:
        """These honest agents start the round from these models."""

    @abstractmethod
    def publish(self, k: int, places: slice, message: Message) -> None:
        """Send these honest agents' messages to their neighbours and taps. One agent's needs no leading axis."""

    @abstractmethod
    def deliver(self, k: int, forged: bool) -> Iterator[object]:
        """All honest agents here have sent, or else all attackers have. Bring what the other side waits for.

        It yields for as long as that has to come from another loop of this process.
        """

    @abstractmethod
    def hear(self, k: int, attacker: int) -> Heard:
        """What an attacker has of this exchange."""

    @abstractmethod
    def send(self, k: int, links: Sequence[tuple[int, int]], message: Message, silent: Collection[int]) -> None:
        """Send a row of `message` over each link from an attacker to a victim, except at the `silent` places."""

    @abstractmethod
    def receive(self, k: int, agents: Sequence[int]) -> Arrived:
        """What these honest agents, who have equally many sources, have of this exchange."""

    def settle(self) -> None:  # noqa: B027
        """Bring the agents' counters up to date."""

    def start_afresh(self, k: int, place: int, model: Tensor) -> None:  # noqa: B027
        """After round k an agent goes on from a model that has nothing to do with what it last sent."""

    def wire(self, victim: int, field: str, others: Callable[[str], Array]) -> Wire:
        """The raw connection to a victim. Its frames hold a forged `field`, of any size, among the `others`."""
        raise ValueError("This transport cannot carry protocol faults; use zmq")

    def state(self, agent: int) -> dict[str, Any]:
        """What an agent's checkpoint must hold."""
        return {}

    def restore(self, agent: int, state: dict[str, Any]) -> None:  # noqa: B027
        """Take over what a checkpoint holds of `state`."""

    def longest_wait(self) -> float:
        """The most seconds that one round may wait."""
        return 0.0

    def close(self) -> None:  # noqa: B027
        """Let the last messages out, within a bound."""


Connect = Callable[[Sequence[AgentConfig], Tensor, Mapping[int, Counters]], Delivery]
"""Makes the delivery of these agents, from the common starting model and their counters."""


class Receivers:
    """Who gets an agent's message in one phase, and in which form."""

    def __init__(self, config: AgentConfig, phase: AgentPhase, size: int, tap_size: int, departed: set[int]) -> None:
        """The sizes are those of a whole message, without and with the model from before the step."""
        receivers = [m for m in phase.receivers if m not in departed]
        self.compressed = [m for m in receivers if m in config.compressing]
        whole = [m for m in receivers if m not in config.compressing]
        self.with_before = [m for m in whole if m in config.hearing_before]
        self.plain = [m for m in whole if m not in config.hearing_before]
        self._size = size
        self._uncompressed = len(set(phase.audience) - departed) - len(self.compressed)
        self._to_taps = size * len(set(phase.taps) - departed) + (tap_size - size) * len(self.with_before)

    def count_whole(self, counters: Counters, usual: int, times: int = 1) -> None:
        """Count the whole messages. A neighbour that gets one is also a tap, and costs the `usual` size."""
        counters.bytes_sent += times * usual * self._uncompressed
        counters.tap_bytes_sent += times * (self._to_taps + max(0, self._size - usual) * self._uncompressed)
