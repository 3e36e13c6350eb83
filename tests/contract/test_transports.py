"""What every transport promises, to the exchange that an agent puts on top of it."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import get_args

import numpy as np
import pytest
import torch
import torch.distributed as dist
from agent.runtime.compression import exchange_for
from agent.transport.distributed import GlooTransport
from agent.transport.inproc import InprocHub, InprocTransport
from agent.transport.workers import Parcel, WorkerHub
from mesh import mesh

from agent.transport import kinds
from agent.transport.base import Transport
from agent.transport.config import WorkerConfig
from agent.transport.wire import LARGE
from agent.transport.zeromq.transport import ZmqTransport
from byzmesh import Experiment
from byzmesh.algorithms.messages import Field, Profile
from byzmesh.core.arrays import as_array, as_tensor
from byzmesh.runlog.records.counters import Counters

STAND_IN = -7.0


def lockstep(configs, script):
    connect = partial(InprocTransport, hub=InprocHub())
    for _ in zip(*(script(config, connect) for config, _ in configs), strict=True):
        pass


def threaded(kind):
    def drive(configs, script):
        def agent(config, secrets):
            with np.errstate(all="ignore"):  # as in an agent
                list(script(config, lambda *given: kind(*given, secrets)))

        with ThreadPoolExecutor(len(configs)) as pool:
            list(pool.map(agent, *zip(*configs, strict=True), timeout=120))

    return drive


def over_gloo(kind):
    class OneOfSeveralInThisProcess(kind):
        def _join(self, store):
            ranks, store = self.config.network.ranks, dist.FileStore("rendezvous", -1)
            return dist.ProcessGroupGloo(store, ranks.index(self.config.id), len(ranks), timedelta(seconds=60))

    return threaded(OneOfSeveralInThisProcess)


class HubInAThread(WorkerHub):
    def _join(self):
        group = dist.ProcessGroupGloo(dist.FileStore("rendezvous", -1), self._config.rank, 2, timedelta(seconds=60))
        return group, group

    def _all_to_all(self, going, rows_to, rows_from):
        coming = going.new_empty(sum(rows_from), going.shape[1])
        self._host.alltoall_base(coming, going, rows_from, rows_to).wait()
        return coming

    def _transfer(self, going, coming):
        works = [self._group.recv([data], rank, 0) for rank, data in coming.items()]
        for work in works + [self._group.send([data], rank, 0) for rank, data in going.items()]:
            work.wait()


def on_two_workers(configs, script):
    homes = [[config.id for config, _ in configs[rank::2]] for rank in range(2)]

    def worker(rank):
        hub = HubInAThread(WorkerConfig("run", rank, homes, attacked=True), configs[0][0].network, None)
        scripts = [script(config, partial(InprocTransport, hub=hub)) for config, _ in configs[rank::2]]
        hub.open()
        with np.errstate(all="ignore"):
            for step, _ in enumerate(zip(*scripts, strict=True)):
                k, third = divmod(step, 3)
                if third < 2:
                    hub.exchange(k, forged=third == 1)
        hub.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(worker, range(2), timeout=120))


TRANSPORTS = {
    "gloo": (over_gloo(GlooTransport), {"transport": "gloo"}),
    "two-workers": (on_two_workers, {"transport": "gloo"}),
    "inproc": (lockstep, {"transport": "inproc"}),
    "zmq": (threaded(ZmqTransport), {}),
    "zmq-encrypted": (threaded(ZmqTransport), {"encrypt": True}),
}


@pytest.fixture(params=TRANSPORTS)
def trade(request, monkeypatch):
    """Runs rounds in which agent n sends `message(n, k, to)`.

    Gives, by agent, what `look(rows by field, valid)` made of each round, and the counters.
    """
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    drive, settings = TRANSPORTS[request.param]

    def trade(message, look, fields, rounds=3, size=5, **more):
        def script(config, connect):
            n = config.id
            ours = exchange_for(replace(config, profile=Profile(fields)), torch.zeros(size), counters[n], connect)
            stand_in = {name: as_array(torch.full_like(as_tensor(like), STAND_IN)) for name, like in ours.sent.items()}

            def send(k, to):
                sent = message(n, k, to)
                ours.broadcast(k, sent) if to is None else ours.send(k, sent, to)
                for value in (sent or {}).values():
                    value.fill_(99)  # the sender may reuse its buffer at once

            def receive(k):
                delivery = ours.receive(k, stand_in)
                heard[n].append(look({name: delivery.rows(name) for name in stand_in}, list(delivery.valid)))

            try:
                ours.transport.open(0)
                for k in range(rounds):
                    if not config.attacker:
                        send(k, None)
                    yield
                    if config.attacker:
                        receive(k)
                        for victim in ours.transport.receivers:
                            send(k, victim)
                    yield
                    if not config.attacker:
                        receive(k)
                    yield
            finally:
                ours.transport.close()

        with mesh(**settings, **more) as configs, np.errstate(all="ignore"):
            heard, counters = [[] for _ in configs], [Counters() for _ in configs]
            drive(configs, script)
        return heard, counters

    return trade


@pytest.fixture
def exchange(trade):
    """As `trade`, with one field whose entries are all `value(n, k, to)`."""

    def look(rows, valid):
        assert (rows["model"] == rows["model"][:, :1]).all()
        return rows["model"][:, 0].tolist(), valid

    def exchange(value, size=5, **more):
        def message(n, k, to):
            return {"model": torch.full((size,), float(value(n, k, to)))}

        return trade(message, look, [Field("model")], size=size, **more)

    return exchange


@pytest.mark.parametrize("size", [5, 300_000, LARGE // 4 + 1])
def test_an_inbox_holds_its_rounds_models_in_id_order(exchange, size):
    heard, counts = exchange(lambda n, k, to: 10 * k + n, rounds=6, size=size, agents=4)
    assert heard[1] == [([10 * k, 10 * k + 2, 10 * k + 3], [True] * 3) for k in range(6)]
    assert (counts[1].bytes_sent, counts[1].bytes_received) == (6 * 3 * 4 * size,) * 2
    assert not any(counters.missed or counters.rejected for counters in counts)


@pytest.mark.parametrize("bad", [float("nan"), float("-inf")])
def test_what_is_not_finite_is_counted_and_replaced(exchange, bad):
    heard, counts = exchange(lambda n, k, to: bad if (n, k) == (2, 1) else 3e38)
    assert [valid for _, valid in heard[0]] == [[True, True], [True, False], [True, True]]
    assert heard[0][1][0] == pytest.approx([3e38, STAND_IN])
    assert (counts[0].rejected, counts[0].reasons, counts[0].missed) == (
        {2: 1},
        {2: {"non-finite": 1}},
        {},
    )


def test_an_attacker_hears_its_taps_and_tells_each_victim_something_else(exchange):
    heard, counts = exchange(lambda n, k, to: n if to is None else 100 + to, topology="ring", agents=6, byz_ids=[0])
    assert heard[0][-1][0] == [1, 2, 4, 5]
    assert (heard[1][-1][0], heard[5][-1][0]) == ([101, 2], [105, 4])
    assert [counters.tap_bytes_sent for counters in counts] == [0, 0, 60, 0, 60, 0]
    assert counts[2].bytes_sent == 120


def test_a_dense_graph_with_several_attackers_does_not_deadlock(exchange):
    heard, _ = exchange(lambda n, k, to: k, agents=9, topology="er", p=0.5, byz=3)
    assert all(values == [k] * len(values) for rounds in heard for k, (values, _) in enumerate(rounds))


def test_a_lost_message_is_not_a_missed_one(exchange):
    heard, counts = exchange(lambda n, k, to: n, link="0-2:loss=1")
    assert heard[0] == [([1, STAND_IN], [True, False])] * 3
    assert heard[1] == [([0, 2], [True, True])] * 3
    assert (counts[0].lost, counts[0].missed, counts[0].rejected) == ({2: 3}, {}, {})


# In this order, every wider type needs padding before it.
MIXED = [
    Field("byte", "int8", [3]),
    Field("half", "bfloat16", [2]),
    Field("model"),
    Field("count", "int64", [1]),
    Field("scalar", "float32", []),
    Field("grid", "float64", [2, 3]),
]


def mixed(n, k, to=None):
    return {
        "byte": torch.tensor([n, k, -1], dtype=torch.int8),
        "half": torch.tensor([n / 2, k], dtype=torch.bfloat16),
        "model": torch.arange(5.0) + n,
        "count": torch.tensor([2**60 + n]),
        "scalar": torch.tensor(k + n / 4),
        "grid": torch.arange(6, dtype=torch.float64).view(2, 3) / 3 + n,
    }


def as_lists(rows, valid):
    return [{name: matrix[i].tolist() for name, matrix in rows.items()} for i in range(len(valid))], valid


def listed(message, fill=None):
    return {name: (value if fill is None else value.fill_(fill)).tolist() for name, value in message.items()}


def test_fields_of_any_type_and_shape_arrive_exactly(trade):
    heard, counts = trade(mixed, as_lists, MIXED)
    assert heard[1] == [([listed(mixed(0, k)), listed(mixed(2, k))], [True, True]) for k in range(3)]
    assert counts[1].bytes_sent == counts[1].bytes_received == 3 * 2 * 96  # 87 bytes, and 9 of padding


@pytest.mark.parametrize("field", ["half", "model", "scalar", "grid"])
def test_one_entry_that_is_not_finite_has_the_whole_message_refused(trade, field):
    def message(n, k, to):
        fields = mixed(n, k)
        if (n, k) == (2, 1):
            fields[field].view(-1)[-1] = torch.nan
        return fields

    heard, counts = trade(message, as_lists, MIXED)
    assert heard[0][1] == ([listed(mixed(1, 1)), listed(mixed(2, 1), STAND_IN)], [True, False])
    assert heard[0][2] == ([listed(mixed(1, 2)), listed(mixed(2, 2))], [True, True])
    assert (counts[0].reasons, counts[0].missed) == ({2: {"non-finite": 1}}, {})


def test_one_way_links(exchange):
    heard, counts = exchange(lambda n, k, to: 10 * k + n, topology="directed-ring", agents=4, rounds=20)
    assert heard[1] == [([10 * k], [True]) for k in range(20)]
    assert (counts[1].bytes_sent, counts[1].bytes_received) == (20 * 20,) * 2


def test_compressed_messages_of_any_size_arrive_and_repair_a_loss(exchange):
    more = {"compress": "sign", "link": "loss=0.4", "byz_ids": [2], "size": 300, "rounds": 12}
    heard, counts = exchange(lambda n, k, to: 10 * k + n, **more)
    for k, (values, valid) in enumerate(heard[0]):
        assert values == [10 * k + m if sound else STAND_IN for m, sound in zip((1, 2), valid, strict=True)]
    assert heard[2] == [([10 * k, 10 * k + 1], [True, True]) for k in range(12)]
    assert (0 < counts[0].lost[1] < 12, counts[0].missed, counts[0].rejected) == (True, {}, {})
    assert counts[0].bytes_received < 2 * 12 * (16 + 4 + 38)


def test_every_transport_can_be_chosen_and_has_the_one_interface():
    assert set(kinds.TRANSPORTS) == set(get_args(Experiment.model_fields["transport"].annotation))
    assert all(issubclass(kind.load(), Transport) for kind in kinds.TRANSPORTS.values())


def test_a_message_that_several_agents_of_a_worker_need_goes_there_once():
    tapped, other = memoryview(bytearray(b"modelbefore")), memoryview(bytearray(b"xyz"))
    plain = tapped[:5]
    parcel = Parcel({4: {0: plain, 1: None}, 5: {0: plain, 2: other}, 6: {0: tapped}})
    sent = torch.cat(parcel.parts).numpy().tobytes()
    assert len(sent) == parcel.size == 14
    arrived = {(to, sender): size >= 0 and sent[start : start + size] for to, sender, start, size in parcel.manifest}
    assert arrived == {(4, 0): b"model", (4, 1): False, (5, 0): b"model", (5, 2): b"xyz", (6, 0): b"modelbefore"}
