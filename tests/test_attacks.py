import math
from statistics import NormalDist

import pytest
import torch
from harness import CASES, run_blobs, sha

from agent.catalogue import ATTACKS
from agent.streams import stream
from attacks.alie import hidden_scale
from attacks.context import AttackContext, Victim
from runlog.folder import RunFolder


def forge(name, seen, k=0, size=2, **options):
    """Victim 0 has the honest neighbours 1, 2 and 3, and the Byzantine 8 and 9."""
    seen = {n: torch.tensor(model, dtype=torch.float32) for n, model in seen.items()}
    victim = Victim(0, dict.fromkeys([1, 2, 3, 8, 9], 0.1), [8, 9], 2)
    model = seen.get(0, torch.zeros(size))
    context = AttackContext(k, 10, victim, model, seen, {}, None, None, lambda: stream(0, "test", k), None)
    return ATTACKS.function(name)(context, **options)


SEEN = {0: [50, 50], 1: [1, 0], 2: [2, 0], 3: [3, 6], 7: [-9, -9]}


def test_sign_flip_uses_the_victims_honest_neighbours_only():
    assert forge("sign-flip", SEEN, scale=2).tolist() == [-4, -4]


def test_alie_adds_sample_standard_deviations():
    r = NormalDist().inv_cdf(4 / 5)  # d = 5 and f = 2, so s = 1
    assert forge("alie", SEEN).tolist() == pytest.approx([2 + r, 2 + r * math.sqrt(12)])
    assert forge("alie", SEEN, scale=-1).tolist() == pytest.approx([1, 2 - math.sqrt(12)])


def test_alie_keeps_its_quantile_finite():
    assert hidden_scale(d=3, f=2) == pytest.approx(NormalDist().inv_cdf(5 / 6))
    assert hidden_scale(d=1, f=1) == 0


def test_attacks_fall_back_on_what_they_hear():
    assert forge("sign-flip", {0: [5, 5], 2: [2, 0]}).tolist() == [-2, 0]
    assert forge("sign-flip", {0: [5, 5]}).tolist() == [-5, -5]
    assert forge("alie", {0: [5, 5]}).tolist() == [5, 5]
    assert forge("duplicate", {0: [5, 5]}, target=7).tolist() == [5, 5]


def test_duplicate_repeats_its_target():
    assert forge("duplicate", SEEN, target=7).tolist() == [-9, -9]


def test_gaussian_is_fresh_noise_of_the_given_spread():
    first, second = (forge("gaussian", {}, k, size=20_000, std=3) for k in (0, 1))
    assert (float(first.mean()), float(first.std())) == pytest.approx((0, 3), abs=0.1)
    assert abs(float(torch.corrcoef(torch.stack([first, second]))[0, 1])) < 0.05


def test_nan_and_huge_are_what_they_say():
    assert [str(float(forge("nan", SEEN, k).sum())) for k in range(3)] == ["nan", "inf", "-inf"]
    assert forge("huge", SEEN).abs().tolist() == pytest.approx([1e30, 1e30])


@pytest.mark.parametrize("attack", ["gaussian", "alie", "sign-flip", "duplicate", "huge"])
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


def test_an_attack_can_train_honestly(monkeypatch):
    monkeypatch.setitem(ATTACKS.functions, "well-behaved", lambda ctx: ctx.train())
    common = {"transport": "inproc", "rule": "mean", "partition": "iid"}
    attacked = run_blobs(byz_ids=[3], attack="well-behaved", **common).summary["agents"][0]
    assert attacked["test_loss"] == pytest.approx(run_blobs(**common).summary["agents"][0]["test_loss"], abs=1e-5)


def test_an_attack_can_foresee_its_victims_rule(monkeypatch):
    foreseen = {}

    def seer(ctx):
        foreseen[ctx.victim.id] = ctx.rule(-ctx.model)
        return -ctx.model

    monkeypatch.setitem(ATTACKS.functions, "seer", seer)
    results = run_blobs(transport="inproc", topology="complete", agents=5, byz=1, attack="seer", rule="tm")
    average = torch.stack(list(foreseen.values())).mean(dim=0)
    assert torch.allclose(torch.cat([part.flatten() for part in results.state_dict().values()]), average, atol=1e-6)


def test_several_attacks_are_dealt_out_in_id_order():
    results = run_blobs(transport="inproc", byz_ids=[8, 1, 4], attack=["alie", "gaussian:std=2"])
    attacks = {agent["id"]: agent["attack"] for agent in results.summary["agents"] if agent["attack"]}
    assert attacks == {1: "alie", 4: "gaussian:std=2.0", 8: "alie"}
    assert results.summary["model_sha256"] != sha(byz_ids=[8, 1, 4], attack="alie")
