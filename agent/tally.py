"""What an agent counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

Key = TypeVar("Key")


@dataclass
class Tally:
    bytes_sent: int = 0
    tap_bytes_sent: int = 0
    bytes_received: int = 0
    compute_seconds: float = 0.0
    wait_seconds: float = 0.0
    refused_logins: int = 0
    skipped: int = 0
    """Rounds that the agent jumped over, to catch up after an absence."""
    missed: dict[int, int] = field(default_factory=dict)
    """By neighbour: rounds for which nothing came in time."""
    lost: dict[int, int] = field(default_factory=dict)
    """By neighbour: rounds that a shaped link dropped."""
    rejected: dict[int, int] = field(default_factory=dict)
    """By neighbour: rounds in which a message of theirs was refused."""
    reasons: dict[int, dict[str, int]] = field(default_factory=dict)
    """By neighbour and reason: messages refused."""
    kept: dict[int, float] = field(default_factory=dict)
    """By neighbour: the weight that the rule left it, summed over rounds."""

    def __post_init__(self) -> None:
        self._rejected_in: dict[int, int] = {}

    def reject(self, sender: int, reason: str, k: int) -> None:
        count(self.reasons.setdefault(sender, {}), reason)
        if self._rejected_in.get(sender) != k:
            self._rejected_in[sender] = k
            count(self.rejected, sender)

    def keep(self, senders: Sequence[int], weights: Sequence[float]) -> None:
        for sender, weight in zip(senders, weights, strict=True):
            self.kept[sender] = self.kept.get(sender, 0.0) + float(weight)


def count(counter: dict[Key, int], key: Key) -> None:
    counter[key] = counter.get(key, 0) + 1
