from typing import Annotated

from annotated_types import Ge, Le

from byzmesh.algorithms.agent import Agent, Round, over_blocks
from byzmesh.algorithms.messages import MOST_EXCHANGES, Exchange, profile_by_options


@over_blocks
@profile_by_options(lambda gossip=1: {"exchanges": [Exchange(), *[Exchange(repeats_model=True)] * (gossip - 1)]})
def dsgd(agent: Agent, *, gossip: Annotated[int, Ge(1), Le(MOST_EXCHANGES)] = 1) -> Round:
    """Decentralized SGD: adapt, then combine. Each agent sends x − α·∇f(x), and applies the rule to these models.

    Ye, Sun and Ling, arXiv:2506.09438, Algorithm 2. With gossip=K the step is followed by K exchanges, each
    x ← rule(x). Attackers forge a message in every exchange.
    """
    agent.step()
    for _ in range(gossip):
        inbox = yield {"model": agent.model}
        agent.model = inbox.aggregate("model")
