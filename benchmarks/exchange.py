"""Four processes trade 45 MB vectors, all with all: through an agent's links, or over bare ZeroMQ.

python benchmarks/exchange.py links|bare
"""

from __future__ import annotations

import json
import multiprocessing
import sys
import time
from collections.abc import Iterator
from multiprocessing.queues import Queue
from statistics import median

import torch
import zmq

from agent.bundle import Bundle, Secrets
from agent.learning.flat import numerics
from agent.transport.zeromq.links import ZmqLinks
from launcher import Experiment
from launcher.addresses import reserved
from launcher.bundles import Bundler
from launcher.planning import draw_plan

SIZE, ROUNDS, WARM_UP, SECONDS = 11_250_000, 14, 2, 120


def links(bundle: Bundle, secrets: Secrets, model: torch.Tensor) -> Iterator[None]:
    ours = ZmqLinks(bundle, model, secrets)
    ours.open(0)
    for k in range(ROUNDS):
        ours.send(k, model)
        if not all(ours.receive(k, model)[1]):
            sys.exit("A message was missed.")
        yield
    ours.close()


def bare(bundle: Bundle, secrets: Secrets, model: torch.Tensor) -> Iterator[None]:
    """No copy on either side, no header, no login and no check."""
    context = zmq.Context()
    pull, pushes = context.socket(zmq.PULL), [context.socket(zmq.PUSH) for _ in bundle.peers]
    pull.rcvtimeo = 1000 * SECONDS
    pull.bind(bundle.network.bind)
    for push, peer in zip(pushes, bundle.peers, strict=True):
        push.connect(peer.address)
    for _ in range(ROUNDS):
        for push in pushes:
            push.send(model.numpy(), copy=False)
        for _ in pushes:
            pull.recv(copy=False)
        yield
    context.destroy(linger=1000 * SECONDS)


def agent(how: str, bundle: Bundle, secrets: Secrets, paces: Queue) -> None:
    with numerics(1):
        ends = [time.perf_counter() for _ in {"links": links, "bare": bare}[how](bundle, secrets, torch.randn(SIZE))]
    paces.put(1000 * (ends[-1] - ends[WARM_UP - 1]) / (ROUNDS - WARM_UP))


def main(how: str) -> None:
    plan = draw_plan(Experiment(dataset="synthetic", topology="complete", agents=4, rounds=ROUNDS), None).plan
    fork = multiprocessing.get_context("fork")
    paces = fork.Queue()
    with reserved("127.0.0.1", plan.present) as endpoints:
        bundler = Bundler(plan, 0, endpoints)
        for bundle in map(bundler.bundle, plan.present):
            fork.Process(target=agent, args=(how, bundle, bundler.secrets(bundle), paces), daemon=True).start()
        print(json.dumps({"ms": median(paces.get(timeout=SECONDS) for _ in plan.present)}))


if __name__ == "__main__":
    main(sys.argv[1])
