"""The registry of partitions, and the checks around a user's own."""

from typing import Any

from byzmesh.core.plugins import Call, Contract, Registry, blamed, seed_from


def _checked(call: Call, ctx: Any) -> Any:
    import numpy as np

    found = call.seeded(seed_from(ctx.rng), ctx)
    with blamed("partition", call.name, refusing=True):
        shards = [np.asarray(shard, np.int64).ravel() for shard in found]
    dealt = np.concatenate([*shards, np.zeros(0, np.int64)])
    sound = len(shards) == ctx.holders and all(map(len, shards)) and len(np.unique(dealt)) == len(dealt)
    if not (sound and dealt.min() >= 0 and dealt.max() < len(ctx.labels)):
        raise call.wrong(found, f"{ctx.holders} disjoint arrays of indices into ctx.labels, none of them empty")
    return shards


PARTITIONS = Registry("partition", "byzmesh.data.partitions", Contract(("ctx",), _checked))
