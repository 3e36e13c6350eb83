"""What attacks hear, and what they do to a run."""

import numpy as np
import pytest
import torch
from harness import CASES, final_models, run_blobs, run_inproc, sha

from byzmesh import BadInput
from byzmesh.runlog.records.folder import RunFolder


def test_label_flip_takes_one_step_on_mirrored_labels(tmp_path):
    x, y = np.array([[1.0], [2.0], [3.0]] * 2), np.array([0, 1, 2] * 2)
    np.savez("three.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    results = run_blobs(
        dataset="three.npz",
        transport="inproc",
        agents=3,
        p=1,
        byz_ids=[0],
        attack="label-flip",
        partition="label",
        rule="mean",
        rounds=1,
        lr=3,
        init=0,
    )
    # From zeros, a step adds lr·(one-hot − 1/3) to the bias. The labels are 2 (flipped from 0), 1 and 2.
    assert results.state_dict()["bias"].tolist() == pytest.approx([-1, 0, 1], abs=1e-6)


def test_isolation_leaves_each_victim_of_the_mean_where_its_own_step_put_it():
    results = run_inproc(byz=2, p=0.5, attack="isolation", rule="mean", rounds=1, diagnostics=True)
    plan, after, stepped = RunFolder(results.folder).read_plan(), final_models(results), final_models(results, "before")
    attacked = {n: bool(plan.agents[n].weights.keys() & plan.byzantine) for n in plan.honest}
    assert {n: bool(abs(after[n] - stepped[n]).max() < 1e-5) for n in plan.honest} == attacked
    assert len(set(attacked.values())) == 2


def test_ipm_hears_the_models_from_before_the_step():
    common = {"agents": 3, "p": 1, "byz_ids": [2], "rule": "mean", "diagnostics": True, "transport": "inproc"}
    first, second = (run_blobs(attack="ipm:eps=2", rounds=k, **common) for k in (1, 2))
    before, stepped = final_models(first), final_models(second, "before")
    message = before[0] - 2 * (stepped[1] - before[1])
    np.testing.assert_allclose(final_models(second)[0], (stepped[0] + stepped[1] + message) / 3, atol=1e-6)


@pytest.mark.parametrize("attack", ["alie", "sign-flip", "dissensus", "spectral"])
def test_a_searched_scale_moves_each_victim_at_least_as_far_as_the_default(attack):
    def moved(attack, rule):
        results = run_blobs(transport="inproc", byz=2, attack=attack, rule=rule, rounds=1, diagnostics=True)
        agents, stepped = RunFolder(results.folder).read_plan().agents, final_models(results, "before")
        near = {n: [stepped[m] for m in (n, *agents[n].weights) if m in stepped] for n in stepped}
        return np.array([np.linalg.norm(x - np.mean(near[n], axis=0)) for n, x in final_models(results).items()])

    rules = ("tm", "ios", "scc", "krum")
    searched, default = (np.array([moved(name, rule) for rule in rules]) for name in (f"{attack}:scale=search", attack))
    assert (searched >= default - 1e-6).all()
    assert (searched > default + 1e-3).any()


@pytest.mark.parametrize("attack", ["constant:value=9,", "absent:"])
def test_an_attack_behaves_honestly_until_its_start(attack):
    common = {"transport": "inproc", "rule": "mean", "eval_every": 1, "rounds": 6}
    late, clean = run_blobs(byz_ids=[3], attack=f"{attack}start=4", **common), run_blobs(**common)
    losses = [[row["test_loss"] for row in each.agent_metrics if row["agent"] == 0] for each in (late, clean)]
    assert losses[0][:5] == pytest.approx(losses[1][:5], abs=1e-6)
    assert (late.status, losses[0][6] == pytest.approx(losses[1][6], abs=1e-6)) == ("finished", False)


def test_ipm_survives_losing_the_victims_message():
    job = {"agents": 5, "byz": 1, "topology": "ring", "attack": "ipm", "knowledge": "local", "link": "loss=0.3"}
    assert run_blobs(transport="inproc", **job).status == "finished"


def test_an_attack_that_trains_needs_a_shard():
    with pytest.raises(BadInput, match="--holders all"):
        run_blobs(byz=1, attack="label-flip", holders="honest")


@pytest.mark.parametrize("attack", ["dissensus", "isolation", "spectral"])
def test_an_attack_on_consensus_keeps_the_agents_apart(attack):
    common = {"transport": "inproc", "byz": 2, "rule": "mean", "topology": "dumbbell"}
    attacked, control = (run_blobs(attack=name, **common).summary for name in (attack, "nan"))
    assert attacked["consensus_error"] > 1.2 * control["consensus_error"]


def test_label_flip_has_a_measurable_effect_on_the_mean():
    common = {"transport": "inproc", "byz": 2, "rule": "mean"}
    flipped, control = (run_blobs(attack=name, **common).summary for name in ("label-flip", "absent"))
    assert flipped["test_loss"] > control["test_loss"] + 0.01


@pytest.mark.parametrize("attack", ["gaussian", "alie", "sign-flip", "duplicate", "huge", "ipm", "constant"])
def test_each_attack_has_a_measurable_effect_on_the_mean(attack):
    common = {"transport": "inproc", "byz": 2, "rule": "mean", "partition": "label", "holders": "honest"}
    attacked, control = (run_blobs(attack=name, **common).summary for name in (attack, "absent"))
    assert attacked["test_loss"] > control["test_loss"] + 0.01


def test_absent_agents_leave_the_graph_and_the_honest_keep_their_shards():
    absent, present = (run_blobs(transport="inproc", byz=2, attack=name) for name in ("absent", "alie"))
    gone = [agent for agent in absent.summary["agents"] if agent["role"] == "byzantine"]
    assert [(agent["status"], agent["pid"]) for agent in gone] == [("absent", None)] * 2
    assert absent.settings["tolerance"] == 0
    assert absent.status == "finished"
    shards = [[shard.tolist() for shard in RunFolder(each.folder).read_shards()] for each in (absent, present)]
    assert shards[0] == shards[1]


def test_local_knowledge_drops_the_taps_and_changes_the_attack():
    common = {"transport": "inproc", "topology": str(CASES / "eight.edges"), "byz_ids": "2,5", "attack": "alie"}
    local, omniscient = (run_blobs(knowledge=k, **common).summary for k in ("local", "omniscient"))
    assert sum(agent["tap_bytes_sent"] for agent in local["agents"]) == 0
    assert sum(agent["tap_bytes_sent"] for agent in omniscient["agents"]) == 2 * 40 * 54 * 4  # 0 to 2, and 6 to 5
    assert local["model_sha256"] != omniscient["model_sha256"]


def test_an_attack_can_train_honestly():
    common = {"transport": "inproc", "rule": "mean", "partition": "iid"}
    attacked = run_blobs(byz_ids=[3], attack=lambda ctx: ctx.train(), **common).summary["agents"][0]
    assert attacked["test_loss"] == pytest.approx(run_blobs(**common).summary["agents"][0]["test_loss"], abs=1e-5)


@pytest.mark.parametrize("rule", ["tm", "cc"])
def test_an_attack_can_simulate_its_victims_rule(tmp_path, rule):
    def simulating(ctx):
        torch.save(ctx.rule(-ctx.model), f"victim-{ctx.victim.id}.pt")
        return -ctx.model

    results = run_blobs(transport="inproc", topology="complete", agents=5, byz=1, attack=simulating, rule=rule)
    average = torch.stack([torch.load(path) for path in tmp_path.glob("victim-*.pt")]).mean(dim=0)
    assert torch.allclose(torch.cat([part.flatten() for part in results.state_dict().values()]), average, atol=1e-6)


def test_several_attacks_are_dealt_out_in_id_order():
    results = run_blobs(transport="inproc", byz_ids=[8, 1, 4], attack=["alie", "gaussian:std=2"])
    attacks = {agent["id"]: agent["attack"] for agent in results.summary["agents"] if agent["attack"]}
    assert attacks == {1: "alie", 4: "gaussian:std=2.0", 8: "alie"}
    assert results.summary["model_sha256"] != sha(byz_ids=[8, 1, 4], attack="alie")
