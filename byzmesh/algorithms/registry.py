"""The registry of algorithms, and the checks around a user's own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from byzmesh.algorithms.agent import Agent, Round
from byzmesh.algorithms.inbox import Inbox
from byzmesh.algorithms.messages import Message
from byzmesh.core.arrays import Tensor, magnitude
from byzmesh.core.errors import PluginFailed
from byzmesh.core.plugins.calling import Call, Contract
from byzmesh.core.plugins.guards import blamed, own_random_state, seed_from, seed_globals
from byzmesh.core.plugins.registry import Registry
from byzmesh.core.state import detach

_FORM = 'Give it exactly one exchange in every round, such as `inbox = yield {"model": agent.model}`.'


def _checked(call: Call, agent: Agent) -> Round:
    inputs = [magnitude(agent.model)]

    def check(*results: Tensor) -> None:
        agent.log.check_finite(str(call), agent.round, max(inputs), agent.model, *results)

    def watched(function: Callable[..., Tensor | None], *arguments: Any, **named: Any) -> Any:
        """What the plug-in asks for is an input of its own, and must not reseed its generators."""
        check()
        with own_random_state():
            result = function(*arguments, **named)
        inputs.append(magnitude(agent.model if result is None else result))
        return result

    def advance(inbox: Inbox | None) -> tuple[bool, Any]:
        seed_globals(seed_from(agent.rng))  # in one process, other agents ran in between
        with blamed(call.kind, call.name):
            try:
                return True, generator.send(inbox)
            except StopIteration:
                return False, None

    vars(agent).update(step=partial(watched, Agent.step, agent), gradient=partial(watched, Agent.gradient, agent))
    generator = call(agent)
    yielded, sent = advance(None) if inspect.isgenerator(generator) else (False, None)
    if not yielded:
        raise PluginFailed(f"{call} did not yield. {_FORM}")
    message = _message(call, sent, agent.model)
    check(*message.values())
    inbox = yield message
    vars(inbox).update(aggregate=partial(watched, inbox.aggregate))
    yielded, _ = advance(inbox)
    del inbox.aggregate  # a cycle would keep the round's messages in memory
    if yielded:
        raise PluginFailed(f"{call} yielded twice. {_FORM}")
    detach(agent.state, [agent.model])
    check()


def _message(call: Call, sent: Any, model: Tensor) -> Message:
    import torch

    if not isinstance(sent, Mapping) or not all(isinstance(name, str) and name.isidentifier() for name in sent):
        raise PluginFailed(
            f"{call} yielded {type(sent).__name__}, and not a dict of tensors under plain names. {_FORM}"
        )
    try:
        return {name: torch.as_tensor(value, device=model.device).detach() for name, value in sent.items()}
    except (TypeError, ValueError, RuntimeError) as error:
        raise PluginFailed(f"{call} sent a field that is not a tensor ({error}). {_FORM}") from error


ALGORITHMS = Registry("algorithm", "byzmesh.algorithms", Contract(("agent",), _checked, in_rounds=True))
