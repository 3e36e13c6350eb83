"""Algorithms. Each is one file with one generator of the same name, which plays one round:

    def my_algorithm(agent: Agent, *, option: float = 1.0) -> Round

A `yield` is an exchange: it gives a message, which is a dict of tensors, and gets an `Inbox`. One that is marked
`over_blocks` plays many agents at once. Any other is played agent by agent, as a user's is.
"""
