"""launch --algorithm examples/my_algorithm.py:gradient_tracking --lr 0.05"""


def dsgd(agent):
    """Take a local step, and then combine the models."""
    agent.step()
    inbox = yield {"model": agent.model}
    agent.model = inbox.aggregate("model")


def gradient_tracking(agent):
    """Step along an estimate of the network's gradient, which the agents combine as they do their models."""
    g = agent.gradient()
    y = g + agent.state.get("correction", 0)
    inbox = yield {"model": agent.model - agent.lr * y, "tracker": y}
    agent.model = inbox.aggregate("model")
    agent.state["correction"] = inbox.aggregate("tracker") - g
