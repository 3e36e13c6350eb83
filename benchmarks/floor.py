"""The floor: bare NumPy processes, with the same gradient and ZeroMQ messages. No checks, no logs.

python benchmarks/floor.py ROUNDS [tuned]

`tuned` lends it two of an agent's tricks: the batch scheduling class, and one frame for all receivers.
"""

from __future__ import annotations

import json
import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection

import numpy as np
import threadpoolctl
import zmq
from reference import BATCH, L2, WARM_UP, Job, reference_job, step_size

from byzmesh.core.libc import schedule_as

SECONDS = 120


def agent(n: int, job: Job, rounds: int, tuned: bool, parent: Connection) -> None:
    if tuned:
        schedule_as("SCHED_BATCH")
    context = zmq.Context()
    pull = context.socket(zmq.PULL)
    pull.rcvtimeo = 1000 * SECONDS
    parent.send(pull.bind_to_random_port("tcp://127.0.0.1"))
    ports = parent.recv()
    pushes = [context.socket(zmq.PUSH) for _ in job.weights[n]]
    for push, m in zip(pushes, job.weights[n], strict=True):
        push.linger = 5000
        push.connect(f"tcp://127.0.0.1:{ports[m]}")

    shard, row = job.shards[n], {m: i for i, m in enumerate(job.weights[n])}
    weights = np.array(list(job.weights[n].values()), np.float32)
    message = np.zeros(2 + 7850, np.float32)  # sender, round, model
    model = message[2:]
    w, bias = model[:-10].reshape(10, 784), model[-10:]
    inbox, arrived = np.empty((2, len(row), 7850), np.float32), [0, 0]  # a neighbour may be one round ahead
    batches, every = np.random.default_rng(n).integers(len(shard), size=(rounds, BATCH)), np.arange(BATCH)
    for k, batch in enumerate(batches):
        if k == WARM_UP:
            start = time.perf_counter()
        x = shard.x[batch].astype(np.float32)
        x *= 1 / 255
        p = x @ w.T + bias
        p = np.exp(p - p.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        p[every, shard.y[batch]] -= 1
        p *= step_size(k) / BATCH
        model *= 1 - step_size(k) * L2
        w -= p.T @ x
        bias -= p.sum(axis=0)
        message[:2] = n, k
        frame = zmq.Frame(message) if tuned else message
        for push in pushes:
            push.send(frame)
        while arrived[k % 2] < len(row):
            got = np.frombuffer(pull.recv(), np.float32)
            inbox[int(got[1]) % 2, row[int(got[0])]] = got[2:]
            arrived[int(got[1]) % 2] += 1
        arrived[k % 2] = 0
        model *= 1 - weights.sum()
        model += weights @ inbox[k % 2]
    parent.send((1000 * (time.perf_counter() - start) / (rounds - WARM_UP), model))
    context.destroy()


def main(rounds: int, tuned: bool) -> None:
    job, fork = reference_job(), multiprocessing.get_context("fork")
    threadpoolctl.threadpool_limits(1)
    pipes = [fork.Pipe() for _ in job.shards]
    processes = [
        fork.Process(target=agent, args=(n, job, rounds, tuned, pipe[1]), daemon=True) for n, pipe in enumerate(pipes)
    ]
    for process in processes:
        process.start()

    def answers() -> list:
        return [pipe[0].recv() if pipe[0].poll(SECONDS) else sys.exit("An agent did not answer.") for pipe in pipes]

    ports = answers()
    for pipe in pipes:
        pipe[0].send(ports)
    paces, models = zip(*answers(), strict=True)
    model = np.mean(models, axis=0)
    guesses = (job.test.x / 255 @ model[:-10].reshape(10, 784).T + model[-10:]).argmax(axis=1)
    print(json.dumps({"ms_per_round": statistics.median(paces), "test_accuracy": np.mean(guesses == job.test.y)}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:] == ["tuned"])
