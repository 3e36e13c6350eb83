from byzmesh.algorithms.agent import Agent, Round
from byzmesh.algorithms.messages import Profile


@Profile(aggregates=False, mixes=False, silent=True, pooled=True)
def centralized(agent: Agent) -> Round:
    """One model on the honest shards: draw a batch from each, and step along the mean of those gradients.

    This is the baseline without a network and without attackers, and is from no paper. It draws the batches that the
    agents would draw, so with one local step of sgd it equals fedavg under the rule mean.
    """
    agent.step()
    yield {"model": agent.model}
