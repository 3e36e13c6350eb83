"""One rule on 7 vectors of ResNet-18's size, with b = 2 and one thread, against the usual way to write it.

python benchmarks/rules.py tm|ios REPEATS [DEVICE]
"""

from __future__ import annotations

import json
import resource
import sys
import time
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor

from byzmesh.core import Array, Logbook, as_array, as_tensor
from byzmesh.learning.numerics import numerics
from byzmesh.rules.blocks import BlockContext, Member, split
from byzmesh.rules.registry import RULES

SIZE, DEGREE, B = 11_000_000, 7, 2


def by_sorting(own: Tensor, inbox: Tensor) -> Tensor:
    return (inbox.sort(dim=0).values[B:-B].sum(dim=0) + own) / (DEGREE - 2 * B + 1)


def by_looping(own: Tensor, inbox: Tensor) -> Tensor:
    models = torch.cat([own[None], inbox])
    for _ in range(B):
        centre = models.mean(dim=0)
        worst = max(range(1, len(models)), key=lambda m: float((models[m] - centre).norm()))
        models = torch.cat([models[:worst], models[worst + 1 :]])
    return models.mean(dim=0)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(name: str, repeats: int, device: str = "cpu") -> None:
    own, given = torch.randn(SIZE, device=device), torch.randn(DEGREE, SIZE, device=device)
    inbox = given.mul_(torch.arange(1, DEGREE + 1, device=device)[:, None]).clone()
    before = peak_bytes()
    context = BlockContext.of_one(Member(0, Logbook(), None), as_array(own), [1 / (DEGREE + 1)] * DEGREE, B)
    work = [
        lambda: split(RULES.function(name)(as_array(own)[None], as_array(inbox)[None], context))[0][0],
        lambda: {"tm": by_sorting, "ios": by_looping}[name](own, inbox),
    ]

    def timed(job: Callable[[], Array]) -> float:
        float(inbox.copy_(given)[0, 0])  # reading a value waits for a GPU
        began = time.perf_counter()
        float(job()[0])
        return 1000 * (time.perf_counter() - began)

    result = work[0]()
    vectors = (peak_bytes() - before) / (4 * SIZE)
    inbox.copy_(given)
    torch.testing.assert_close(as_tensor(result), work[1](), atol=1e-4, rtol=0)
    ours, theirs = zip(*([timed(job) for job in work] for _ in range(repeats)), strict=True)
    print(json.dumps({"ms": median(ours), "baseline_ms": median(theirs), "vectors": vectors}))


if __name__ == "__main__":
    with numerics(1):
        main(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])
