"""Parcels between workers, which are the ranks of a torch.distributed group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgpack
import torch
import torch.distributed as dist
from torch import Tensor

from agent.transport import ranks
from agent.transport.config import NetworkConfig, WorkerConfig


class RankLost(Exception):
    """Another worker ended, or did not answer in time. No agent of this one is to blame."""


class Parcel(NamedTuple):
    """What goes from one rank to another in one transfer."""

    manifest: Any
    """Plain values that say what it holds."""
    parts: list[Tensor]
    """Bytes. They arrive as one part."""


class ParcelPost:
    """The ranks send each other their manifests over gloo, and then the bytes as one batch of transfers."""

    def __init__(self, config: WorkerConfig, network: NetworkConfig, gpu: str | None, store: Any = None) -> None:
        """With a `gpu`, the bytes go straight from its memory."""
        self._config, self._network, self._store = config, network, store
        self._device = torch.device(gpu or "cpu")
        self.patience = ranks.round_timeout(network).total_seconds()
        """The most seconds that a trade may wait."""
        self.homes = {n: rank for rank, home in enumerate(config.homes) if rank != config.rank for n in home}
        """By agent of another worker, its rank."""
        self.attacked = config.attacked

    def open(self) -> None:
        """Meet the other ranks."""
        with _between_ranks():
            self._group, self._host = self._join()
            self._group.barrier().wait()  # under NCCL, a group's first call needs every rank

    def trade(self, parcels: Mapping[int, Parcel]) -> tuple[list[Parcel], float]:
        """Send these, by rank. Every rank must call it. Returns those that came, and the seconds of waiting."""
        going = {
            rank: torch.cat([part.to(self._device) for part in parcel.parts])
            for rank, parcel in parcels.items()
            if parcel.parts
        }
        manifests = [b""] * len(self._config.homes)
        for rank, parcel in parcels.items():
            manifests[rank] = msgpack.packb([len(going.get(rank, ())), parcel.manifest])
        began = self._now()
        with _between_ranks():
            announced = {rank: msgpack.unpackb(each) for rank, each in enumerate(self._announce(manifests)) if each}
            sizes = {rank: size for rank, (size, _) in announced.items() if size}
            coming = {rank: torch.empty(size, dtype=torch.uint8, device=self._device) for rank, size in sizes.items()}
            self._transfer(going, coming)
        waited = self._now() - began
        arrived = [Parcel(manifest, [coming[rank]] if size else []) for rank, (size, manifest) in announced.items()]
        return arrived, waited

    def least(self, number: float) -> float:
        """The least of all ranks' numbers. Every rank must ask."""
        numbers = torch.zeros(len(self._config.homes), dtype=torch.float64)
        numbers[self._config.rank] = number
        with _between_ranks():
            self._host.allreduce([numbers]).wait()
        return float(numbers.min())

    def close(self) -> None:
        """Leave together with the other ranks."""
        with _between_ranks():
            ranks.leave(self._group)

    def _join(self) -> tuple[Any, Any]:
        """The group for the bytes, and one for small news between the hosts."""
        config = self._config
        gpu = None if self._device.type == "cpu" else self._device
        group = ranks.join(self._network, config.run, config.rank, len(config.homes), self._store, gpu)
        return group, dist.new_group(backend="gloo", timeout=ranks.round_timeout(self._network))

    def _announce(self, manifests: list[bytes]) -> list[bytes]:
        """Give each rank its manifest, and return the one from each."""
        lengths, ones = list(map(len, manifests)), [1] * len(manifests)
        theirs = self._all_to_all(torch.tensor(lengths), ones, ones).tolist()
        joined = torch.frombuffer(bytearray(b"".join(manifests) + b"\0"), dtype=torch.uint8)[
            :-1
        ]  # it takes no empty one
        return [each.numpy().tobytes() for each in self._all_to_all(joined, lengths, theirs).split(theirs)]

    def _all_to_all(self, going: Tensor, lengths_to: list[int], lengths_from: list[int]) -> Tensor:
        coming = going.new_empty(sum(lengths_from))
        dist.all_to_all_single(coming, going, lengths_from, lengths_to, group=self._host)
        return coming

    def _transfer(self, going: dict[int, Tensor], coming: dict[int, Tensor]) -> None:
        transfers = [dist.P2POp(dist.irecv, data, rank) for rank, data in coming.items()]
        transfers += [dist.P2POp(dist.isend, data, rank) for rank, data in going.items()]
        if transfers:
            for work in dist.batch_isend_irecv(transfers):
                work.wait()

    def _now(self) -> float:
        """NCCL's `wait` only orders the GPU's queue, so the clock is read once that is empty."""
        if self._device.type != "cpu":
            torch.cuda.synchronize(self._device)
        return time.perf_counter()


@contextmanager
def _between_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RankLost(str(error).partition("\n")[0]) from error
