"""The record of what was drawn for a run: plan.json."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from agent.catalogue import Choice
from agent.learning.data import Task


@dataclass(frozen=True)
class Seat:
    """One agent's place in the run."""

    id: int
    role: Literal["honest", "byzantine"]
    attack: Choice | None
    present: bool
    """False under the `absent` control."""
    weights: dict[int, float]
    """The weight on each neighbour, in id order. The rest is the agent's own."""
    tolerance: int
    tapped: list[int]
    """Honest agents that send to this attacker without being its neighbours."""
    class_counts: list[int]
    on_wire: bool = False
    """Its attack breaks the protocol on purpose."""

    @property
    def samples(self) -> int:
        return sum(self.class_counts)


@dataclass(frozen=True)
class Data:
    """Enough to find the same data again, and to know that it is the same."""

    choice: Choice
    name: str
    folder: str | None
    split: str
    fingerprint: str
    task: Task
    class_names: list[str]
    test_counts: list[int]
    item_bytes: int
    """Per stored feature."""
    wanted: int
    """How many training samples were asked for, which sets the size of synthetic data."""


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    """Every setting of the experiment, with the derived ones filled in."""
    data: Data
    model: Choice
    schedule: Choice
    edges: list[tuple[int, int]]
    seats: list[Seat]
    spectral_gap: float
    reach: int
    """The most rounds by which two agents can drift apart."""
    warnings: list[str]

    @property
    def honest(self) -> list[int]:
        return [seat.id for seat in self.seats if seat.role == "honest"]

    @property
    def byzantine(self) -> list[int]:
        return [seat.id for seat in self.seats if seat.role == "byzantine"]

    @property
    def present(self) -> list[int]:
        return [seat.id for seat in self.seats if seat.present]

    @property
    def rounds(self) -> int:
        return int(self.settings["rounds"])

    @property
    def seed(self) -> int:
        return int(self.settings["seed"])

    @property
    def cooperates(self) -> bool:
        return bool(self.settings["rule"] != "none")
