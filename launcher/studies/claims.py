"""The claim behind each of the paper's figures, as contrasts in which the first side should have the larger error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from byzmesh.runlog.records import finite
from byzmesh.runlog.results.stats import Row, grouped, having, label, paired

MEASURES = ("gap", "generalization_error")
BESIDE = ("test_loss", "test_accuracy")
NEGLIGIBLE = 0.01
"""A difference of losses that is too small to matter: a fifth of the attack-free error on MNIST at Z = 500."""
Contrasts = dict[str, tuple[list[Row], list[Row]]]
Comparisons = dict[str, Contrasts]


@dataclass(frozen=True)
class Claim:
    """What one of the paper's figures claims, how to test that, and how to draw it."""

    text: str
    comparisons: Callable[[Sequence[Row]], Comparisons]
    layout: str
    """`beta` or `samples` for curves over rounds; `attacks-by-beta` or `attacks` for final metrics."""


def _ends(rows: Sequence[Row], key: str) -> tuple[str, Contrasts]:
    """The smallest value against the largest, within each rule and attack."""
    low = min(row[key] for row in rows)
    high = max(row[key] for row in rows)
    contrasts = {
        label(["rule", "attack"], pair): (having(some, **{key: low}), having(some, **{key: high}))
        for pair, some in grouped(rows, ["rule", "attack"]).items()
    }
    return f"{label([key], [low])} minus {label([key], [high])}", contrasts


def _heterogeneity(rows: Sequence[Row]) -> Comparisons:
    ends = {partition: _ends(some, "beta") for (partition,), some in grouped(rows, ["partition"]).items()}
    return {f"{text}, {partition}": contrasts for partition, (text, contrasts) in ends.items()}


def _sample_size(rows: Sequence[Row]) -> Comparisons:
    return dict([_ends(rows, "samples")])


def attacked(rows: Sequence[Row]) -> list[Row]:
    """The rows of runs in which attackers take part."""
    return [row for row in rows if row["attack"] not in (None, "absent")]


def references(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The baselines that attacked runs are compared with, by name. Those without rows are left out."""
    sides = {
        "attack-free": having(rows, attack=None),
        "attackers absent": having(rows, attack="absent", rule="mean"),
        "alone": [_own_models(row) for row in having(rows, rule="none")],
    }
    return {name: side for name, side in sides.items() if side}


def _own_models(row: Row) -> Row:
    """The paper sets the agents' own models, trained alone, against the average model of those who cooperate."""
    return row | {key.removeprefix("local_"): value for key, value in row.items() if key.startswith("local_")}


def _against_references(rows: Sequence[Row]) -> Comparisons:
    groups = grouped(attacked(rows), ["rule", "attack"])
    cases = {label(["rule", "attack"], pair): some for pair, some in groups.items()}
    comparisons = {}
    for name, side in references(rows).items():
        if name == "alone":
            comparisons["alone minus cooperating under attack"] = {case: (side, some) for case, some in cases.items()}
        else:
            comparisons[f"attacked minus {name}"] = {case: (some, side) for case, some in cases.items()}
    return comparisons


_FIVE = (
    Claim("More heterogeneity gives a larger error", _heterogeneity, "beta"),
    Claim("More samples give a smaller error", _sample_size, "samples"),
    Claim("Under attack too, more heterogeneity gives a larger error", _heterogeneity, "attacks-by-beta"),
    Claim("Byzantine agents enlarge the error", _against_references, "attacks"),
    Claim("Cooperating under attack gives a smaller error than training alone", _against_references, "attacks"),
)
CLAIMS = dict(enumerate(_FIVE * 2, 1))


def verdicts(number: int, rows: Sequence[Row]) -> Iterator[Row]:
    """Per comparison and metric: over all its cases together, and then for each case, if there are several."""
    for comparison, contrasts in CLAIMS[number].comparisons(rows).items():
        single = {case: [pair] for case, pair in contrasts.items() if len(contrasts) > 1}
        for case, pairs in ({"all": list(contrasts.values())} | single).items():
            for name in (*MEASURES, *BESIDE):
                difference = paired(pairs, name)
                yield {
                    "figure": number,
                    "comparison": comparison,
                    "case": case,
                    "measure": name,
                    **finite({"difference": difference.mean, "margin": difference.margin}),
                    "seeds": difference.count,
                    "verdict": difference.verdict if name in MEASURES else None,
                    "negligible": abs(difference.mean) + difference.margin < NEGLIGIBLE if name in MEASURES else None,
                }
