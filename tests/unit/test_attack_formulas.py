"""Each attack's message, worked by hand."""

import math
from statistics import NormalDist

import numpy as np
import pytest
import torch
from forging import Stub, forger_of
from harness import plugin

from attacks.alie import hidden_scale
from attacks.context import Victim
from attacks.forger import Link


def forge(name, seen, k=0, size=None, given=None, **options):
    """Victim 0 has the honest neighbours 1, 2 and 3, and the Byzantine 8 and 9."""
    given = given or {}
    size = size or len(seen[0])
    rows = np.array(list(seen.values()), np.float32).reshape(len(seen), size)
    before = {n: model.numpy() for n, model in given.get("before", {}).items()}
    attacker = Stub(8, states={"model": given.get("state", {})}, earlier=before)
    victim = Victim(0, dict.fromkeys([1, 2, 3, 8, 9], 0.1), [8, 9], 2)
    link = Link(attacker, victim, {n: row for row, n in enumerate(seen)}, (), given.get("fiedler", {}))
    forger = forger_of(name, np.zeros(size, np.float32), given.get("rule", "mean"), **options)
    (targets,) = forger.arrange([link])
    return torch.from_numpy(forger.forge(targets, k, {"model": rows}).message["model"][0])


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


def test_dissensus_and_isolation_undo_the_honest_pull():
    # Σ w·z = 0.1·(−144, −144), and the attackers weigh 0.2.
    assert forge("isolation", SEEN).tolist() == pytest.approx([122, 122])
    assert forge("dissensus", SEEN).tolist() == pytest.approx([158, 158])
    assert forge("dissensus", SEEN, scale=0.5).tolist() == pytest.approx([86, 86])


def test_ipm_reverses_the_mean_honest_step():
    before = {n: torch.tensor(model) for n, model in {0: [40.0, 40], 1: [0.0, 0], 2: [0.0, 0], 3: [0.0, 3]}.items()}
    assert forge("ipm", SEEN, given={"before": before}, eps=0.5).tolist() == pytest.approx([39, 39.5])


def test_spectral_pushes_along_the_fiedler_vector():
    u = {0: 0.5, 1: 0.5, 3: -0.5, 7: -0.5}  # Σ u·x = (28.5, 26.5)
    assert forge("spectral", SEEN, given={"fiedler": u}, scale=2).tolist() == pytest.approx([78.5, 76.5])


def test_constant_is_its_value():
    assert (forge("constant", SEEN).tolist(), forge("constant", SEEN, value=-3).tolist()) == ([0, 0], [-3, -3])


def test_a_search_finds_the_edge_of_what_the_rule_accepts():
    source = """
    def mine(own, inbox):  # it takes any message within 10 of the honest neighbours' mean, (2, 2)
        return inbox[-1] if (inbox[-1] - 2).norm() <= 10 else torch.tensor([2.0, 2])
    """
    given = {"rule": plugin(source), "state": {}}
    sent = [forge("sign-flip", SEEN | {0: [2, 2]}, k, given=given, scale="search") for k in range(8)]
    assert sent[0].tolist() == [-2, -2]  # the ladder's best strength is 2
    assert sent[-1].tolist() == pytest.approx([2 - 2 * 2**1.75] * 2)  # the edge is at 3.54, between 2^1.75 and 2^2


def test_nan_and_huge_are_what_they_say():
    assert [str(float(forge("nan", SEEN, k).sum())) for k in range(3)] == ["nan", "inf", "-inf"]
    assert forge("huge", SEEN).abs().tolist() == pytest.approx([1e30, 1e30])


def crowd(seed):
    """The victim, its three honest neighbours, and where the victim's step began."""
    own, before, *honest = torch.randn(5, 30, generator=torch.Generator().manual_seed(seed))
    seen = {n: model.tolist() for n, model in enumerate([own, *honest])}
    return seen, {"before": {0: before}}, torch.stack(honest), before


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("direction", ["std", "sign", "unit"])
@pytest.mark.parametrize(("name", "total"), [("min-max", torch.amax), ("min-sum", torch.sum)])
def test_min_max_and_min_sum_make_their_constraint_tight_along_their_direction(name, total, direction, seed):
    seen, given, honest, before = crowd(seed)
    message = forge(name, seen, given=given, direction=direction)
    bound = total(torch.cdist(honest, honest) ** 2, dim=1).max().item()
    assert total((honest - message).square().sum(dim=1), dim=0).item() == pytest.approx(bound, rel=1e-4)
    step = honest.mean(dim=0) - before
    p = {"std": honest.std(dim=0), "sign": step.sign(), "unit": step}[direction]
    assert torch.cosine_similarity(honest.mean(dim=0) - message, p, dim=0).item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", ["min-max", "min-sum"])
def test_one_honest_model_leaves_no_room_to_hide(name):
    assert forge(name, {0: [5, 5], 2: [2, 0]}).tolist() == [2, 0]


def test_fang_draws_beyond_the_honest_steps_against_their_mean():
    seen = {0: [0] * 4, 1: [12, 8, 14, 6], 2: [4, 6, 12, 18], 3: [10, 9, 16, 12]}  # all stepped from 10
    given = {"before": {0: torch.full((4,), 10.0)}}
    steps = torch.stack([forge("fang", seen, k, given=given) - 10 for k in range(300)])
    assert steps.amin(dim=0).tolist() == pytest.approx([2, -1, 1, -8], abs=0.06)
    assert steps.amax(dim=0).tolist() == pytest.approx([4, -0.5, 2, -4], abs=0.06)


def test_mimic_follows_the_extreme_of_the_top_direction_and_then_stays():
    # Agent 3 lies farthest from the mean, but the others spread along the first axis.
    seen = {0: [-5, 0], 1: [6, 0], 2: [-5, 0], 3: [0, 8], 4: [4, 0], 5: [-4, 0], 6: [4, 0]}
    given = {"state": {}}
    assert forge("mimic", seen, 5, given=given, warmup=2).tolist() == [6, 0]
    assert forge("mimic", seen | {2: [-9, 0]}, 6, given=given, warmup=2).tolist() == [-9, 0]
    assert forge("mimic", seen | {1: [99, 0]}, 7, given=given, warmup=2).tolist() == [-5, 0]
    assert given["state"]["target"] == 2
