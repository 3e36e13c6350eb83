"""The worked cases of the algorithms: regression on six sites, with full batches. A float64 model gave the values."""

import shlex

from harness import CASES, csv_rows

SITES = {
    "dataset": f"{CASES}/sites.csv:label=y,site=site,test=sites-test.csv,normalize=false",
    "task": "regression",
    "partition": "site",
    "holders": "honest",
    "init": 0,
    "batch_size": "full",
    "lr": 0.1,
    "schedule": "constant",
    "rounds": 12,
}
ARROWS = {"topology": str(CASES / "arrows.edges"), "directed": True}
ROWS = {row.pop("flags"): row for row in csv_rows(CASES / "algorithms.csv")}


def settings_of(flags):
    words = shlex.split(flags.replace("--directed", "--directed true"))
    given = {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    return SITES | given | {"topology": str(CASES / name) if "." in (name := given["topology"]) else name}
