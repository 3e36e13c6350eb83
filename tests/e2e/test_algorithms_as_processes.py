"""A user's algorithm on every transport, from an entry point, and in a sweep."""

import json
from pathlib import Path

import pytest
from components import DSGD, MIXED_FIELDS, TRACKING
from harness import BLOBS, SMALL, csv_rows, extended, flags, honest, installed, launch, plugin, run_blobs, sha

import byzmesh


@pytest.mark.parametrize("algorithm", [DSGD, TRACKING, MIXED_FIELDS], ids=["dsgd", "gradient-tracking", "mixed-fields"])
def test_one_hash_on_every_transport_and_after_a_resume(algorithm):
    job = {"agents": 6, "topology": "ring", "byz_ids": [0, 1], "attack": ["alie", "ipm"], "rule": "scc"}
    job["algorithm"] = plugin(algorithm) if algorithm is MIXED_FIELDS else algorithm
    runs = [run_blobs(transport="gloo", rounds=12, **job), extended(run_blobs(rounds=5, **job), 12)]
    assert [(each.status, each.summary["model_sha256"]) for each in runs] == [("finished", sha(rounds=12, **job))] * 2


@pytest.mark.parametrize(
    ("attack", "reasons"),
    [
        ("garbage", {"malformed", "wrong-size", "extra-frames"}),
        ("spoof", {"spoofed"}),
        ("replay", {"stale", "future"}),
        ("flood:copies=4", {"stale"}),
        ("crash:round=0", set()),
    ],
)
def test_a_protocol_fault_comes_to_no_more_than_the_own_two_fields(attack, reasons):
    job = SMALL | {"algorithm": TRACKING, "rule": "ios", "rounds": 100, "eval_every": 100}
    summary = run_blobs(attack=attack, round_timeout=2, checkpoint_every=0, **job).summary
    assert (summary["status"], summary["model_sha256"]) == ("finished", sha(attack="nan", **job))
    counted = {reason for agent in honest(summary) for counts in agent["reasons"].values() for reason in counts}
    assert counted - {"repeated"} == reasons


def test_an_entry_point_offers_an_algorithm():
    offered = "[byzmesh.algorithms]\nmy_tracking = trackers:gradient_tracking\n"
    environment = installed("trackers-1.0", offered, "my_algorithm.py")
    assert "my-tracking" in launch("list", "algorithms", env=environment).stdout
    done = launch(*flags(algorithm="my-tracking", transport="inproc", **SMALL), "--json", env=environment)
    summary = json.loads(done.stdout)
    assert (summary["algorithm"], summary["model_sha256"]) == ("my-tracking", sha(algorithm=TRACKING, **SMALL))


@pytest.mark.usefixtures("unpainted")
def test_a_sweep_goes_over_algorithms_and_tabulates_what_they_log():
    counting = plugin(
        "def mine(agent):\n    agent.log('seven', 7)\n    (yield {'model': agent.model}).aggregate('model')\n"
    )
    algorithms = ["dsgd", TRACKING, counting]
    Path("s.yaml").write_text(json.dumps({"base": BLOBS | SMALL | {"rule": "tm"}, "grid": {"algorithm": algorithms}}))
    study = byzmesh.sweep("s.yaml", quiet=True, jobs=1)
    hashes = [row["model_sha256"] for row in study.results]
    assert hashes == [sha(algorithm=name, rule="tm", **SMALL) for name in algorithms]
    assert len(set(hashes)) == len({row["algorithm"] for row in study.results}) == 3
    assert [row["seven"] for row in csv_rows(study.folder / "results.csv")] == ["", "", "7.0"]
