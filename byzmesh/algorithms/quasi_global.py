from collections.abc import Iterator
from functools import partial

from byzmesh.algorithms.agent import Agent, Round, over_blocks
from byzmesh.algorithms.guarantees import Circumstances, Recursion, caveats, fits, momentum_lag, tolerates_lag
from byzmesh.algorithms.messages import Profile
from byzmesh.core import Decay, copied, keeps_a_vector


def _recursion(mu: float, beta: float) -> Recursion:
    return lambda each: (mu + each * (1 + beta * (1 - mu)), each * (mu + beta * (1 - mu)))


def _options(run: Circumstances) -> dict[str, float]:
    return {"beta": run.stable_momentum(run.options["beta"], partial(_recursion, run.options["mu"]))}


def _caveats(run: Circumstances) -> Iterator[str]:
    if run.is_unstable(_recursion(run.options["mu"], run.options["beta"])):
        yield "With these weights, quasi-global's momentum drives the agents apart, and can diverge. Lower beta."


@over_blocks
@fits(_options)
@caveats(_caveats)
@tolerates_lag(lambda beta, mu: momentum_lag(beta))
@Profile(steps=False)
@keeps_a_vector
def quasi_global(agent: Agent, *, beta: Decay = 0.9, mu: Decay = 0.9) -> Round:
    """Momentum from the model's whole move: x' = rule(x − α·(beta·m + g)), m ← mu·m + (1 − mu)·(x − x')/α.

    Lin, Karimireddy, Stich and Jaggi, 2021. With beta=0 it is dsgd. Where the default beta would drive the agents
    apart, as on a directed cycle, a run takes a lower one.

    Paper: “Quasi-Global Momentum: Accelerating Decentralized Deep Learning on Heterogeneous Data”, arXiv:2102.04761.
    """
    g, momentum = agent.gradient(), agent.state.get("momentum", 0)
    start = copied(agent.model)
    inbox = yield {"model": start - (g + momentum * beta) * agent.lr}
    agent.model = combined = inbox.aggregate("model")
    if agent.lr:  # a schedule may pause
        agent.state["momentum"] = momentum = (start - combined) * ((1 - mu) / agent.lr) + momentum * mu
        momentum[..., agent.parameters :] = 0
