"""The built-in algorithms against worked cases, and against what their papers prove."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from components import BASELINES, EVERY_ALGORITHM, FIRST_STEP_ONLY
from harness import CASES, EIGHT, cut_back_and_resumed, final_models, honest, planned, plugin, run_inproc, sha, untimed
from worked import ARROWS, ROWS, SITES, settings_of

from agent.runtime import checkpoints
from byzmesh import BadInput, Profile
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.algorithms.trial import try_out
from byzmesh.core.plugins import choose
from byzmesh.runlog.records import RunFolder


def models(**settings):
    return np.array(list(final_models(run_inproc(**settings)).values()))


def states(results, key):
    folder, last = RunFolder(results.folder), results.summary["round"]
    loaded = (
        checkpoints.state_of(each, "cpu")
        for each in checkpoints.stored(folder, last, results.summary["covers"]).values()
    )
    return np.array([state["algorithm"][key] for state in loaded])


def least_squares():
    """The minimum of the mean of the sites' objectives, from the normal equations."""
    left, right = 0.01 * np.eye(8), np.zeros(8)
    for _, rows in (sites := pd.read_csv(CASES / "sites.csv").groupby("site")):
        a = np.c_[rows.drop(columns=["site", "y"]), np.ones(len(rows))]
        left, right = left + 2 * a.T @ a / len(a) / len(sites), right + 2 * a.T @ rows["y"] / len(a) / len(sites)
    return np.linalg.solve(left, right)


@pytest.mark.parametrize("flags", ROWS)
def test_a_worked_case_also_after_a_resume(flags):
    whole = run_inproc(checkpoint_every=7, **settings_of(flags))
    wanted = {name: pytest.approx(float(value), abs=1e-4) for name, value in ROWS[flags].items()}
    assert {name: whole.summary[name] for name in wanted} == wanted
    again = cut_back_and_resumed(whole)
    assert again.summary["model_sha256"] == whole.summary["model_sha256"]
    assert untimed(again.metrics) == untimed(whole.metrics)


@pytest.mark.parametrize("name", [name for name in EVERY_ALGORITHM if name not in BASELINES])
def test_an_algorithm_does_what_it_declares(name):
    bound = ALGORITHMS.functions[name]
    source = f"from byzmesh.algorithms.{bound.__name__} import {bound.__name__} as mine\n"
    found = try_out(choose(ALGORITHMS, plugin(source)), 9, 0, {1: 0.25, 2: 0.25}, 3, 0.1, True)
    declared = Profile.of(bound)
    assert found == (declared if declared.aggregates else replace(declared, mixes=True))


@pytest.mark.parametrize("algorithm", ["quasi-global:beta=0", "diloco:outer-lr=1,outer-momentum=0", "push-sum"])
def test_special_cases_are_dsgd(algorithm):
    job = {"topology": "regular", "agents": 7}
    np.testing.assert_allclose(models(algorithm=algorithm, **job), models(**job), atol=1e-5)


@pytest.mark.parametrize("algorithm", ["gradient-tracking", "exact-diffusion"])
def test_corrections_sum_to_0_and_lead_to_the_least_squares_solution(algorithm):
    results = run_inproc(**SITES | {"topology": "ring", "algorithm": algorithm, "rounds": 600, "eval_every": 600})
    corrections = states(results, "correction")
    assert abs(corrections.sum(axis=0)).max() < 1e-3 * abs(corrections).max()
    assert abs(np.array(list(final_models(results).values())) - least_squares()).max() < 1e-3


def test_dsgd_stalls_at_a_distance_that_goes_with_the_step_size():
    job = SITES | {"topology": "ring", "eval_every": 2000}
    far, near = (
        abs(models(**job | more) - least_squares()).max() for more in ({"rounds": 600}, {"rounds": 1200, "lr": 0.05})
    )
    assert (far, far / near) == (pytest.approx(0.29, abs=0.01), pytest.approx(2, abs=0.3))


def test_lost_messages_shift_the_limit_of_tracking():
    job = SITES | {"topology": "ring", "algorithm": "gradient-tracking", "rounds": 600, "eval_every": 600}
    assert abs(models(link="0-1:loss=0.2", **job) - least_squares()).max() > 0.01


@pytest.mark.parametrize("graph", [ARROWS, {"topology": "star"}, {"topology": "one-peer"}, {"peers": 2}], ids=str)
def test_without_steps_push_sum_brings_everyone_to_the_plain_mean(graph):
    job = SITES | {"schedule": plugin(FIRST_STEP_ONLY), "eval_every": 100}
    apart = models(**job | {"rule": "none", "rounds": 1})
    results = run_inproc(**job | graph | {"algorithm": "push-sum", "rounds": 100})
    assert states(results, "weight").sum() == pytest.approx(6, abs=1e-12)
    np.testing.assert_allclose(list(final_models(results).values()), [apart.mean(axis=0)] * 6, atol=1e-5)


def test_one_peer_gives_the_mean_in_log_n_rounds():
    job = {"agents": 8, "schedule": plugin(FIRST_STEP_ONLY)}
    mean = models(rule="none", rounds=1, **job).mean(axis=0)
    np.testing.assert_allclose(models(topology="one-peer", rounds=3, **job), [mean] * 8, atol=1e-6)
    assert abs(models(topology="one-peer", rounds=2, **job) - mean).max() > 1e-3


def test_whatever_one_neighbour_sends_rsa_changes_by_twice_the_step_times_the_penalty_at_most():
    job = {"algorithm": "rsa:penalty=0.3", "topology": "complete", "agents": 4, "byz_ids": [3], "rounds": 6}
    attacks = ["constant:value=1e30", "constant:value=-1e30", "nan", "gaussian"]
    ends = np.array(
        [models(attack=f"{each}{',:'[':' not in each]}start=5", schedule="constant", **job) for each in attacks]
    )
    assert np.ptp(ends, axis=0).max() == pytest.approx(2 * 0.2 * 0.3, abs=1e-6)


def test_push_sum_keeps_its_weights_under_loss():
    results = run_inproc(
        **SITES | ARROWS | {"algorithm": "push-sum", "link": "loss=0.3", "rounds": 300, "eval_every": 300}
    )
    assert 3 < states(results, "weight").sum() < 12


def test_a_forged_mass_is_capped_or_refused():
    job = {"algorithm": "push-sum", "topology": "complete", "agents": 6, "byz_ids": [5], "rounds": 5}
    heavy = "constant:value=1e9,field=mass"
    assert states(run_inproc(attack=heavy, rule="mean", **job), "weight").min() > 1e9
    assert states(run_inproc(attack=heavy, rule="ios", **job), "weight") == pytest.approx(1)
    for value in (0, -1):
        results = run_inproc(attack=f"constant:value={value},field=mass", rule="mean", **job)
        assert [agent["reasons"] for agent in honest(results.summary)] == [{"5": {"not-positive": 5}}] * 5
        assert states(results, "weight") == pytest.approx(1)
    assert states(run_inproc(attack="constant:value=1e9", rule="mean", **job), "weight") == pytest.approx(1)


def test_an_attack_forges_every_field_or_the_one_named():
    job = EIGHT | {"algorithm": "gradient-tracking", "rule": "ios", "rounds": 5}
    for field in ("model", "tracker"):
        by_hand = plugin(f"def {field}(ctx):\n    return -ctx.mean if ctx.field == {field!r} else ctx.mean\n", field)
        assert sha(attack=f"sign-flip:field={field}", **job) == sha(attack=by_hand, **job) != sha(**job)


@pytest.mark.parametrize(
    ("algorithm", "compress"),
    [(name, each) for name in EVERY_ALGORITHM for each in ("none", "sign") if each == "none" or name not in BASELINES],
)
def test_batchnorm_statistics_get_no_correction(pictures, algorithm, compress):
    job = pictures | {"algorithm": algorithm, "rounds": 6, "agents": 3, "compress": compress}
    results = run_inproc(**job)
    state = results.state_dict()
    parameters = sum(part.numel() for name, part in state.items() if name.endswith(("weight", "bias")))
    assert (results.status, (state["1.running_var"] > 0).all(), state["1.running_mean"].any()) == (
        "finished",
        True,
        True,
    )
    key = {"gradient-tracking": "correction", "exact-diffusion": "correction", "quasi-global": "momentum"}.get(
        algorithm
    )
    if key:
        kept = states(results, key)
        assert (kept[:, :parameters].any(), kept[:, parameters:].any()) == (True, False)
    if algorithm == "diloco":
        assert states(results, "velocity").shape == (3, parameters)


def test_without_cooperation_no_mass_is_capped():
    results = run_inproc(**SITES | ARROWS | {"algorithm": "push-sum", "rule": "none", "tolerance": 1})
    assert states(results, "weight").sum() == pytest.approx(6)


@pytest.mark.parametrize(
    ("algorithm", "grows"),
    [
        ("diloco:outer-momentum=0.9", True),
        ("diloco:outer-momentum=0.1", False),
        ("diloco", False),
        ("quasi-global:beta=0.9", True),
        ("quasi-global:beta=0.2", False),
        ("quasi-global", False),
    ],
)
def test_momentum_on_a_directed_cycle_is_warned_of_just_where_it_drives_agents_apart(algorithm, grows):
    job = {"topology": "directed-ring", "schedule": "constant", "lr": 0.001, "batch_size": "full", "rounds": 200}
    results = run_inproc(algorithm=algorithm, eval_every=100, **job)
    _, middle, last = (row["consensus_error"] for row in results.metrics)
    assert (last > 10 * middle, "drives the agents apart" in str(results.summary["warnings"])) == (grows, grows)


def test_diloco_takes_any_inner_optimizer():
    job = {"optimizer": "adamw", "lr": 0.01, "local_steps": 3, "agents": 4, "rounds": 10}
    np.testing.assert_allclose(models(algorithm="diloco:outer-lr=1,outer-momentum=0", **job), models(**job), atol=1e-5)
    whole = run_inproc(algorithm="diloco", checkpoint_every=6, **job)
    assert cut_back_and_resumed(whole).summary["model_sha256"] == whole.summary["model_sha256"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "rsa", "rule": "tm"}, "takes no rule, so --rule"),
        ({"algorithm": "rsa", "compress": "sign:gamma=0.5"}, "rsa takes no rule"),
        ({"algorithm": "dgd", "local_steps": 2}, "--local-steps would have no effect"),
        ({"algorithm": "quasi-global", "momentum": 0.9}, "--momentum would have no effect"),
        ({"algorithm": "gradient-tracking", "optimizer": "adam"}, "--optimizer would have no effect"),
        ({"algorithm": "gradient-tracking", "rule": "nnm+ubar"}, "judges models by their loss"),
        ({"algorithm": "push-sum", "weights": "lazy"}, "--weights would have no effect"),
        ({"byz": 1, "attack": "alie:field=tracker"}, "field 'tracker' in the messages of dsgd"),
        ({"compress": "none:gamma=0.5"}, "option 'gamma'"),
        ({"algorithm": "rsa", "byz": 1, "attack": "alie:scale=search"}, "rsa has none"),
        ({"topology": "directed-ring", "weights": "metropolis"}, "links that work both ways"),
        ({"topology": "directed-ring", "byz": 1}, "room for 0 Byzantine"),
        ({"topology": "directed-ring", "byz_ids": [1]}, "no path leads from agent 0 to agent 2"),
        ({"topology": "ring", "directed": True}, "--directed is for graph files"),
        ({"topology": "one-peer", "peers": 1}, "--peers would undo"),
        ({"topology": "one-peer", "rewire": 5}, "--rewire would undo"),
        ({"peers": 1, "weights": "lazy"}, "Leave --weights out"),
        ({"weights": "metropolsi"}, "metropolis"),
    ],
    ids=str,
)
def test_what_has_no_meaning_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        planned(**settings)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"algorithm": "gradient-tracking"}, None),
        ({"algorithm": "gradient-tracking", "topology": "directed-ring"}, None),
        ({"algorithm": "gradient-tracking", "rule": "median"}, "not exact with a robust rule"),
        ({"algorithm": "gradient-tracking", "link": "loss=0.1"}, "not exact with lossy links"),
        ({"algorithm": "gradient-tracking", "peers": 1}, "doubly stochastic"),
        ({"algorithm": "exact-diffusion", "topology": "ring", "agents": 6}, None),
        ({"algorithm": "exact-diffusion:lazy=false", "topology": "ring", "agents": 5}, None),
        ({"algorithm": "exact-diffusion:lazy=false", "topology": "ring", "agents": 6}, "one is -0.333"),
        ({"algorithm": "exact-diffusion", "topology": "one-peer"}, "one symmetric mixing matrix"),
        ({"algorithm": "gradient-tracking", "topology": "directed-ring", "agents": 10, "lr": 0.1}, "very small"),
        ({"algorithm": "exact-diffusion", "compress": "top-k"}, "times as slowly"),
        ({"algorithm": "exact-diffusion", "compress": "bf16"}, None),
        ({"algorithm": "diloco", "compress": "sign:gamma=0.4"}, "may diverge"),
        ({"algorithm": "rsa", "byz": 1}, None),
        ({"algorithm": "rsa", "tolerance": 1}, "--tolerance has no effect"),
        ({"algorithm": "diloco", "topology": "ring", "agents": 6}, None),
        ({"algorithm": "push-sum", "rule": "median", "tolerance": 1, "agents": 4}, "only a 0 has an effect"),
        ({"algorithm": "push-sum", "rule": "ios", "tolerance": 1, "agents": 4}, None),
        ({"algorithm": "push-sum:restore=0", "rule": "ios", "tolerance": 1, "agents": 4}, "can drain"),
        ({"topology": "directed-ring", "agents": 10, "compress": "sign"}, "This graph amplifies"),
        ({"topology": "ring", "agents": 6, "byz": 1, "rule": "mean", "knowledge": "local"}, "hear no honest neighbour"),
        ({"algorithm": "gradient-tracking", "peers": 2}, "only makes the weights equal"),
        ({"algorithm": "push-sum", "agents": 6} | ARROWS, None),
        ({"algorithm": "push-sum", "link": "loss=0.1"}, None),
        ({"algorithm": "push-sum:restore=0", "link": "loss=0.1"}, "does not conserve its mass"),
        ({"agents": 6} | ARROWS, "biases the limit"),
        ({"topology": "star", "weights": "uniform"}, "biases the limit"),
        ({"topology": "one-peer"}, None),
        ({"peers": 1}, None),
        ({"peers": 2}, "only makes the weights equal"),
        ({"peers": 1, "compress": "top-k"}, "saves little"),
        ({"weights": "lazy", "rule": "tm"}, "no effect"),
    ],
    ids=str,
)
def test_what_loses_its_guarantee_gets_one_line(settings, warning):
    found = planned(**settings).warnings
    assert [warning in line and "\n" not in line for line in found] == [True] if warning else found == []
