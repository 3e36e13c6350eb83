"""Whom the honest agents' rule distrusted, and when. Only a reader knows whether it was right to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from agent.journal import parse
from runlog.folder import RunFolder
from runlog.plan import Plan

Row = dict[str, Any]
COLUMNS = ("round", "agent", "neighbour", "role", "rounds", "kept", "distrusted")


def trust_rows(folder: RunFolder, plan: Plan) -> list[Row]:
    """A row per honest agent, neighbour and stretch of rounds up to an evaluated one."""
    rows = [row for n in plan.honest for row in _stretches(n, _tallies(folder, n), plan)]
    return sorted(rows, key=lambda row: (row["round"], row["agent"], row["neighbour"]))


def share(rows: Iterable[Row], key: str = "distrusted") -> float | None:
    """Of the messages in these rows, how many were distrusted; or with `kept`, their mean weight."""
    pairs = [(row["rounds"], row[key] * (row["rounds"] if key == "kept" else 1)) for row in rows]
    return sum(part for _, part in pairs) / sum(rounds for rounds, _ in pairs) if pairs else None


def verdicts(rows: list[Row]) -> dict[str, float | None] | None:
    """None if the rule reports no weights."""
    if not rows:
        return None
    honest, hostile = ([row for row in rows if row["role"] == role] for role in ("honest", "byzantine"))
    distrusted = sum(row["distrusted"] for row in rows)
    return {
        "byzantine_distrusted": share(hostile),
        "honest_distrusted": share(honest),
        "wrongly": sum(row["distrusted"] for row in honest) / distrusted if distrusted else None,
    }


def _tallies(folder: RunFolder, n: int) -> dict[int, Row]:
    tallies: dict[int, Row] = {}
    path = folder.home(n).journal
    for record in parse(path.read_bytes()) if path.exists() else ():
        if "snapshot" in record:
            while tallies and next(reversed(tallies)) >= record["round"]:  # rounds that were run again
                tallies.popitem()
            tallies[record["round"]] = record["tally"]
    return tallies


def _stretches(n: int, tallies: dict[int, Row], plan: Plan) -> Iterator[Row]:
    before: Row = {}
    for k, tally in tallies.items():
        for m in tally.get("weighed", ()):
            rounds, kept, distrusted = (
                tally[key].get(m, 0) - before.get(key, {}).get(m, 0) for key in ("weighed", "kept", "distrusted")
            )
            if rounds > 0:
                attack = plan.seats[int(m)].attack
                role = "byzantine" if attack and attack.options.get("start", 0) < k else "honest"
                values = (k, n, int(m), role, rounds, kept / rounds, distrusted)
                yield dict(zip(COLUMNS, values, strict=True))
        before = tally
