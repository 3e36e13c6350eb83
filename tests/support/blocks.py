"""Drawn agents with their inboxes, and a rule's results for them in blocks of any size."""

import numpy as np

from byzmesh.core import Logbook, on_host
from byzmesh.core.plugins import choose
from byzmesh.rules.aggregator import Aggregator, Block, Member
from byzmesh.rules.registry import RULES, STEPS

RULES_AND_STEPS = [
    *RULES.functions,
    *(f"{step}+{rule}" for step in STEPS.functions for rule in ("tm", "ios")),
    "scc:tau=adaptive",
    "cc:iterations=2",
    "bucketing+bucketing+cc",
]
AGENTS, ROUNDS = 6, 2


def drawn_models(d, size, dtype=np.float32):
    """(rounds, agents, 1 + d, size). Some agents get huge messages, equal ones, or zeros of both signs."""
    rng = np.random.default_rng([d, size])
    models = rng.normal(3, 1, (ROUNDS, AGENTS, 1 + d, size)).astype(dtype)
    models[:, 1, 1:3] *= 1e30
    models[:, 2, 1:3] = 3 * models[:, 2, :1]
    models[:, 3, :, ::2] = rng.choice([0.0, -0.0], models[:, 3, :, ::2].shape)
    return models


def in_blocks(name, models, blocks, b=2, statistics=0):
    """In NumPy, by round and agent: the results, each followed by the weights kept. `blocks` lists the agents' ids."""
    _, agents, n, size = models.shape
    rule = Aggregator(choose(RULES, name), 0, 9, size, size - statistics, lambda field: "")
    members = [Member(id, Logbook(), lambda model, k: abs(float(model[0]) - 3)) for id in range(agents)]
    weights = np.random.default_rng(0).uniform(0.5, 1, (agents, n - 1)) / n
    senders = np.tile(np.arange(agents, agents + n - 1), (agents, 1))
    found = np.zeros((ROUNDS, agents, size + n - 1))
    for k in range(ROUNDS):
        for ids in blocks:
            block = Block([members[id] for id in ids], senders[ids], weights[ids], b)
            results, kept = rule(block, k, "model", models[k][ids][:, 0], models[k][:, 1:][ids])
            found[k, ids, :size] = on_host(results)
            if kept is not None:
                found[k, ids, size:] = on_host(kept)
    return found


def cut(length):
    """All agents, in blocks of that length."""
    return [list(range(AGENTS))[start : start + length] for start in range(0, AGENTS, length)]
