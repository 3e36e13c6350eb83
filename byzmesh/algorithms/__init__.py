"""Algorithms. Each is one file with one generator of the same name, which plays one round:

    def my_algorithm(agent: Agent, *, option: float = 1.0) -> Round

Its one `yield` is the exchange: it gives a message, which is a dict of tensors, and gets an `Inbox`.
"""
