"""Aggregation rules. Each rule is one file with one function of the same name:

    def my_rule(own: Array, inbox: Array, ctx: RuleContext, *, option: float = 1.0) -> Aggregate

`own` is the agent's flat model and `inbox` has one finite row per neighbour, in id order. A rule may
overwrite `inbox`, but not `own`. It returns the new model in new memory, or that and the weight each neighbour kept.
"""
