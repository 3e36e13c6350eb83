"""Before a run: find out what an algorithm sends and calls, by playing it without data and without neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from byzmesh.algorithms.agent import Agent, RoundDriver
from byzmesh.algorithms.inbox import Inbox, Neighbours
from byzmesh.algorithms.messages import Field, Message, Profile
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core import Array, BadInput, Logbook, PluginFailed, Tensor, computable, copied
from byzmesh.core.plugins import Choice, own_random_state

MOST_ROUNDS, MOST_ENTRIES = 1000, 10**9


class _Dummy:
    """Stands in for the learner and the rule, and notes which of them are used."""

    def __init__(self, entries: int, lr: float, shift: float, has_gradients: bool) -> None:
        """Its model and its objective are both moved by `shift`, so its gradients are the same for any."""
        import torch

        self.model, self._lr, self._shift = torch.linspace(0.5, 1.5, entries) + shift, lr, shift
        self.parameters, self._has_gradients = entries, has_gradients
        self.used = set[str]()
        self.combined = set[str]()

    def step_size(self, k: int) -> float:
        return self._lr

    def step(self, k: int, repeat: int) -> None:
        self.used.add("step")
        self.model -= self._gradient() / 10

    def gradient(self, k: int, repeat: int) -> Tensor:
        if not self._has_gradients:
            raise BadInput("The algorithm calls agent.gradient(), and a script offers only agent.step(). Use that.")
        return self._gradient()

    def _gradient(self) -> Tensor:
        return (self.model - self._shift).cos() + 2

    def combine(self, field: str, own: Tensor, weights: Sequence[float] | None) -> Array:
        self.used |= {"rule", "weights" if weights is None else "own weights"}
        self.combined.add(field)
        return copied(computable(own)).reshape(own.shape)


class _Player:
    """An agent whose neighbours send what it sends."""

    def __init__(self, algorithm: Choice, dummy: _Dummy, id: int, weights: dict[int, float], rounds: int) -> None:
        from byzmesh.core.streams import stream

        agent = Agent(dummy, id, rounds, partial(stream, 0, "trial"), Logbook())
        self._driver, self._dummy, self._weights = RoundDriver(ALGORITHMS.bind(algorithm), agent), dummy, weights

    def begin(self, k: int) -> Message:
        self._sent = {name: value.clone() for name, value in self._driver.begin(k, len(self._weights)).items()}
        return self._sent

    def finish(self) -> None:
        count = len(self._weights)
        rows = {name: value.expand(count, *value.shape) for name, value in self._sent.items()}
        neighbours = Neighbours(self._weights, [True] * count, [0] * count, b=0, rows=rows.__getitem__)
        self._driver.advance(Inbox(self._sent, self._combine, neighbours))

    def _combine(self, field: str, weights: Sequence[float] | None) -> Array:
        return self._dummy.combine(field, self._sent[field], weights)


def try_out(
    algorithm: Choice,
    entries: int,
    id: int,
    weights: dict[int, float],
    rounds: int,
    lr: float,
    needs_step: bool,
    has_gradients: bool = True,
) -> Profile:
    """Play agent `id`, and beside it a twin whose model is greater by 1. What differs between them holds the model.

    Some algorithms combine or step only now and then. So the trial goes on, within bounds, until it has seen a
    changed model sent and the rule used, and with `needs_step` the optimizer too.
    """
    dummy, wanted = _Dummy(entries, lr, 0, has_gradients), {"rule", "step"} if needs_step else {"rule"}
    player = _Player(algorithm, dummy, id, weights, rounds)
    twin = _Player(algorithm, _Dummy(entries, lr, 1, has_gradients), id, weights, rounds)
    stepped = set[str]()
    with own_random_state():
        for k in range(min(rounds, MOST_ROUNDS, 2 + MOST_ENTRIES // entries)):
            try:
                start = dummy.model.clone()
                sent = player.begin(k)
                if k == 0:
                    fields = _fields(algorithm, sent, start)
                player.finish()
                shifts = _shifts(sent, twin.begin(k))
                twin.finish()
            except PluginFailed as error:
                raise BadInput(error.in_round(f"round {k} of a trial before the run")) from error.__cause__
            whole = [field.name for field in fields if field.is_compressible and field.name in shifts]
            stepped.update(name for name in whole if not sent[name].equal(start))
            whole.sort(key=lambda name: (name not in dummy.combined, name not in stepped))
            model = _model_field(whole, sent, shifts)
            if k and (model is None or model in stepped) and wanted <= dummy.used:
                break
    masses = {field.name for field in Profile.of(ALGORITHMS.of(algorithm)).fields if field.mass}
    return Profile(
        fields=[replace(field, mass=field.name in masses) for field in fields],
        steps="step" in dummy.used,
        aggregates="rule" in dummy.used,
        sends_stepped_model=model in stepped,
        mixes="weights" in dummy.used or "own weights" not in dummy.used,  # it may read `inbox.weights`
        combines_other_fields=bool(dummy.combined - {model}),
        model=model,
        disguises_model=model is None and any(abs(shift) > 0.1 for shift in shifts.values()),
    )


def _shifts(sent: Message, twins: Message) -> dict[str, float]:
    """By field: how much greater the twin's entries are on average."""
    alike = (name for name in sent if name in twins and twins[name].shape == sent[name].shape)
    return {name: float((twins[name].double() - sent[name].double()).mean()) for name in alike}


def _model_field(whole: list[str], sent: Message, shifts: dict[str, float]) -> str | None:
    """The first that moves with the model. One that is called `model` is believed, unless it plainly does not."""
    if "model" in whole and not (abs(shifts["model"]) < 1e-3 and sent["model"].any()):
        return "model"
    return next((name for name in whole if 0.5 < shifts[name] < 1.5), None)


def _fields(algorithm: Choice, sent: Message, model: Tensor) -> list[Field]:
    import torch

    who = f"The algorithm {algorithm.name}"
    for name, value in sent.items():
        if not value.numel() or value.is_complex() or value.layout != torch.strided:
            raise BadInput(f"{who} sends {name} as an empty, complex or sparse tensor. Send a dense, real one.")
    if not any(value.is_floating_point() for value in sent.values()):
        raise BadInput(f"{who} sends no tensor of floats. Yield at least one, such as agent.model.")
    if (own := sent.get("model", model)).shape != model.shape or own.dtype != model.dtype:
        raise BadInput(f"{who} sends a field called model that has another shape or type than agent.model. Rename it.")
    shapes = {name: None if value.shape == model.shape else list(value.shape) for name, value in sent.items()}
    return [Field(name, str(sent[name].dtype).removeprefix("torch."), shapes[name]) for name in sorted(sent)]
