from attacks.blocks import AttackBlock, Blockwise
from attacks.dissensus import dissensus
from byzmesh.core import Array


@Blockwise(per_victim=True)
def isolation(ctx: AttackBlock) -> Array:
    """Cancel the honest neighbours exactly, so that the weighted mean returns the victim's own model.

    Wu, Chen and Ling, 2023.
    The message is x − Σ w_m·(x_m − x)/B', which is dissensus at eps = 1.

    Paper: “Byzantine-Resilient Decentralized Stochastic Optimization with Robust Aggregation Rules”, arXiv:2206.04568.
    """
    return dissensus(ctx, eps=1.0)
