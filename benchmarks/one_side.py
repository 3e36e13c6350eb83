"""One side of against_release.py: make the calls on stdin with the code in a given folder, and print their results.

It uses only what every release offers.
"""

from __future__ import annotations

import hashlib
import importlib
import io
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from safetensors.numpy import load_file


def components(api: ModuleType) -> tuple[list[str], list[str]]:
    """The built-in rules, and the attacks that forge values: those that a run in one process accepts."""
    from launcher.cli import main

    def listed(kind: str) -> list[str]:
        sys.argv[1:] = ["list", kind]
        with redirect_stdout(io.StringIO()) as printed:
            main()
        lines = printed.getvalue().splitlines()[1:]
        names = [line.split()[0] for line in lines if line[:2] == "  " and line[2:3].islower()]
        return [name.partition(":")[0] for name in names if "+" not in name]

    def forges_values(attack: str) -> bool:
        try:
            job = api.Experiment(dataset="synthetic", byz=1, attack=attack, transport="inproc")
            api.run(job.replace(dry_run=True, quiet=True))
        except api.BadInput as error:
            if "breaks the protocol" not in str(error):
                raise
            return False
        return True

    return listed("rules"), list(filter(forges_values, listed("attacks")))


def outcome(api: ModuleType, function: str, arguments: dict[str, Any]) -> Any:
    if function == "components":
        return components(api)
    if function == "sweep":
        return [_untimed(row) for row in api.sweep(**arguments).results]
    if function == "run":
        Path("stored.json").write_text('{"format": 1}')  # so that both sides have the release's defaults
        arguments = {"experiment": api.Experiment.from_file("stored.json", **arguments)}
    results = getattr(api, function)(**arguments)
    plan, shards = json.loads((results.folder / "plan.json").read_text()), results.folder / "shards.safetensors"
    agents = plan["agents"] if plan["format"] >= 5 else plan["seats"]
    counts = ("bytes_sent", "tap_bytes_sent", "bytes_received", "lost", "rejected")
    return {key: results.summary[key] for key in ("status", "model_sha256", "trust")} | {
        # The theory's quantities come from an iterative solver, so their last digits may move.
        "metrics": [{key: _rounded(key, value) for key, value in _untimed(row).items()} for row in results.metrics],
        "edges": [plan["edges"], plan["rewiring"], [agent["weights"] for agent in agents]],
        "shards": {name: hashlib.sha256(rows).hexdigest() for name, rows in load_file(shards).items()},
        "traffic": [[agent[key] for key in counts] for agent in results.summary["agents"] if agent["role"] == "honest"],
    }


def _untimed(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key not in ("bytes_sent", "seconds")}


def _rounded(key: str, value: float | None) -> float | None:
    return round(value, 9) if value and key in ("sigma2", "delta2", "optimization_error") else value


def main(tree: str) -> None:
    sys.path.insert(0, tree)
    # Version 0.1.0 had its API in the package `launcher`.
    api = importlib.import_module("byzmesh" if Path(tree, "byzmesh").exists() else "launcher")
    if not Path(api.__file__).is_relative_to(tree):
        sys.exit(f"{api.__file__} is not the code in {tree}.")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(json.dumps([outcome(api, function, arguments) for function, arguments in json.load(sys.stdin)]))


if __name__ == "__main__":
    main(sys.argv[1])
