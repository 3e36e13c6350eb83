"""The registry of algorithms, and the checks around a user's own."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from byzmesh.algorithms.agent import Agent, Round
from byzmesh.algorithms.inbox import Inbox
from byzmesh.algorithms.messages import Message
from byzmesh.core import PluginFailed, Tensor, aligned, as_tensor, detach, magnitude
from byzmesh.core.plugins import Call, Contract, Function, Registry, blamed, seed_from, seed_globals, seeds_undone

_FORM = 'Give it exactly one exchange in every round, such as `inbox = yield {"model": agent.model}`.'


class _TensorInbox(Inbox):
    def __init__(self, inbox: Inbox, watched: Function) -> None:
        vars(self).update(vars(inbox))
        self._watched = watched

    def __getitem__(self, field: str) -> Any:
        return self._watched(super().__getitem__, field)

    def aggregate(self, field: str, weights: Sequence[float] | None = None) -> Any:
        return self._watched(super().aggregate, field, weights)


def _checked(call: Call, agent: Agent) -> Round:
    inputs, k = [magnitude(agent.model)], agent.round
    address = as_tensor(agent.model).data_ptr()

    def check(*results: Tensor) -> None:
        if agent.round != k:
            raise PluginFailed(f"{call} used an inbox after its round. Keep `inbox[field]` in agent.state instead.")
        if agent.model.data_ptr() != address:
            raise PluginFailed(f"{call} replaced agent.model's memory, as `.data = x` does. Write `agent.model = x`.")
        agent.log.check_finite(str(call), agent.round, max(inputs), agent.model, *results)

    def watched(function: Function, *arguments: Any) -> Any:
        """What the plug-in asks for is an input of its own, and must not reseed its generators."""
        check()
        with seeds_undone():
            result = function(*arguments)
        inputs.append(magnitude(agent.model if result is None else result))
        return None if result is None else aligned(result)

    def advance(inbox: Inbox | None) -> tuple[bool, Any]:
        seed_globals(seed_from(agent.rng))  # in one process, other agents ran in between
        with blamed(call.kind, call.name):
            try:
                return True, generator.send(inbox)
            except StopIteration:
                return False, None

    agent._model, agent._runs_plugin = as_tensor(agent.model), True
    vars(agent).update(step=partial(watched, Agent.step, agent), gradient=partial(watched, Agent.gradient, agent))
    generator = call(agent)
    yielded, sent = advance(None) if inspect.isgenerator(generator) else (False, None)
    if not yielded:
        raise PluginFailed(f"{call} did not yield. {_FORM}")
    message = _message(call, sent, agent.model)
    check(*message.values())
    if advance(_TensorInbox((yield message), watched))[0]:
        raise PluginFailed(f"{call} yielded twice. {_FORM}")
    detach(agent.state, [agent.model])
    check()


def _message(call: Call, sent: Any, model: Tensor) -> Message:
    import torch

    if not isinstance(sent, Mapping) or not all(isinstance(name, str) and name.isprintable() for name in sent):
        raise PluginFailed(f"{call} yielded {type(sent).__name__}, not a dict of tensors under plain names. {_FORM}")
    try:
        return {name: torch.as_tensor(value, device=model.device).detach() for name, value in sent.items()}
    except (TypeError, ValueError, RuntimeError) as error:
        raise PluginFailed(f"{call} sent a field that is not a tensor ({error}). {_FORM}") from error


ALGORITHMS = Registry("algorithm", "byzmesh.algorithms", Contract(("agent",), _checked, in_rounds=True))
