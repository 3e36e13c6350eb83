"""Make what a user wrote behave like a built-in component, and check what it returns."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from byzmesh.core.errors import BadInput, PluginFailed
from byzmesh.core.plugins import store
from byzmesh.core.plugins.guards import blamed, own_random_state, seed_globals
from byzmesh.core.plugins.loading import load
from byzmesh.core.plugins.signatures import fit

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from torch import Tensor, nn

ARGUMENTS = {
    "rule": ("own", "inbox", "ctx"),
    "attack": ("ctx",),
    "model": ("shape", "classes"),
    "dataset": ("source",),
    "topology": ("agents", "rng"),
    "partition": ("deck",),
    "schedule": ("k", "pace"),
}
MARKS = ("traits", "virtual", "degree")


@dataclass(frozen=True)
class Call:
    """A plug-in with its arguments."""

    kind: str
    name: str
    function: Callable[..., Any]
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, *arguments: Any) -> Any:
        with blamed(self.kind, self.name, refusing=self._plans):
            return self.function(*arguments, **self.options)

    def seeded(self, seed: int, *arguments: Any) -> Any:
        with own_random_state():
            seed_globals(seed)
            return self(*arguments)

    def wrong(self, result: object, wanted: str) -> Exception:
        found = f"the shape {tuple(result.shape)}" if hasattr(result, "shape") else type(result).__name__
        message = f"The {self.kind} {self.name} returned {found}. It must return {wanted}."
        return (BadInput if self._plans else PluginFailed)(message)

    @property
    def _plans(self) -> bool:
        return self.kind not in ("rule", "attack", "schedule")


def plugin(kind: str, name: str, code: str, point: EntryPoint | None, fresh: bool) -> Callable[..., Any]:
    return (_adapt if fresh else _adapted)(kind, name, "" if point else code or store.pin(name), point)


def _adapt(kind: str, name: str, code: str, point: EntryPoint | None) -> Callable[..., Any]:
    with blamed(kind, name, refusing=True):
        thing = point.load() if point else load(kind, name, code)
    # A module or a graph is the thing itself, and not a way to make one.
    ready = not callable(thing) or (kind == "model" and not isinstance(thing, type) and hasattr(thing, "state_dict"))
    if ready and kind not in ("model", "dataset", "topology"):
        raise BadInput(f"The {kind} {name} is not a function. Write `def {kind}({', '.join(ARGUMENTS[kind])})`.")
    function, options = fit((lambda: copy.deepcopy(thing)) if ready else thing, ARGUMENTS[kind], f"The {kind} {name}")

    # A plan holds options as JSON, so a Path or an Enum has to be made again.
    kinds = {each.name: each.annotation for each in options if each.annotation not in (Any, float, int, bool, str)}

    def component(*arguments: Any, **given: Any) -> Any:
        if kinds:
            from byzmesh.core.files import adapter

            given |= {key: adapter(kinds[key]).validate_python(given[key]) for key in kinds.keys() & given.keys()}
        return _CHECKED[kind](Call(kind, name, function, given), *arguments)

    component.__doc__ = None if ready else inspect.getdoc(thing)
    component.__dict__.update({mark: getattr(thing, mark) for mark in MARKS if not ready and hasattr(thing, mark)})
    component.__dict__["__signature__"] = inspect.Signature(options)
    return component


_adapted = lru_cache(maxsize=32)(_adapt)


def _rule(call: Call, own: Tensor, inbox: Tensor, ctx: Any) -> Any:
    seed_globals(int(ctx.make_rng(ctx.round).spawn(1)[0].integers(2**63)))
    version, loss = own._version, ctx.loss
    ctx.loss = own_random_state()(loss)  # it seeds the generators too
    try:
        result = call(own, inbox, ctx)
    finally:
        ctx.loss = loss
    if own._version != version:
        raise PluginFailed(f"The rule {call.name} wrote to `own`. Work on a .clone() of it.")
    _detach(ctx.state, [own, inbox, ctx.out])
    model, kept = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if kept is None:
        return _vector(call, model, own)
    try:
        weights = [float(weight) for weight in kept]
    except (TypeError, ValueError, RuntimeError):
        weights = None
    if weights is None or len(weights) != len(inbox):
        raise call.wrong(kept, f"a model, or that and one weight for each of the {len(inbox)} neighbours")
    return _vector(call, model, own), weights


def _attack(call: Call, ctx: Any) -> Tensor | None:
    seed_globals(int(ctx.make_rng().spawn(1)[0].integers(2**63)))
    # Other victims' messages are forged from the same tensors, so a write to them must not pass unnoticed.
    shared = [ctx.model, *ctx.seen.values()]
    versions = [tensor._version for tensor in shared]
    ctx.rule, ctx.train = map(own_random_state(), (ctx.rule, ctx.train))  # they seed the generators too
    message = call(ctx)
    _detach(ctx.state, [*shared, *ctx.before.values()])
    if versions != [tensor._version for tensor in shared]:
        raise PluginFailed(f"The attack {call.name} wrote to a model that it was shown. Work on a .clone() of it.")
    return None if message is None else _vector(call, message, ctx.model)


def _detach(state: dict[Any, Any], buffers: list[Tensor]) -> None:
    """A tensor that was kept as it came would go on changing with the buffer that it lies in."""
    if kept := {key: value for key, value in state.items() if hasattr(value, "untyped_storage")}:
        live = {buffer.untyped_storage().data_ptr() for buffer in buffers}
        state |= {key: value.clone() for key, value in kept.items() if value.untyped_storage().data_ptr() in live}


def _vector(call: Call, result: Any, like: Tensor) -> Tensor:
    import torch

    if tuple(getattr(result, "shape", ())) != tuple(like.shape):
        raise call.wrong(result, f"a flat model, of the shape {tuple(like.shape)}")
    return torch.as_tensor(result).detach().to(like).contiguous()


def _model(call: Call, shape: list[int], classes: int) -> nn.Module:
    import torch

    module = call.seeded(int(torch.randint(2**62, ())), shape, classes)
    if not isinstance(module, torch.nn.Module):
        raise call.wrong(module, "an nn.Module")
    advice = f"It is given batches of the shape (N, {', '.join(map(str, shape))}), and must return (N, {classes})."
    with torch.no_grad(), blamed("model", call.name, refusing=True, advice=advice):
        logits = module.cpu().float().eval()(torch.zeros(2, *shape))  # this also sizes lazy layers
    if tuple(getattr(logits, "shape", ())) != (2, classes):
        raise call.wrong(logits, f"logits of the shape {(2, classes)} for a batch of 2")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise BadInput(f"The model {call.name} has no parameter to train. Keep its layers in attributes.")
    return module.train()


def _dataset(call: Call, source: Any) -> Any:
    from byzmesh.data.conversion import as_dataset

    found = call.seeded(source.seed, source)
    with blamed("dataset", call.name, refusing=True), own_random_state():
        seed_globals(source.seed)  # a torch Dataset runs the user's code for every sample
        if dataset := as_dataset(found, f"the dataset {call.name}"):
            return dataset
    raise call.wrong(found, "(x_train, y_train, x_test, y_test), a dict with those keys, or (x, y)")


def _topology(call: Call, agents: int, rng: Any) -> Any:
    import networkx as nx

    from topologies.numbering import numbered

    if not isinstance(graph := call.seeded(int(rng.integers(2**63)), agents, rng), nx.Graph):
        raise call.wrong(graph, "a networkx Graph")
    return numbered(graph, f"The topology {call.name}")


def _partition(call: Call, deck: Any) -> Any:
    import numpy as np

    found = call.seeded(int(deck.rng.spawn(1)[0].integers(2**63)), deck)
    with blamed("partition", call.name, refusing=True):
        shards = [np.asarray(shard, np.int64).ravel() for shard in found]
    dealt = np.concatenate([*shards, np.zeros(0, np.int64)])
    sound = len(shards) == deck.holders and all(map(len, shards)) and len(np.unique(dealt)) == len(dealt)
    if not (sound and dealt.min() >= 0 and dealt.max() < len(deck.labels)):
        raise call.wrong(found, f"{deck.holders} disjoint arrays of indices into deck.labels, none of them empty")
    return shards


def _schedule(call: Call, k: int, pace: Any) -> float:
    size = call(k, pace)
    try:
        return float(size)
    except (TypeError, ValueError, RuntimeError):
        raise call.wrong(size, "a number") from None


_CHECKED: dict[str, Callable[..., Any]] = {
    "rule": _rule,
    "attack": _attack,
    "model": _model,
    "dataset": _dataset,
    "topology": _topology,
    "partition": _partition,
    "schedule": _schedule,
}
