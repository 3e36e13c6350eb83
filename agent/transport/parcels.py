"""Parcels between workers, which are the ranks of a torch.distributed group."""

import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import msgpack
import numpy as np
import torch
import torch.distributed as dist

from agent.transport import ranks
from agent.transport.config import NetworkConfig, WorkerConfig
from agent.transport.swaps import Swaps
from byzmesh.core import Array, as_tensor, on_host

_SIZES = struct.Struct("<QQ")


class RankLost(Exception):
    """Another worker ended, or did not answer in time. No agent of this one is to blame."""


class Parcel(NamedTuple):
    """What goes from one rank to another in one transfer."""

    manifest: Any
    """Plain values that say what it holds."""
    parts: list[Array]
    """Bytes. They arrive as one part."""


class ParcelPost:
    """Only ranks that have something for each other trade. Their parcels go over gloo, apart from bytes on a GPU."""

    def __init__(self, config: WorkerConfig, network: NetworkConfig, gpu: str | None, store: Any = None) -> None:
        """With a `gpu`, the bytes go straight from its memory."""
        self._config, self._network, self._store = config, network, store
        self._gpu = torch.device(gpu) if gpu else None
        self._timeout = ranks.round_timeout(network)
        self.patience = self._timeout.total_seconds()
        """The most seconds that a trade may wait."""
        self.homes = {n: rank for rank, home in enumerate(config.homes) if rank != config.rank for n in home}
        """By agent of another worker, its rank."""
        self.attackers = set(config.attackers)
        self._pacers = set(range(1, len(config.homes))) if config.rank == 0 else {0}
        """Rank 0 and each other rank hear of each other in every round. So no two drift over two rounds apart."""
        if network.open_ended:  # the roll call does that
            self._pacers = set()
        self._is_open = False

    def open(self) -> None:
        """Meet the other ranks, unless that is done."""
        if self._is_open:
            return
        self._is_open = True
        with _between_ranks():
            self._group, self._host = self._join()
            self._group.barrier().wait()  # under NCCL, a group's first call needs every rank
        self._swaps = defaultdict[tuple[int, bool], Swaps](partial(Swaps, self._host, self._timeout))
        """By exchange, and by whether its messages are forged. Those of one kind are about equally long."""
        self._empty_swaps = Swaps(self._host, self._timeout)

    def trade(
        self, parcels: Mapping[int, Parcel], senders: set[int], forged: bool, exchange: int
    ) -> tuple[list[Parcel], float]:
        """Send these, by rank. Returns one from each of the `senders`, and the seconds of waiting."""
        going = {rank: self._packed(parcel) for rank, parcel in parcels.items()}
        began = self._now()
        with _between_ranks():
            came = self._swaps[exchange, forged].swap(going, senders)
            if not forged:
                self._empty_swaps.swap({rank: [] for rank in self._pacers - going.keys()}, self._pacers - senders)
            arrived = {rank: self._unpacked(message) for rank, message in came.items()}
            if self._gpu:
                self._transfer_between_gpus(parcels, arrived)
        return list(arrived.values()), self._now() - began

    def send_opening(self, payload: memoryview, receivers: list[int]) -> None:
        """Send these agents' ranks a message of any size, outside the rounds."""
        self.open()
        with _between_ranks():
            self._empty_swaps.swap({self.homes[m]: [payload] for m in receivers}, ())

    def receive_opening(self, sender: int) -> memoryview:
        """The next such message."""
        self.open()
        with _between_ranks():
            return self._empty_swaps.swap({}, [self.homes[sender]])[self.homes[sender]]

    def roll_call(self, is_present: bool) -> tuple[set[int], float]:
        """The ranks that have left, and the seconds of waiting. All ranks answer in every round, those too."""
        began = self._now()
        answers = self._gathered(is_present)
        return {rank for rank, answer in enumerate(answers) if not answer}, self._now() - began

    def least(self, number: float) -> float:
        """The least of all ranks' numbers. Every rank must ask."""
        return min(self._gathered(number))

    def close(self) -> None:
        """Leave together with the other ranks."""
        with _between_ranks():
            for swaps in (*self._swaps.values(), self._empty_swaps):
                swaps.finish()
            ranks.leave(self._group)

    def _gathered(self, number: float) -> list[float]:
        numbers = torch.zeros(len(self._config.homes), dtype=torch.float64)
        numbers[self._config.rank] = number
        options = dist.AllreduceOptions()
        options.timeout = self._timeout
        with _between_ranks():
            self._host.allreduce([numbers], options).wait(self._timeout)  # torch 2.6 ignores that of the options
        return numbers.tolist()

    def _join(self) -> tuple[Any, Any]:
        """The run's group, and one of gloo's. They are one, unless bytes go between GPUs."""
        config = self._config
        group = ranks.join(self._network, config.run, config.rank, len(config.homes), self._store, self._gpu)
        if self._gpu is None:
            return group, group
        return group, dist.new_group(backend="gloo", timeout=self._timeout)

    def _packed(self, parcel: Parcel) -> list[memoryview]:
        """The sizes, the manifest, and the bytes unless those go between GPUs."""
        manifest = msgpack.packb(parcel.manifest)
        sizes = _SIZES.pack(len(manifest), sum(map(len, parcel.parts)))
        parts = [] if self._gpu else [on_host(part).data for part in parcel.parts]
        return [memoryview(sizes + manifest), *parts]

    def _unpacked(self, message: memoryview) -> Parcel:
        """On a GPU, its part is yet to be filled."""
        manifest_size, size = _SIZES.unpack_from(message)
        end = _SIZES.size + manifest_size
        manifest = msgpack.unpackb(message[_SIZES.size : end])
        if not size:
            return Parcel(manifest, [])
        if self._gpu:
            return Parcel(manifest, [torch.empty(size, dtype=torch.uint8, device=self._gpu)])
        return Parcel(manifest, [np.frombuffer(message[end:], np.uint8)])

    def _transfer_between_gpus(self, going: Mapping[int, Parcel], coming: Mapping[int, Parcel]) -> None:
        transfers = [dist.P2POp(dist.irecv, part, rank) for rank, parcel in coming.items() for part in parcel.parts]
        for rank, parcel in going.items():
            if parcel.parts:
                joined = torch.cat([as_tensor(part).to(self._gpu) for part in parcel.parts])
                transfers.append(dist.P2POp(dist.isend, joined, rank))
        if transfers:
            for work in dist.batch_isend_irecv(transfers):
                work.wait()

    def _now(self) -> float:
        """NCCL's `wait` only orders the GPU's queue, so the clock is read once that is empty."""
        if self._gpu:
            torch.cuda.synchronize(self._gpu)
        return time.perf_counter()


@contextmanager
def _between_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RankLost(str(error).partition("\n")[0]) from error
