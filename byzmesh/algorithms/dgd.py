from byzmesh.algorithms.agent import Agent, Round, over_blocks
from byzmesh.algorithms.messages import Profile


@over_blocks
@Profile(steps=False, sends_stepped_model=False)
def dgd(agent: Agent) -> Round:
    """Decentralized gradient descent: combine, then adapt. x ← rule(x) − α·g. With the rule tm this is BRIDGE.

    Nedić and Ozdaglar, 2009; Fang, Yang and Bajwa, 2022.

    Papers: “Distributed Subgradient Methods for Multi-Agent Optimization”, doi:10.1109/TAC.2008.2009515; “BRIDGE:
    Byzantine-resilient Decentralized Gradient Descent”, arXiv:1908.08098.
    """
    g = agent.gradient()
    inbox = yield {"model": agent.model}
    agent.model = inbox.aggregate("model") - g * agent.lr
