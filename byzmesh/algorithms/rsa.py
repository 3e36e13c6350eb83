from byzmesh.algorithms.agent import Agent, Round
from byzmesh.algorithms.guarantees import Circumstances, caveats
from byzmesh.algorithms.messages import Profile
from byzmesh.core import Positive, namespace


def _caveats(run: Circumstances) -> list[str]:
    return ["rsa minimizes its penalty only if links work both ways, and in this graph they do not."] * run.directed


@caveats(_caveats)
@Profile(steps=False, aggregates=False, sends_stepped_model=False, mixes=False)
def rsa(agent: Agent, *, penalty: Positive = 0.001) -> Round:
    """Robust stochastic aggregation: x ← x − α·(g + penalty·Σ sign(x − x_m)). It takes no rule.

    Peng, Li and Ling, 2021. No message can move a coordinate by more than α·penalty.

    Paper: “Byzantine-Robust Decentralized Stochastic Optimization over Static and Time-varying Networks”,
    arXiv:2005.06276.
    """
    g = agent.gradient()
    inbox = yield {"model": agent.model}
    x, trained = agent.model, slice(agent.parameters)
    for theirs, valid in zip(inbox["model"], inbox.valid, strict=True):
        if valid:
            g[trained] += namespace(x).sign(x[trained] - theirs[trained]) * penalty
    agent.model = x - g * agent.lr
