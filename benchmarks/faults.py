"""What faults and delays cost, beside the same run without them. Prints a Markdown table.

python benchmarks/faults.py
"""

from __future__ import annotations

import time

from watching import launched

RUNS = {
    "no fault (`sign-flip`)": ["--byz", "2"],
    **{f"`{attack}`": ["--byz", "2", "--attack", attack] for attack in ("silent", "nan", "garbage", "spoof")},
    "no attackers": [],
    "no attackers, `--link delay=20ms`": ["--link", "delay=20ms"],
    "no attackers, `--encrypt`": ["--encrypt"],
}


def main() -> None:
    print("| 300 rounds | seconds in all | ms per round | status | `model_sha256` |\n|---|--:|--:|---|---|")
    for name, flags in RUNS.items():
        began = time.monotonic()
        summary = launched(300, *flags)
        times = f"{time.monotonic() - began:.1f} | {summary['ms_per_round']:.1f}"
        print(f"| {name} | {times} | {summary['status']} | `{summary['model_sha256']:.8}` |", flush=True)


if __name__ == "__main__":
    main()
