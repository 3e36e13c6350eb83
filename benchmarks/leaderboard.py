"""The table and the pictures of docs/leaderboard.md, from the folder of `launch sweep leaderboard`.

python benchmarks/leaderboard.py DIR docs/figures
"""

from __future__ import annotations

import csv
import math
import sys
from pathlib import Path

import matplotlib

from byzmesh.runlog.reports.charts import STYLE
from byzmesh.runlog.reports.study_charts import heat_map
from byzmesh.runlog.results.stats import Row, grouped, having, over_seeds

METRICS = ("test_accuracy", "local_test_accuracy")


def read(folder: Path) -> list[Row]:
    rows = list(csv.DictReader((folder / "results.csv").read_text(encoding="utf-8").splitlines()))
    return [row | {name: float(row[name]) if row[name] else None for name in METRICS} for row in rows]


def worst(rows: list[Row], name: str) -> tuple[float, str]:
    """The lowest mean over seeds, and its attack. A seed that diverged counts as the worst of all."""
    means = {attack: over_seeds(some, name).mean for (attack,), some in grouped(rows, ["attack"]).items()}
    return min((-1.0 if math.isnan(mean) else mean, attack) for attack, mean in means.items())


def cells(rows: list[Row]) -> list[str]:
    radius = rows[0]["tuned_rule.tau"] or rows[0]["tuned_rule.gamma"]
    worsts = [worst(rows, name) for name in METRICS]
    texts = [f"{'diverged' if mean < 0 else f'{100 * mean:.1f}'} ({attack})" for mean, attack in worsts]
    control = over_seeds(having(rows, attack="absent"), METRICS[0]).mean
    return [radius and f"{float(radius):g}", f"{100 * control:.1f}", *texts]


def main(folder: Path, pictures: Path) -> None:
    for (beta,), rows in grouped(read(folder), ["beta"]).items():
        rules = sorted(grouped(rows, ["rule"]).items(), key=lambda item: -worst(item[1], METRICS[1])[0])
        print(f"\n### β = {float(beta):g}\n")
        print(
            f"| rule | radius | attackers absent | worst `{METRICS[0]}` | worst `{METRICS[1]}` |\n|---|--:|--:|---|---|"
        )
        for (rule,), some in rules:
            print(f"| `{rule}` | {' | '.join(cells(some))} |")
        for name in METRICS:
            with matplotlib.rc_context(STYLE):
                figure = heat_map([row for _, some in rules for row in some], name)
                figure.suptitle(f"{name.replace('_', ' ')} in %, β = {float(beta):g}")
                figure.savefig(pictures / f"leaderboard-{float(beta):g}-{name}.png", dpi=100)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
