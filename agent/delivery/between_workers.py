"""The row delivery of a worker, whose agents also have neighbours on other workers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from agent.config import AgentConfig
from agent.delivery.copies import Copy
from agent.delivery.letters import GONE
from agent.delivery.rows import RowDelivery
from agent.transport.parcels import Parcel, ParcelPost
from byzmesh.core import on_host
from byzmesh.core.timing import INSTANT
from byzmesh.runlog.records import Counters


class WorkerDelivery(RowDelivery):
    """Each worker gets one parcel, in which a message that several of its agents need lies once.

    A parcel's manifest has the `letters`, with the sender's row numbers; the `rows` that follow whole, with their
    `fields`; and the public `copies` of which a compressed message follows.
    """

    def __init__(
        self, post: ParcelPost, configs: Sequence[AgentConfig], model: Tensor, counters: Mapping[int, Counters]
    ) -> None:
        self._post_office = post
        super().__init__(configs, model, counters)
        self._has_duration = configs[0].network.duration is not None
        self._their_copies: dict[tuple[int, int], Copy] = {}
        """By sender and audience. They start afresh in each launch, so no checkpoint holds them."""
        self._is_open_ended = configs[0].network.open_ended
        self._gone_ranks, self._gone_sources = set[int](), set[int]()
        is_hostile = self._is_open_ended and configs[0].attacker is not None
        self._followed = {m for phase in configs[0].phases for m in phase.sources} if is_hostile else None
        """In an open-ended run, a worker has one agent. An attacker goes on for as long as any of these does."""

    def open(self, k: int, rejoins: bool = False) -> None:
        self._post_office.open()

    def send_opening(self, payload: memoryview, receivers: list[int]) -> None:
        self._post_office.send_opening(payload, receivers)

    def receive_opening(self, sender: int) -> memoryview | None:
        return self._post_office.receive_opening(sender)

    def leave(self, k: int) -> None:
        """A rank cannot leave its group, so it answers the roll call until all have left."""
        while len(self._post_office.roll_call(is_present=False)[0]) <= len(self._post_office.homes):
            pass

    def turn(self, k: int) -> None:
        if not self._gone_sources <= self.departed:
            self.settle()
            self.departed |= self._gone_sources
            self._lay_links()
        super().turn(k)

    def common_time(self, seconds: float) -> float:
        """Workers' clocks differ a little. With a timetable all take the earliest, so that none skips a point."""
        return self._post_office.least(seconds) if self._has_duration else seconds

    def is_over(self) -> bool:
        """Under a duration, all workers end in the same round."""
        if self._followed is not None:
            return all(self._post_office.homes[m] in self._gone_ranks for m in self._followed)
        return self._has_duration and self._post_office.least(self.clock.duration + INSTANT - self.clock.now()) < 0

    def longest_wait(self) -> float:
        return self._post_office.patience

    def close(self) -> None:
        self._post_office.close()

    def _lay_links(self) -> None:
        """Also find the ranks from which a parcel comes, of honest messages and of forged ones."""
        super()._lay_links()
        homes, attackers = self._post_office.homes, self._post_office.attackers
        elsewhere = {m for phase in self.phases.values() for m in phase.sources if m in homes}
        self._honest_ranks = {homes[m] for m in elsewhere - attackers}
        self._forging_ranks = {homes[m] for m in elsewhere & attackers}

    def _trade(self, k: int, forged: bool) -> None:
        post = self._post_office
        if not post.homes or (forged and not post.attackers):
            return
        if self._is_open_ended and not forged:
            self._call_the_roll()
        letters: dict[int, list[tuple[int, int, int, int]]] = {}
        table, outward = self._letters, slice(self._letters.inward, None)
        rows, sizes = table.rows[outward].tolist(), table.sizes[outward].tolist()
        for (sender, receiver), row, size in zip(table.ends[outward], rows, sizes, strict=True):
            if forged == (self._configs[sender].attacker is not None):
                letters.setdefault(post.homes[receiver], []).append((receiver, sender, row, size))
        parcels = {rank: self._parcel(rank, own) for rank, own in letters.items() if rank not in self._gone_ranks}
        senders = self._forging_ranks if forged else self._honest_ranks
        arrived, waited = post.trade(parcels, senders - self._gone_ranks, forged)
        for counters in self._counters.values():
            counters.wait_seconds += waited
        coming = sum(len(each.manifest["rows"]) + len(each.manifest["copies"]) for each in arrived)
        # Making room copies every row, so it must not happen again for each block of forged ones.
        free = self._deal(coming, spare=0 if forged else self._most_forged)
        for parcel in arrived:
            free = self._unpack(k, parcel, free)

    def _call_the_roll(self) -> None:
        self._gone_ranks, waited = self._post_office.roll_call(is_present=True)
        for n, phase in self.phases.items():
            self._counters[n].wait_seconds += waited
            self._gone_sources = {m for m in phase.sources if self._post_office.homes[m] in self._gone_ranks}
            for m in self._gone_sources:
                self._letters.post(m, [n], GONE, 0)

    def _parcel(self, rank: int, letters: list[tuple[int, int, int, int]]) -> Parcel:
        sizes = {size for _, _, row, size in letters if row >= 0 and not self._is_copy(row)}
        fields = list((self._tap_layout if self._tap_layout.size in sizes else self.layout).slots)
        needed = sorted({row for _, _, row, _ in letters if row >= 0})
        rows = [row for row in needed if not self._is_copy(row)]
        parts = self._matrices.as_bytes(rows, fields) if rows else []
        copies = []
        for row in filter(self._is_copy, needed):
            assert self._own
            sender, audience = self._copy_in[row]
            message = self._own.publisher(sender, audience).message_to_worker(rank)
            copies.append((row, sender, audience, len(message)))
            parts.append(np.frombuffer(message, np.uint8))
        return Parcel({"letters": letters, "rows": rows, "fields": fields, "copies": copies}, parts)

    def _is_copy(self, row: int) -> bool:
        return self._own is not None and row >= self._first_public

    def _unpack(self, k: int, parcel: Parcel, free: int) -> int:
        """Into the rows from `free` on. Returns the next free one."""
        manifest: dict[str, Any] = parcel.manifest
        moved = {row: free + place for place, row in enumerate(manifest["rows"])}
        taken = 0
        if moved:
            taken = self._matrices.load(slice(free, free + len(moved)), manifest["fields"], parcel.parts[0])
        for row, sender, audience, size in manifest["copies"]:
            assert self._own
            message = on_host(parcel.parts[0][taken : taken + size]).data
            taken += size
            copy_format = self._own.format_of(sender)
            copy = copy_format.apply(self._their_copies.get((sender, audience), copy_format.first), message, sender, k)
            self._their_copies[sender, audience] = copy
            moved[row] = free + len(moved)
            self._show_copy(moved[row], copy)
        for receiver, sender, row, size in manifest["letters"]:
            self._letters.post(sender, [receiver], moved.get(row, row), size)
        return free + len(moved)
