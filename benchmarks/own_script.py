"""A round of ten agents that run the CNN of examples/scripts, beside ten of its plain steps on the same cores.

python benchmarks/own_script.py [--repeats 3] [--batch-sizes 32 128]
"""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import byzmesh

sys.path.append(str(Path(__file__).parents[1] / "examples" / "scripts"))
import cnn

AGENTS, WARM_UP, SAMPLES, TARGET = 10, 10, 6400, 1.15
"""An agent is timed over so many samples."""
JOBS = {
    "no attack": {},
    "`tm` under `alie`": {"byz": 2, "rule": "tm", "attack": "alie"},
}


def ms_per_step(batch: int, steps: int, meet: Callable[[], object] = tuple) -> float:
    """The example's loop without its evaluation, in whole batches. `meet` is called before the clock starts."""
    mesh, train_set = byzmesh.join(), cnn.digits()[0]
    part = mesh.shard(train_set)
    loader, model = DataLoader(part, batch, shuffle=True, drop_last=True), cnn.network()
    optimizer = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=5e-4)
    mesh.attach(model, optimizer)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, (x, y) in enumerate(itertools.islice(batches, WARM_UP + steps)):
        if step == WARM_UP:
            meet()
            began = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return 1000 * (time.perf_counter() - began) / steps


def plain(batch: int, processes: int) -> float:
    """Milliseconds for ten steps, when so many processes of one thread take steps at once."""
    context = multiprocessing.get_context("fork")
    barrier, paces = context.Barrier(processes), context.SimpleQueue()

    def work() -> None:
        paces.put(ms_per_step(batch, SAMPLES // batch * AGENTS // processes, lambda: barrier.wait(600)))

    workers = [context.Process(target=work) for _ in range(processes)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(600)
        if worker.exitcode != 0:
            sys.exit("A plain process failed.")
    return statistics.mean(paces.get() for _ in workers) * AGENTS / processes


def launched(batch: int, **settings: object) -> float:
    """Milliseconds for a round, as the honest agents' own clocks have it."""
    with tempfile.TemporaryDirectory() as folder:
        job = {"script": [__file__, f"--as-agent={batch}"], "agents": AGENTS, "topology": "er", "partition": "iid"}
        with redirect_stdout(sys.stderr):
            results = byzmesh.run(
                byzmesh.Experiment(**job, **settings, out=f"{folder}/run", quiet=True, no_report=True)
            )
    return results.summary["ms"] if results.status == "finished" else sys.exit(f"The run ended {results.status}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32, 128], help="of up to 143, a shard's size")
    parser.add_argument("--as-agent", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_agent:
        byzmesh.join().log(ms=ms_per_step(args.as_agent, SAMPLES // args.as_agent))
        return
    torch.set_num_threads(1)
    cores, worst = min(AGENTS, len(os.sched_getaffinity(0))), 0.0
    print(f"| batch | a round | time | beside ten plain processes | beside {cores}, one for each core |")
    print("|--:|---|--:|--:|--:|")
    for batch in args.batch_sizes:
        work = {"ten": partial(plain, batch, AGENTS), "cores": partial(plain, batch, cores)}
        work |= {name: partial(launched, batch, **settings) for name, settings in JOBS.items()}
        runs = [{name: job() for name, job in work.items()} for _ in range(args.repeats)]
        for name in JOBS:
            ratios = [statistics.median(run[name] / run[baseline] for run in runs) for baseline in ("ten", "cores")]
            pace = statistics.median(run[name] for run in runs)
            print(f"| {batch} | {name} | {pace:.0f} ms | {ratios[0]:.2f} | {ratios[1]:.2f} |")
            worst = max(worst, ratios[0])
    sys.exit(f"A round costs more than {TARGET} times the steps of ten plain processes." if worst > TARGET else 0)


if __name__ == "__main__":
    main()
