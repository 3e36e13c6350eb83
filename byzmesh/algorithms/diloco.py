from collections.abc import Iterator
from functools import partial

from byzmesh.algorithms.agent import Agent, Round, over_blocks
from byzmesh.algorithms.guarantees import Circumstances, Recursion, caveats, fits, momentum_lag, tolerates_lag
from byzmesh.core import Decay, Positive, copied, keeps_a_vector


def _recursion(eta: float, mu: float) -> Recursion:
    return lambda each: ((1 + mu) * (1 - eta * (1 - each)), mu * (1 - eta * (1 - each)))


def _options(run: Circumstances) -> dict[str, float]:
    recursion = partial(_recursion, run.options["outer_lr"])
    return {"outer_momentum": run.stable_momentum(run.options["outer_momentum"], recursion)}


def _caveats(run: Circumstances) -> Iterator[str]:
    if run.is_unstable(_recursion(run.options["outer_lr"], run.options["outer_momentum"])):
        yield "With these weights, diloco's outer step drives the agents apart, and can diverge. Lower its options."


@over_blocks
@fits(_options)
@caveats(_caveats)
@tolerates_lag(lambda outer_lr, outer_momentum: momentum_lag(outer_momentum) / max(1, outer_lr))
@keeps_a_vector
def diloco(agent: Agent, *, outer_lr: Positive = 0.7, outer_momentum: Decay = 0.9) -> Round:
    """Local steps give θ, and Δ = x − rule(θ) drives Nesterov's momentum: v ← μ·v + Δ, x ← x − η·(Δ + μ·v).

    Douillard et al., 2023, who use a complete graph. η is outer_lr and μ is outer_momentum. With η = 1 and μ = 0 it is
    dsgd. Where the default μ would drive the agents apart, as on a directed cycle, a run takes a lower one.

    Paper: “DiLoCo: Distributed Low-Communication Training of Language Models”, arXiv:2311.08105.
    """
    trained = (..., slice(agent.parameters))
    start = copied(agent.model[trained])
    agent.step()
    inbox = yield {"model": agent.model}
    combined = inbox.aggregate("model")
    change = start - combined[trained]
    agent.state["velocity"] = velocity = change + agent.state.get("velocity", 0) * outer_momentum
    combined[trained] = start - (change + velocity * outer_momentum) * outer_lr
    agent.model = combined
