"""The plain loop: one process, with an nn.Linear and a torch.optim.SGD per agent.

python benchmarks/plain_loop.py ROUNDS
"""

from __future__ import annotations

import json
import sys
import time

import torch
from reference import BATCH, L2, WARM_UP, reference_job, step_size
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def main(rounds: int) -> None:
    job = reference_job()
    shards = [(torch.tensor(shard.x) / 255, torch.tensor(shard.y)) for shard in job.shards]
    models = [torch.nn.Linear(784, 10) for _ in shards]
    for model in models:
        vector_to_parameters(torch.zeros(7850), model.parameters())
    optimizers = [torch.optim.SGD(model.parameters(), lr=1, weight_decay=L2) for model in models]
    for k in range(rounds):
        if k == WARM_UP:
            start = time.perf_counter()
        for model, optimizer, (x, y) in zip(models, optimizers, shards, strict=True):
            batch = torch.randint(len(y), (BATCH,))
            optimizer.param_groups[0]["lr"] = step_size(k)
            optimizer.zero_grad()
            cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            sent = [parameters_to_vector(model.parameters()) for model in models]
            for own, model, weights in zip(sent, models, job.weights, strict=True):
                mixed = (1 - sum(weights.values())) * own + sum(w * sent[m] for m, w in weights.items())
                vector_to_parameters(mixed, model.parameters())
    pace = 1000 * (time.perf_counter() - start) / (rounds - WARM_UP)
    guesses = sum(model(torch.tensor(job.test.x) / 255) for model in models).argmax(dim=1).numpy()
    print(json.dumps({"ms_per_round": pace, "test_accuracy": (guesses == job.test.y).mean()}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
