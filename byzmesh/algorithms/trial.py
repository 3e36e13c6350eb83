"""Before a run: find out what an algorithm sends and calls, by playing it without data and without neighbours."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from byzmesh.algorithms.addressing import Addressed, no_own_value
from byzmesh.algorithms.agent import Agent, RoundDriver
from byzmesh.algorithms.inbox import Inbox, Neighbours
from byzmesh.algorithms.messages import Exchange, Field, Message, Profile, uneven_rounds
from byzmesh.algorithms.registry import ALGORITHMS, on_tensors
from byzmesh.core import Array, BadInput, Logbook, PluginFailed, Tensor, as_tensor, computable, copied
from byzmesh.core.plugins import Choice, own_random_state

MOST_ROUNDS, MOST_ENTRIES = 1000, 10**9
STEADY_ROUNDS = 4
"""After half as many, a built-in algorithm reads its data in the same way in every round."""
ROUNDS_OF_WISHES = 24
"""For so long an exchange must go only to those who wrote in an earlier one, to count as their answer."""
Layers = Callable[[], Mapping[str, slice]]


class DataUse(NamedTuple):
    """One call that reads an agent's data, and the batch that it takes."""

    kind: Literal["step", "gradient", "loss"]
    round: int
    repeat: int
    full: bool = False


class _Dummy:
    """Stands in for the learner and the rule, and notes which of them are used."""

    l2 = 0.0

    def __init__(self, entries: int, lr: float, shift: float, has_gradients: bool, layers: Layers | None) -> None:
        """Its model and its objective are both moved by `shift`, so its gradients are the same for any."""
        import torch

        self.model, self._lr, self._shift = torch.linspace(0.5, 1.5, entries) + shift, lr, shift
        self.parameters, self._has_gradients, self._layers = entries, has_gradients, layers
        self.used = set[str]()
        self.data_uses: list[DataUse] = []
        self.combined, self.read = set[str](), set[str]()
        """The fields that went to the rule, and those whose rows the algorithm took."""

    @property
    def layers(self) -> Mapping[str, slice]:
        return self._layers() if self._layers else {"weight": slice(0, self.parameters)}

    def step_size(self, k: int) -> float:
        return self._lr

    def step(self, k: int, repeat: int) -> None:
        self.used.add("step")
        self.data_uses.append(DataUse("step", k, repeat))
        self.model -= self._gradient(self.model) / 10

    def gradient(self, k: int, repeat: int, full: bool, at: Array | None) -> Tensor:
        if not self._has_gradients:
            raise BadInput("The algorithm calls agent.gradient(), and a script offers only agent.step(). Use that.")
        self.data_uses.append(DataUse("gradient", k, repeat, full))
        return self._gradient(self.model if at is None else as_tensor(at))

    def loss_on(self, k: int, repeat: int, full: bool, at: Array) -> float:
        self.data_uses.append(DataUse("loss", k, repeat, full))
        x = (as_tensor(at) - self._shift).double()
        return float((x.sin() + 2 * x).sum())

    def _gradient(self, at: Tensor) -> Tensor:
        return (at - self._shift).cos() + 2

    def rows(self, example: Message, senders: int, field: str) -> Array:
        self.read.add(field)
        return example[field].expand(senders, *example[field].shape)

    def weigh(self) -> None:
        self.used.add("given weights")

    def combine(self, own: Message, field: str, weights: Sequence[float] | None) -> Array:
        if field not in own:
            raise no_own_value(field)
        self.used |= {"rule", "weights" if weights is None else "own weights"}
        self.combined.add(field)
        return copied(computable(own[field])).reshape(own[field].shape)


@dataclass
class _Seen:
    """What the trial has seen of one exchange."""

    first: Message | None = None
    example: Message | None = None
    """The latest message."""
    addressed: bool = False
    as_model: set[str] | None = None
    """The fields that have always held `agent.model`."""

    def note(self, sent: Message | Addressed, model: Tensor) -> None:
        self.addressed |= isinstance(sent, Addressed)
        for message in sent.distinct if isinstance(sent, Addressed) else [sent]:
            self.example = {name: value.clone() for name, value in message.items()}
            self.first = self.example if self.first is None else self.first
            alike = {
                name: value
                for name, value in message.items()
                if (value.dtype, value.layout) == (model.dtype, model.layout)
            }
            same = {name for name, value in alike.items() if value.equal(model)}
            self.as_model = same if self.as_model is None else self.as_model & same


class _Player:
    """An agent whose neighbours send what it sends. In the exchange that it is `deaf_in`, at most one of them does."""

    def __init__(self, agent: Agent, algorithm: Choice, weights: dict[int, float], deaf_in: int | None = None) -> None:
        assert isinstance(agent._learner, _Dummy)
        self.dummy, self._weights, self._deaf_in = agent._learner, weights, deaf_in
        self._driver = RoundDriver(on_tensors(algorithm), agent)
        self.seen: list[_Seen] = []
        self.beyond_heard = set[int]()
        """The exchanges in which it wrote to any that it had not heard in the one that it is deaf in."""

    def play(self, k: int) -> Message:
        """Returns the first value of each field in this round."""
        ids = list(self._weights)
        few, sent, exchange = ids[: k % 2], self._driver.begin(k, len(ids), ids), 0
        values: dict[str, Tensor] = {}
        is_first = not self.seen
        while True:
            if exchange == len(self.seen):
                self.seen.append(_Seen())
                _check_count(is_first)
            seen = self.seen[exchange]
            seen.note(sent, self.dummy.model)
            values = dict(seen.example or {}) | values
            if not set(sent.messages if isinstance(sent, Addressed) else ids) <= set(few):
                self.beyond_heard.add(exchange)
            following = self._driver.advance(self._inbox(sent, seen, few if exchange == self._deaf_in else ids))
            exchange += 1
            if following is None:
                _check_count(exchange == len(self.seen))
                return values
            sent = following

    def _inbox(self, sent: Message | Addressed, seen: _Seen, heard: list[int]) -> Inbox:
        model = self.dummy.model.clone()
        if isinstance(sent, Addressed):
            as_model = {"model"} if seen.as_model is None else seen.as_model
            sent = sent.with_own(dict.fromkeys(as_model, model)).own
        own = {name: value.clone() for name, value in sent.items()}
        example = own if seen.example is None else seen.example
        valid = [m in heard and seen.example is not None for m in self._weights]
        rows = partial(self.dummy.rows, example, len(valid))
        neighbours = Neighbours(self._weights, valid, [0] * len(valid), b=0, rows=rows, weigh=self.dummy.weigh)
        return Inbox(example, partial(self.dummy.combine, own), neighbours)


def try_out(
    algorithm: Choice,
    entries: int,
    id: int,
    weights: dict[int, float],
    rounds: int,
    lr: float,
    needs_step: bool,
    has_gradients: bool = True,
    layers: Layers | None = None,
) -> Profile:
    """Play agent `id`, and beside it a twin whose model is greater by 1. What differs between them holds the model.

    Some algorithms combine, step or send only now and then. So the trial goes on, within bounds, until it has seen a
    message of every exchange, a changed model sent and the rule used, and with `needs_step` the optimizer too.
    """

    def new_player(shift: float = 0, deaf_in: int | None = None) -> _Player:
        dummy = _Dummy(entries, lr, shift, has_gradients, layers)
        dummies.append(dummy)
        return _Player(_agent(dummy, id, rounds), algorithm, weights, deaf_in)

    dummies: list[_Dummy] = []
    player, twin = new_player(), new_player(shift=1)
    dummy, wanted = player.dummy, {"rule", "step"} if needs_step else {"rule"}
    stepped, most = set[str](), min(rounds, MOST_ROUNDS, 2 + MOST_ENTRIES // entries)
    with own_random_state():
        for k in range(most):
            start = dummy.model.clone()
            sent, twins = _played(player, k), _played(twin, k)
            shifts = _shifts(sent, twins)
            fields = _fields(algorithm, player.seen, start)
            whole = [field.name for field in fields if field.is_compressible and field.name in shifts]
            for message in (seen.example or {} for seen in player.seen):
                stepped.update(name for name in whole if name in message and not message[name].equal(start))
            whole.sort(key=lambda name: (name not in dummy.combined, name not in stepped))
            model = _model_field(whole, sent, shifts)
            has_all = all(seen.example is not None for seen in player.seen)
            if k and has_all and (model is None or model in stepped) and wanted <= dummy.used:
                break
        answered = _answered(player, new_player, min(most, ROUNDS_OF_WISHES))
    wishes = {field.name for field in fields if all(_only_asks(field, each) for each in dummies)}
    masses = {field.name for field in Profile.of(ALGORITHMS.of(algorithm)).fields if field.mass}
    return Profile(
        fields=[replace(field, mass=field.name in masses) for field in fields],
        steps="step" in dummy.used,
        aggregates="rule" in dummy.used,
        sends_stepped_model=model in stepped,
        mixes="weights" in dummy.used or "own weights" not in dummy.used,  # it may read `inbox.weights`
        gives_weights="given weights" in dummy.used,
        combines_other_fields=bool(dummy.combined - {model}),
        model=model,
        disguises_model=model is None and any(abs(shift) > 0.1 for shift in shifts.values()),
        exchanges=_exchanges(algorithm, player.seen, fields, model, answered, wishes),
    )


def try_out_with_server(
    algorithm: Choice, declared: Profile, entries: int, server: int, rounds: int, lr: float, layers: Layers | None
) -> Profile:
    """Play a client and the server, each among copies of the declared fields, to see what they call."""
    used, combined = set[str](), set[str]()
    with own_random_state():
        for id, weights in (0, {server: 1.0}), (server, dict.fromkeys(range(server), 1 / server)):
            dummy = _Dummy(entries, lr, 0, has_gradients=True, layers=layers)
            agent = _agent(dummy, id, rounds)
            agent.is_server = id == server
            player = _among_copies(agent, algorithm, weights, declared)
            for k in range(min(rounds, MOST_ROUNDS, 2 + MOST_ENTRIES // entries)):
                _played(player, k)
                if ("rule" if agent.is_server else "step") in dummy.used:
                    break
            used, combined = used | dummy.used, combined | dummy.combined
    others = bool(combined - {declared.model})
    return replace(declared, steps="step" in used, aggregates="rule" in used, mixes=False, combines_other_fields=others)


def data_uses(
    algorithm: Choice,
    profile: Profile,
    entries: int,
    id: int,
    weights: dict[int, float],
    rounds: int,
    lr: float,
    layers: Layers | None,
) -> list[list[DataUse]]:
    """For each of a run's first rounds, how agent `id` reads its data."""
    dummy = _Dummy(entries, lr, 0, has_gradients=True, layers=layers)
    player, found = _among_copies(_agent(dummy, id, rounds), algorithm, weights, profile), []
    most = MOST_ROUNDS if ALGORITHMS.is_plugin(algorithm.name) else STEADY_ROUNDS
    with own_random_state():
        for k in range(min(rounds, most, STEADY_ROUNDS + MOST_ENTRIES // 10 // entries)):
            _played(player, k)
            found.append(dummy.data_uses)
            dummy.data_uses = []
    return found


def _among_copies(agent: Agent, algorithm: Choice, weights: dict[int, float], profile: Profile) -> _Player:
    """A player that hears something in every exchange, even where it has sent nothing yet."""
    import torch

    player, entries = _Player(agent, algorithm, weights), agent.parameters
    for exchange in range(len(profile.exchanges)):
        example = {
            each.name: torch.ones([entries] if each.shape is None else each.shape, dtype=getattr(torch, each.dtype))
            for each in profile.fields_of(exchange)
        }
        player.seen.append(_Seen(example, example))
    return player


def _agent(dummy: _Dummy, id: int, rounds: int) -> Agent:
    from byzmesh.core.streams import stream

    return Agent(dummy, id, rounds, partial(stream, 0, "trial"), Logbook())


def _only_asks(field: Field, dummy: _Dummy) -> bool:
    """A wish may name something by integers or hold one number, but no values that are combined."""
    if field.shape is None or field.name in dummy.combined:
        return False
    return field.name not in dummy.read or "float" not in field.dtype or math.prod(field.shape) == 1


def _played(player: _Player, k: int) -> Message:
    try:
        return player.play(k)
    except PluginFailed as error:
        raise BadInput(error.in_round(f"round {k} of a trial before the run")) from error.__cause__


def _check_count(is_as_before: bool) -> None:
    if not is_as_before:
        raise uneven_rounds()


def _answered(player: _Player, new_player: Callable[..., _Player], rounds: int) -> dict[int, int]:
    """By exchange that goes only to those who wrote in an earlier one: that one."""
    addressed = [exchange for exchange, seen in enumerate(player.seen) if seen.addressed]
    answered: dict[int, int] = {}
    for wishes in addressed[:-1]:
        deaf = new_player(deaf_in=wishes)
        deaf.seen = [replace(seen) for seen in player.seen]
        for k in range(max(2, rounds)):
            _played(deaf, k)
        answered |= {later: wishes for later in addressed if later > wishes and later not in deaf.beyond_heard}
    return answered


def _exchanges(
    algorithm: Choice,
    seen: list[_Seen],
    fields: list[Field],
    model: str | None,
    answered: dict[int, int],
    wishes: set[str],
) -> list[Exchange]:
    exchanges, earlier = [], None
    for number, each in enumerate(seen):
        if each.first is None:
            raise BadInput(
                f"The algorithm {algorithm.name} sent nothing at yield number {number + 1} in a trial, so its fields "
                "are not known. Let it send there within its first rounds."
            )
        names = None if len(each.first) == len(fields) else sorted(each.first)
        holds_model = each.addressed and model in (each.as_model or ())
        asking = sorted(wishes & each.first.keys()) if number in answered.values() else []
        exchange = Exchange(names, each.addressed, answered.get(number), holds_model, wishes=asking)
        if model is not None and model in each.first:  # the trial's rule leaves the model as it is
            exchange = replace(exchange, repeats_model=earlier is not None and earlier.equal(each.first[model]))
            earlier = each.first[model]
        exchanges.append(exchange)
    return exchanges


def _shifts(sent: Message, twins: Message) -> dict[str, float]:
    """By field: how much greater the twin's entries are on average."""
    alike = (name for name in sent if name in twins and twins[name].shape == sent[name].shape)
    return {name: float((twins[name].double() - sent[name].double()).mean()) for name in alike}


def _model_field(whole: list[str], sent: Message, shifts: dict[str, float]) -> str | None:
    """The first that moves with the model. One that is called `model` is believed, unless it plainly does not."""
    if "model" in whole and not (abs(shifts["model"]) < 1e-3 and sent["model"].any()):
        return "model"
    return next((name for name in whole if 0.5 < shifts[name] < 1.5), None)


def _fields(algorithm: Choice, seen: list[_Seen], model: Tensor) -> list[Field]:
    """Those of each exchange's first message."""
    import torch

    who = f"The algorithm {algorithm.name}"
    fields: dict[str, Field] = {}
    for sent in (each.first for each in seen if each.first is not None):
        for name, value in sent.items():
            if not value.numel() or value.is_complex() or value.layout != torch.strided:
                raise BadInput(f"{who} sends {name} as an empty, complex or sparse tensor. Send a dense, real one.")
            shape = None if value.shape == model.shape else list(value.shape)
            field = Field(name, str(value.dtype).removeprefix("torch."), shape)
            if fields.setdefault(name, field) != field:
                raise BadInput(f"{who} sends {name} in two shapes or types. Give each of them a name of its own.")
        if not sent:
            raise BadInput(f"{who} sends no tensor of floats in a message. Yield at least one, such as agent.model.")
    if fields.get("model", Field("model")) != Field("model"):
        raise BadInput(f"{who} sends a field called model that has another shape or type than agent.model. Rename it.")
    if all(each.first is not None for each in seen) and not any("float" in each.dtype for each in fields.values()):
        raise BadInput(f"{who} sends no tensor of floats. Yield at least one, such as agent.model.")
    return [fields[name] for name in sorted(fields)]
