from byzmesh.algorithms.agent import Agent, Round, over_blocks


@over_blocks
def dsgd(agent: Agent) -> Round:
    """Decentralized SGD: adapt, then combine. x ← rule(x − α·∇f(x), the neighbours' such values).

    Ye, Sun and Ling, arXiv:2506.09438, Algorithm 2.
    """
    agent.step()
    inbox = yield {"model": agent.model}
    agent.model = inbox.aggregate("model")
