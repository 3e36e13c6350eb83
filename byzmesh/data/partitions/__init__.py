"""Ways to deal the data out. Each file holds one function of the same name: `partition(ctx) -> shards`.

Shards are disjoint arrays of indices into the training set, one per holder, and none is empty.
"""
