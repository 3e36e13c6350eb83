"""What every transport promises."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist
from mesh import mesh

from agent.transport.distributed import GlooTransport, NcclTransport
from agent.transport.inproc import InprocHub, InprocTransport
from agent.transport.wire import LARGE
from agent.transport.zeromq.transport import ZmqTransport

FALLBACK = -7.0


def lockstep(configs, scripts, size):
    hub = InprocHub(degree=9)
    running = [
        script(InprocTransport(config, torch.zeros(size), hub))
        for (config, _), script in zip(configs, scripts, strict=True)
    ]
    for _ in zip(*running, strict=True):
        pass


def threaded(connect):
    def drive(configs, scripts, size):
        def agent(pair, script):
            links = connect(pair[0], torch.zeros(size), pair[1])
            try:
                links.open(0)
                list(script(links))
            finally:
                links.close()

        with ThreadPoolExecutor(len(configs)) as pool:
            list(pool.map(agent, configs, scripts, timeout=120))

    return drive


def over_gloo(kind):
    def connect(config, model, secrets):
        store, ranks = dist.FileStore("rendezvous", -1), config.network.ranks
        return kind(
            config, model, dist.ProcessGroupGloo(store, ranks.index(config.id), len(ranks), timedelta(seconds=60))
        )

    return threaded(connect)


TRANSPORTS = {
    "gloo": (over_gloo(GlooTransport), {"transport": "gloo"}),
    # Each gloo transfer here blocks until it is matched, so a wrong order of links would deadlock as on NCCL.
    "nccl-order-over-gloo": (over_gloo(NcclTransport), {"transport": "gloo"}),
    "inproc": (lockstep, {"transport": "inproc"}),
    "zmq": (threaded(ZmqTransport), {}),
    "zmq-encrypted": (threaded(ZmqTransport), {"encrypt": True}),
}


@pytest.fixture(params=TRANSPORTS)
def exchange(request, monkeypatch):
    """Runs rounds in which agent n sends `value(n, k, to)` everywhere. Gives what each agent received."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    drive, settings = TRANSPORTS[request.param]

    def exchange(value, rounds=3, size=5, **more):
        with mesh(**settings, **more) as configs:
            heard, counts_by_round = [[] for _ in configs], [None] * len(configs)

            def script(links):
                n, model = links.config.id, torch.empty(size)
                counts_by_round[n] = links.counters

                def receive(k):
                    with np.errstate(all="ignore"):  # as in an agent
                        inbox, valid = links.receive(k, torch.full((size,), FALLBACK))
                    assert (inbox == inbox[:, :1]).all()
                    heard[n].append((inbox[:, 0].tolist(), list(valid)))

                for k in range(rounds):
                    if not links.config.attacker:
                        links.send(k, model.fill_(value(n, k, None)))
                        model.fill_(99)  # the sender may reuse its buffer at once
                    yield
                    if links.config.attacker:
                        receive(k)
                        for victim in links.receivers:
                            links.send(k, model.fill_(value(n, k, victim)), to=victim)
                    yield
                    if not links.config.attacker:
                        receive(k)
                    yield

            with np.errstate(all="ignore"):
                drive(configs, [script] * len(configs), size)
        return heard, counts_by_round

    return exchange


@pytest.mark.parametrize("size", [5, 300_000, LARGE // 4 + 1])
def test_an_inbox_holds_its_rounds_models_in_id_order(exchange, size):
    heard, counts_by_round = exchange(lambda n, k, to: 10 * k + n, rounds=6, size=size, agents=4)
    assert heard[1] == [([10 * k, 10 * k + 2, 10 * k + 3], [True] * 3) for k in range(6)]
    assert (counts_by_round[1].bytes_sent, counts_by_round[1].bytes_received) == (6 * 3 * 4 * size,) * 2
    assert not any(counters.missed or counters.rejected for counters in counts_by_round)


@pytest.mark.parametrize("bad", [float("nan"), float("-inf")])
def test_what_is_not_finite_is_counted_and_replaced(exchange, bad):
    heard, counts_by_round = exchange(lambda n, k, to: bad if (n, k) == (2, 1) else 3e38)
    assert [valid for _, valid in heard[0]] == [[True, True], [True, False], [True, True]]
    assert heard[0][1][0] == pytest.approx([3e38, FALLBACK])
    assert (counts_by_round[0].rejected, counts_by_round[0].reasons, counts_by_round[0].missed) == (
        {2: 1},
        {2: {"non-finite": 1}},
        {},
    )


def test_an_attacker_hears_its_taps_and_tells_each_victim_something_else(exchange):
    heard, counts_by_round = exchange(
        lambda n, k, to: n if to is None else 100 + to, topology="ring", agents=6, byz_ids=[0]
    )
    assert heard[0][-1][0] == [1, 2, 4, 5]
    assert (heard[1][-1][0], heard[5][-1][0]) == ([101, 2], [105, 4])
    assert [counters.tap_bytes_sent for counters in counts_by_round] == [0, 0, 60, 0, 60, 0]
    assert counts_by_round[2].bytes_sent == 120


def test_a_dense_graph_with_several_attackers_does_not_deadlock(exchange):
    heard, _ = exchange(lambda n, k, to: k, agents=9, topology="er", p=0.5, byz=3)
    assert all(values == [k] * len(values) for rounds in heard for k, (values, _) in enumerate(rounds))


def test_a_lost_message_is_not_a_missed_one(exchange):
    heard, counts_by_round = exchange(lambda n, k, to: n, link="0-2:loss=1")
    assert heard[0] == [([1, FALLBACK], [True, False])] * 3
    assert heard[1] == [([0, 2], [True, True])] * 3
    assert (counts_by_round[0].lost, counts_by_round[0].missed, counts_by_round[0].rejected) == ({2: 3}, {}, {})
