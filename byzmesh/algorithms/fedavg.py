from typing import Literal

from byzmesh.algorithms.agent import Agent, Round
from byzmesh.algorithms.messages import Profile, profile_by_options


@profile_by_options(lambda by="equal": {"server": by})
@Profile(mixes=False, server="equal")
def fedavg(agent: Agent, *, by: Literal["equal", "samples"] = "equal") -> Round:
    """Federated averaging: the clients step from the server's model, and the server combines theirs by the rule.

    McMahan, Moore, Ramage, Hampson and Agüera y Arcas, 2017. The paper weighs the clients by the sizes of their shards,
    as by=samples does. Under `--peers S` only S clients step and send in a round. The server sends its result to all
    clients.

    Paper: “Communication-Efficient Learning of Deep Networks from Decentralized Data”, arXiv:1602.05629.
    """
    if agent.is_server:
        inbox = yield agent.to({})
        agent.model = inbox.aggregate("model")
        yield agent.to({m: {"model": agent.model} for m in agent.neighbours})
    else:
        if agent.neighbours:  # the server hears it in this round
            agent.step()
        yield agent.to({m: {"model": agent.model} for m in agent.neighbours})
        inbox = yield agent.to({})
        agent.model = inbox["model"][0]
