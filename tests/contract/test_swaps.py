"""Messages of changing lengths between two ranks, over gloo's real sockets."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import torch.distributed as dist

from agent.transport.swaps import Swaps

TIMEOUT = timedelta(seconds=60)
LENGTHS = [[0, 5, 5, 100_000, 100_001, 3, 0, 0, 9], [7, 0, 1, 1, 2, 70_000, 69_999, 69_999, 0]]


class Counting:
    def __init__(self, group):
        self.recv, self._send, self.transfers = group.recv, group.send, 0

    def send(self, *arguments):
        self.transfers += 1
        return self._send(*arguments)


def test_messages_arrive_whole_and_only_one_that_has_grown_takes_two_transfers(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    rng = np.random.default_rng(0)
    messages = [[rng.bytes(length) for length in own] for own in LENGTHS]
    groups = {}

    def rank(own):
        groups[own] = Counting(dist.ProcessGroupGloo(dist.FileStore("rendezvous", -1), own, 2, TIMEOUT))
        swaps, other, heard = Swaps(groups[own], TIMEOUT), 1 - own, []
        for message in map(memoryview, messages[own]):
            heard.append(bytes(swaps.swap({other: [message[:2], message[2:]]}, [other])[other]))
        swaps.finish()
        return heard

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(rank, [1, 0], timeout=120)) == messages
    assert [groups[own].transfers for own in (0, 1)] == [9 + 4, 9 + 4]
