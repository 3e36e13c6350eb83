"""Compression in whole runs."""

import json
from pathlib import Path

import numpy as np
import pytest
from components import EVERY_COMPRESSOR, FIRST_STEP_ONLY
from harness import (
    BLOBS,
    EIGHT,
    csv_rows,
    cut_back_and_resumed,
    final_models,
    honest,
    planned,
    plugin,
    run_inproc,
    sha,
    untimed,
)

import byzmesh
from byzmesh import BadInput


def models(**settings):
    return np.array(list(final_models(run_inproc(**settings)).values()))


@pytest.mark.parametrize("compress", EVERY_COMPRESSOR)
def test_gossip_keeps_the_mean_and_with_the_default_gamma_reaches_it(compress):
    job = {
        "agents": 4,
        "p": 1,
        "schedule": plugin(FIRST_STEP_ONLY),
        "eval_every": 999,
    }
    apart = models(rule="none", rounds=1, **job)
    together = models(compress=compress.replace("-k", "-k:share=0.1"), rounds=250, **job)
    np.testing.assert_allclose(together.mean(axis=0), apart.mean(axis=0), atol=1e-5)
    assert together.var(axis=0).sum() < 1e-3 * apart.var(axis=0).sum()


@pytest.mark.parametrize(
    "settings",
    [
        {"link": "loss=0.4"},
        {"link": "loss=0.3", "algorithm": "push-sum", "topology": "directed-er"},
        {"rewire": 3, "byz": 2, "attack": "alie"},
        {"peers": 2, "init": 0.5},
        {"topology": "one-peer", "algorithm": "gradient-tracking"},
    ],
    ids=str,
)
def test_copies_recover_from_losses_and_new_links(settings):
    """bf16 loses so little that a wrong copy would show."""
    job = settings | {"rounds": 12, "checkpoint_every": 7}
    np.testing.assert_allclose(models(compress="bf16", **job), models(**job), atol=5e-3)
    whole = run_inproc(compress="rand-k:share=0.1", **job)
    assert (whole.status, any(agent["missed"] or agent["rejected"] for agent in whole.summary["agents"])) == (
        "finished",
        False,
    )
    again = cut_back_and_resumed(whole)
    assert again.summary["model_sha256"] == whole.summary["model_sha256"]
    assert untimed(again.metrics) == untimed(whole.metrics)


@pytest.mark.parametrize("knowledge", ["omniscient", "local"])
def test_taps_carry_the_value_and_links_its_copy(knowledge):
    attack = plugin("def mine(ctx):\n    ctx.log('nonzero', (ctx.model != 0).sum())\n    return ctx.model\n")
    results = run_inproc(attack=attack, knowledge=knowledge, compress="top-k:share=0.1", rounds=1, init=0, **EIGHT)
    assert results.metrics[-1]["nonzero"] == (54 if knowledge == "omniscient" else 6)


def test_a_value_that_is_not_finite_leaves_the_copy_as_it_was():
    attack = plugin("def mine(ctx):\n    return ctx.model * (float('nan') if ctx.round % 2 else -1)\n")
    summary = run_inproc(attack=attack, compress="rand-k", rounds=6, agents=4, p=1, byz_ids=[3]).summary
    assert [(each["reasons"], each["missed"]) for each in honest(summary)] == [({"3": {"non-finite": 3}}, {})] * 3


def test_a_users_compressor_has_the_bits_of_its_built_in_twin():
    twin = plugin("def mine(u):\n    return u.bfloat16()\n")
    assert planned(compress=twin).compression.gamma == 1
    assert sha(compress=twin, rounds=8) == sha(compress="bf16", rounds=8)


def test_a_users_compressor_repeats_with_either_generator():
    job = {"compress": plugin("def mine(u, rng):\n    return u * (torch.rand(len(u)) < rng.random())\n"), "rounds": 6}
    assert sha(**job) == sha(**job) != sha(seed=1, **job)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("u[:3]", "must return a flat model"),
        ("u / 0", "NaN or infinity"),
        ("3 * u", "converge only below 1"),
        ("1 / 0", "ZeroDiv"),
    ],
)
def test_a_users_mistake_is_named_before_the_run(result, message):
    with pytest.raises(BadInput, match=message):
        planned(compress=plugin(f"def mine(u):\n    return {result}\n"))


def test_the_bytes_so_far_are_in_the_metrics_the_sweep_and_the_reports():
    job = {"topology": "ring", "agents": 5, "rounds": 4, "eval_every": 2}
    results = run_inproc(no_report=False, **job)
    assert [row["bytes_sent"] for row in csv_rows(results.folder / "metrics.csv")] == ["0", "4320", "8640"]
    assert results.summary["bytes_sent"] == sum(agent["bytes_sent"] for agent in results.summary["agents"])
    assert "accuracy against the bytes" in (results.folder / "report.html").read_text()
    Path("s.json").write_text(json.dumps({"base": BLOBS | job, "grid": {"compress": ["none", "sign"]}}))
    study = byzmesh.sweep("s.json", quiet=True, jobs=1)
    assert [row["bytes_sent"] for row in study.results] == [8640, 4 * 10 * (16 + 4 + 7)]
    assert "Against bytes" in (study.folder / "report.html").read_text()


def test_an_edge_into_an_omniscient_attacker_counts_like_any_other():
    job = {"agents": 4, "p": 1, "compress": "sign", "rounds": 3}
    assert run_inproc(byz=1, **job).summary["bytes_sent"] == 3 * 3 * 3 * 27


@pytest.mark.parametrize("compress", ["sign", "top-k:share=0.1"])
def test_the_default_gamma_also_converges_on_a_directed_cycle(compress):
    job = {"topology": "directed-ring", "agents": 6, "schedule": plugin(FIRST_STEP_ONLY), "eval_every": 200}
    errors = [row["consensus_error"] for row in run_inproc(compress=compress, rounds=400, **job).metrics]
    assert errors[2] < errors[1] / 3


@pytest.mark.usefixtures("unpainted")
def test_a_sweep_tunes_gamma_only_where_there_is_one():
    sweep = {"base": BLOBS | {"rounds": 2}, "grid": {"compress": ["none", "sign"]}, "tune": {"compress.gamma": [0.5]}}
    Path("s.json").write_text(json.dumps(sweep))
    assert [row["tuned_compress.gamma"] for row in byzmesh.sweep("s.json", quiet=True, jobs=1).results] == [None, 0.5]


def test_runs_are_compared_against_their_bytes():
    runs = [run_inproc(compress=name, agents=3, p=1, rounds=2).folder for name in ("none", "sign")]
    byzmesh.compare([*runs, run_inproc(agents=1, rounds=2).folder], out="both.html", quiet=True)
    assert all(text in Path("both.html").read_text() for text in ("Against bytes", "2,592", ">324<"))
