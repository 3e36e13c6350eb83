"""An agent as its algorithm sees it, and the driver of its round."""

import operator
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar

from byzmesh.algorithms.addressing import Addressed
from byzmesh.algorithms.inbox import Inbox
from byzmesh.algorithms.messages import Message
from byzmesh.core import Array, Logbook, Tensor, as_array, as_kind_of, as_tensor, detach
from byzmesh.core import Generator as Stream

Round = Generator[Message | Addressed, Inbox, None]
Batch = tuple[int, int, bool]
"""Its round, how many that round had drawn before it, and whether it is the whole shard. A checkpoint can hold it."""
Algorithm = TypeVar("Algorithm", bound=Callable[..., Round])


def over_blocks(algorithm: Algorithm) -> Algorithm:
    """Declare that a built-in algorithm is an array program, which plays a whole block of agents at once.

    `agent.model`, every field and every value in `agent.state` then have a leading axis, unless the block is one
    agent. Of its inbox it may use only `aggregate`, and of its agent nothing that differs between agents.
    """
    algorithm.__dict__["over_blocks"] = True
    return algorithm


class Trainable(Protocol):
    """What an `Agent` needs of a `Learner`."""

    model: Tensor
    parameters: int
    l2: float

    @property
    def layers(self) -> Mapping[str, slice]:
        """By trained parameter, its stretch of the flat vector."""

    @property
    def step_size(self) -> Callable[[int], float]:
        """From k to α_k."""

    def step(self, k: int, repeat: int) -> None:
        """Take round k's local steps."""

    def gradient(self, k: int, repeat: int, full: bool, at: Array | None) -> Tensor:
        """A new vector, from one batch of round k."""

    def loss_on(self, k: int, repeat: int, full: bool, at: Array) -> float:
        """On one batch of round k."""


class Agent:
    """The argument of an algorithm: one agent's model, data and state."""

    def __init__(self, learner: Trainable, id: int, rounds: int, rng_at: Callable[[int], Stream], log: Logbook) -> None:
        self.id: int = id
        """The agent's id."""
        self.round: int = 0
        """The present round, counted from 0."""
        self.rounds: int = rounds
        """How many rounds the run has."""
        self.parameters: int = learner.parameters
        """How many leading entries of the model are trained. The rest are BatchNorm's statistics."""
        self.out_degree: int = 0
        """How many neighbours hear this agent in this round."""
        self.neighbours: list[int] = []
        """The ids that hear this agent in this round."""
        self.is_server: bool = False
        """Whether this is the server of an algorithm that has one."""
        self.l2: float = learner.l2
        """The objective is the loss plus l2·‖x‖²/2."""
        self.state: dict[Any, Any] = {}
        """A dict that is kept between rounds and checkpointed."""
        self.log: Logbook = log
        """`agent.log(name, number)` adds a column to the metrics, and a curve to the report."""
        self._learner, self._rng_at, self._batches = learner, rng_at, 0
        self._rng: Stream | None = None
        self._model = self._array = as_array(learner.model)
        self._runs_plugin = False

    @property
    def model(self) -> Array:
        """The model as a flat vector. `step` changes it in place, so clone it to keep a value. Assignment copies."""
        self._detach()  # the caller may be about to write to it
        return self._model

    @model.setter
    def model(self, value: Array) -> None:
        if getattr(value, "shape", None) != self._array.shape:
            raise ValueError(f"agent.model takes a tensor of the shape {tuple(self._array.shape)}.")
        self._detach()
        self._array[:] = as_array(value)

    @property
    def lr(self) -> float:
        """This round's step size, by the schedule."""
        return self._learner.step_size(self.round)

    @property
    def layers(self) -> dict[str, slice]:
        """Each trained parameter's name, and its slice of the flat vector."""
        return dict(self._learner.layers)

    @property
    def rng(self) -> Stream:
        """A NumPy generator that is seeded by the run, the agent and the round."""
        self._rng = self._rng or self._rng_at(self.round)
        return self._rng

    def step(self) -> None:
        """Take this round's local steps with the optimizer, on fresh batches."""
        self._detach()
        self._batches += 1
        self._learner.step(self.round, self._batches - 1)

    def batch(self, size: Literal["full"] | None = None) -> Batch:
        """A handle to a fresh batch, or with "full" to the whole shard. Calls on one handle share a dropout mask."""
        if size not in (None, "full"):
            raise ValueError(f'agent.batch takes "full" or nothing, and not {size!r}. --batch-size sets the size.')
        self._batches += 1
        return self.round, self._batches - 1, size == "full"

    def gradient(self, *, at: Array | None = None, batch: Batch | None = None) -> Array:
        """The objective's gradient, l2 included, as a new vector. By default it is at the model, on a fresh batch.

        `at` is another flat vector at which to take it. The model then stays as it is, even BatchNorm's statistics.
        """
        self._detach()  # a forward pass moves BatchNorm's statistics
        return as_array(self._learner.gradient(*self._drawn(batch), None if at is None else self._point(at)))

    def loss(self, *, at: Array | None = None, batch: Batch | None = None) -> float:
        """The mean loss without l2, by default at the model and on a fresh batch. Nothing of the model changes."""
        return self._learner.loss_on(*self._drawn(batch), self._array if at is None else self._point(at))

    def to(self, messages: Mapping[int, Message], own: Message | None = None) -> Addressed:
        """Yield this to send each neighbour its own message. `messages` is a dict by id, and may leave ids out.

        Neighbours that are left out get an empty frame. The rule also needs the agent's own value of a field. That is
        the value in `own`, or else the one that all these messages share, or else `agent.model` if the algorithm sends
        just that.
        """
        if not (isinstance(messages, Mapping) and all(isinstance(each, Mapping) for each in messages.values())):
            raise TypeError('agent.to takes a message for each id, as in agent.to({3: {"model": agent.model}}).')
        by_id, alike = {}, dict[object, Message]()
        for m, message in messages.items():  # the same tensors in many dicts are one message
            key = tuple((name, id(value)) for name, value in message.items())
            by_id[operator.index(m)] = alike.setdefault(key, message)
        if strangers := by_id.keys() - set(self.neighbours):
            hearing = self.neighbours[:20]
            raise ValueError(f"agent.to takes ids of agent.neighbours, and {min(strangers)} is none of {hearing}.")
        return Addressed(by_id, {} if own is None else own)

    def _drawn(self, batch: Batch | None) -> Batch:
        if batch is None:
            return self.batch()
        if type(batch) is not tuple or tuple(map(type, batch)) != (int, int, bool):
            raise TypeError(f"batch= takes what agent.batch() returned, and not this {type(batch).__name__}.")
        return batch

    def _point(self, at: Array) -> Array:
        if getattr(at, "shape", None) != self._array.shape:
            raise ValueError(f"at= takes a flat model, of the shape {tuple(self._array.shape)}.")
        return as_array(as_tensor(at).detach().to(self._learner.model)) if self._runs_plugin else at

    def _detach(self) -> None:
        """A plug-in may have put the model itself into its state, meaning its present value."""
        if self._runs_plugin:
            detach(self.state, [self._array])


class RoundDriver:
    """Plays an algorithm from one `yield` to the next."""

    def __init__(self, algorithm: Callable[[Agent], Round], agent: Agent) -> None:
        self._algorithm, self.agent = algorithm, agent

    def restore(self, state: dict[Any, Any], is_plugin: bool) -> None:
        """A built-in algorithm's vectors are of the model's kind, which changes between a CPU and a GPU."""
        self.agent.state = state
        if not is_plugin:
            for key, value in state.items():
                if getattr(value, "ndim", 0):
                    state[key] = as_kind_of(self.agent._array, value)

    def begin(self, k: int, out_degree: int, neighbours: Sequence[int]) -> Message | Addressed:
        """The first message of round k."""
        agent = self.agent
        agent.round, agent.out_degree, agent.neighbours = k, out_degree, list(neighbours)
        agent._batches, agent._rng = 0, None
        self._round = self._algorithm(agent)
        return next(self._round)

    def advance(self, inbox: Inbox) -> Message | Addressed | None:
        """The message of the round's next exchange, or None if the round is complete."""
        try:
            return self._round.send(inbox)
        except StopIteration:
            return None
