"""Point to point over torch.distributed. It carries forged values, but survives no misbehaviour and no death."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist
from torch import Tensor

from agent.runtime.config import AgentConfig
from agent.transport.base import Transport
from agent.transport.shaping import ShapedLink

ROUND_SECONDS = 600.0


def join_group(config: AgentConfig, model: Tensor, store: Any = None) -> Transport:
    """Meet the other ranks: through a file in the run folder, unless torchrun has a store."""
    network = config.network
    if store is None:
        store = dist.FileStore(network.rendezvous, -1)
        store.set_timeout(timedelta(seconds=network.start_timeout))
        for name, addresses in psutil.net_if_addrs().items():
            if any(each.address == network.bind for each in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", name)
    nccl = network.transport == "nccl"
    if nccl:
        torch.cuda.set_device(model.device)
    dist.init_process_group(
        network.transport,
        store=dist.PrefixStore(config.run, store),
        rank=network.ranks.index(config.id),
        world_size=len(network.ranks),
        timeout=timedelta(seconds=max(network.start_timeout, _round_seconds(config))),
        device_id=model.device if nccl else None,
    )
    return (NcclTransport if nccl else GlooTransport)(config, model, dist.group.WORLD)


class GroupTransport(Transport):
    def __init__(self, config: AgentConfig, model: Tensor, group: Any) -> None:
        super().__init__(config, model)
        self._group, self._timeout = group, timedelta(seconds=_round_seconds(config))
        self._ranks = {agent: rank for rank, agent in enumerate(config.network.ranks)}
        self._entered()
        self._nothing = model.new_tensor(torch.nan).expand_as(model)
        # There are no headers to tell of a loss, so the receiver draws the sender's losses for itself.
        self._inbound = {
            peer.id: ShapedLink(peer.inbound, config.seed, peer.id, config.id) for peer in config.peers if peer.inbound
        }

    def skip(self, k: int, to: int) -> None:
        """A receive cannot go unanswered here. NaN comes to the same: the receiver uses its own model."""
        self.send(k, self._nothing, to)

    def longest_wait(self) -> float:
        return self._timeout.total_seconds()

    def close(self) -> None:
        """A rank that leaves resets its connections, and with them what a peer has not read yet."""
        self._group.barrier().wait()
        if self._group is dist.group.WORLD:
            dist.destroy_process_group()

    def _entered(self) -> None:
        self._slots = dict(zip(self.sources, self.landing, strict=True))

    def _lost(self, k: int) -> set[int]:
        return {m for m, link in self._inbound.items() if m in self._slots and link.loses(k)}


class GlooTransport(GroupTransport):
    """Every transfer of a round runs at once. Sends may lag by one round, so a tap rarely holds an agent up."""

    def __init__(self, config: AgentConfig, model: Tensor, group: Any) -> None:
        super().__init__(config, model, group)
        self._sends: list[tuple[int, Any]] = []  # gloo drops a send whose Work is dropped

    def close(self) -> None:
        self._finish_sends(self.config.rounds)
        super().close()

    def _deliver(self, k: int, model: Any, receivers: Sequence[int]) -> None:
        self._finish_sends(k)
        if model is not None:
            copy = torch.from_numpy(model.copy())
            self._sends += [(k, self._group.send([copy], self._ranks[m], k)) for m in receivers]

    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        lost = self._lost(k)
        for work in [self._group.recv([row], self._ranks[m], k) for m, row in self._slots.items() if m not in lost]:
            work.wait(self._timeout)
        return set(), lost

    def _finish_sends(self, before: int) -> None:
        while self._sends and self._sends[0][0] < before:
            self._sends.pop(0)[1].wait(self._timeout)


class NcclTransport(GroupTransport):
    """Straight from GPU to GPU, one transfer after another.

    NCCL has no tags, and an unmatched transfer blocks those behind it. So all agents follow one order
    of all links, from the plan: the first unfinished transfer always has both its ends ready.
    """

    through_host = False

    def __init__(self, config: AgentConfig, model: Tensor, group: Any) -> None:
        super().__init__(config, model, group)
        self._waiting: dict[int, Tensor] = {}

    def open(self, k: int, rejoins: bool = False) -> None:
        self._group.barrier().wait()  # a group's first call needs every rank

    def _outgoing(self, message: Tensor) -> Tensor:
        return message.detach().to(self.landing.device, torch.float32, copy=True).contiguous()

    def _deliver(self, k: int, model: Any, receivers: Sequence[int]) -> None:
        for m in receivers if model is not None else ():
            if self.config.attacker:  # an attacker's receives all come before its sends
                self._group.send([model], self._ranks[m], 0).wait()
            else:
                self._waiting[m] = model

    def _collect(self, k: int) -> tuple[set[int], set[int]]:
        lost = self._lost(k)
        for sender, receiver in self.config.network.order:
            if receiver == self.config.id and sender in self._slots and sender not in lost:
                self._group.recv([self._slots[sender]], self._ranks[sender], 0).wait()
            elif sender == self.config.id and receiver in self._waiting:
                self._group.send([self._waiting.pop(receiver)], self._ranks[receiver], 0).wait()
        return set(), lost


def _round_seconds(config: AgentConfig) -> float:
    return config.network.round_timeout or ROUND_SECONDS
