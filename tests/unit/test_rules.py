import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.runtime.trust import TrustCounts
from byzmesh import BadInput
from byzmesh.core import Logbook
from byzmesh.core.arrays import CPU_CHUNK
from byzmesh.rules.blocks import BlockContext, Member, split
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records.counters import Counters

EVERY_RULE = [*RULES.functions, "nnm+tm", "arc+mean", "arc+nnm+geomed", "bucketing+geomed"]
BY_COORDINATE = {"tm", "median", "nnm+tm", "meamed", "bulyan"}


def aggregate(name, own, rows, weights=None, b=0, k=0, state=None, **options):
    """A model's loss is its distance from all ones."""
    own = np.array(own, np.float32)
    inbox, before = np.array(rows, np.float32).reshape(len(rows), len(own)), own.copy()
    weights = weights or [1 / (len(rows) + 1)] * len(rows)
    states = {} if state is None else {"model": state}
    member = Member(0, Logbook(), lambda model, k: float(np.linalg.norm(model - 1)), states)
    context = BlockContext.of_one(member, own, weights, b)
    context.round, context.rounds = k, 10
    with np.errstate(all="ignore"):  # as in an agent
        models, kept = split(RULES.function(name)(own[None], inbox[None], context, **options))
    np.testing.assert_array_equal(own, before)
    return models[0].tolist(), None if kept is None else kept[0].tolist()


def test_mean_weighs_neighbours_and_gives_the_rest_to_the_own_model():
    assert aggregate("mean", [4, 0], [[8, 2], [0, 10]], [0.25, 0.1])[0] == pytest.approx([4.6, 1.5])


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_a_small_model_is_mixed_to_the_bits_of_a_large_one(rows):
    own, *others = np.random.default_rng(0).normal(size=(1 + rows, CPU_CHUNK + 5001)).astype(np.float32)
    whole = aggregate("mean", own, others)[0]
    for part in (slice(CPU_CHUNK), slice(CPU_CHUNK, None)):
        assert aggregate("mean", own[part], [row[part] for row in others])[0] == whole[part]


def test_none_keeps_the_own_model():
    assert aggregate("none", [4, 0], [[8, 2]])[0] == [4, 0]


def test_tm_trims_received_values_but_never_the_own():
    assert aggregate("tm", [100, 0], [[1, 9], [2, -9], [3, 1], [4, 2]], b=1)[0] == pytest.approx([35, 1])


@pytest.mark.parametrize(("rows", "median"), [([[1], [9]], 5), ([[1], [2], [9]], 3.5), ([[1]], 3)])
def test_tm_takes_the_median_when_the_degree_is_at_most_2b(rows, median):
    assert aggregate("tm", [5], rows, b=2)[0] == [median]


def test_ios_recomputes_the_average_after_each_removal():
    # The first average is 22.2, so 100 goes; the next is 2.75, so 12 goes, though −4 was farther at first.
    model, kept = aggregate("ios", [0], [[100], [12], [-4], [3]], b=2)
    assert model == pytest.approx([-1 / 3])
    assert kept == pytest.approx([0, 0, 1 / 3, 1 / 3])


def test_ios_drops_the_lower_id_of_a_tie_and_keeps_one_neighbour():
    assert aggregate("ios", [0], [[5], [5]], [0.1, 0.3], b=9)[0] == pytest.approx([5 / 3])


def test_scc_clips_only_those_beyond_tau():
    assert aggregate("scc", [1, 1], [[4, 5], [1, 1.5], [1, 1]], [0.5, 0.2, 0.1], tau=1)[0] == pytest.approx([1.3, 1.5])


def test_ios_drops_huge_inputs_and_not_the_honest_agents_before_them():
    model, kept = aggregate("ios", [0, 0], [[1, 1], [2, 2], [3, 3], [1e30, 1e30], [-1e30, 1e30]], b=2)
    assert model == pytest.approx([1.5, 1.5])
    assert kept[3:] == [0, 0]


def test_scc_clips_a_huge_input_to_tau():
    assert aggregate("scc", [0, 0], [[3e30, 4e30]], [0.5], tau=1)[0] == pytest.approx([0.3, 0.4])


# From the own model at 0, the distances are 1, 2, 4 and 10.
LINE = {"own": [0], "rows": [[1], [-2], [4], [10]], "weights": [0.1, 0.2, 0.3, 0.25], "b": 1}
ADAPTIVE = math.sqrt((0.1 * 1 + 0.2 * 4 + 0.3 * 16) / 0.3)  # 4.36


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("median", {}, 1),
        ("median", {"rows": [[1], [4], [10]], "weights": None}, 2.5),
        ("geomed", {"iterations": 1000}, 1),
        ("krum", {}, 0),  # the scores are 5, 10, 13, 25 and 117
        ("krum", {"own": [20]}, 1),  # 356, 18, 45, 45 and 117
        ("multi-krum", {}, (0 + 1 - 2 + 4) / 4),
        ("multi-krum", {"m": 2}, 0.5),
        ("faba", {"b": 2}, -1 / 3),  # from 2.6 the farthest is 10, and from 0.75 it is 4
        ("scc", {"tau": "adaptive"}, 0.1 - 0.4 + 1.2 + 0.25 * ADAPTIVE),
        ("scc", {"tau": "adaptive", "b": 0}, 0.1 - 0.4 + 1.2 + 2.5),
        ("rtc", {}, 0.1 - 0.4 + 1.2),
        ("rtc", {"b": 2}, 0.1 - 0.2 * math.sqrt(0.9 / 0.55)),
        ("cs-plus", {}, 0.1 - 0.4 + 1.2 + 0.25 * 4),
        ("cs-plus", {"b": 2}, 0.1 - 0.2 + 0.3 + 0.25),
        ("gts", {"b": 2}, 0.1 - 0.4),
        ("nna", {}, (1 - 2 + 4) / 4),
        ("cc", {"tau": 2}, 0.1 - 0.4 + 0.6 + 0.5),
        ("cc", {"tau": 2, "iterations": 2}, 0.8 + 0.15 * -0.8 + 0.1 * 0.2 - 0.4 + 0.6 + 0.5),
        ("balance", {"own": [3], "gamma": 0.7, "alpha": 0.25}, 0.25 * 3 + 0.75 * 2.5),  # within 2.1
        ("balance", {"own": [3], "gamma": 0.7, "k": 5}, 0.5 * 3 + 0.5 * 4),  # within 2.1/√e
        ("balance", {"own": [3], "gamma": 0.3}, 3),
        ("balance", {"own": [3]}, 0.5 * 3 + 0.5 * 2.5),  # within 3
        ("cc", {"b": 0}, 0.1 - 0.4 + 1.2 + 2.5),
        ("cc", {}, 0.15 * (0.1 - 0.2 + 0.3 + 0.25)),  # the distances are 0, 1, 2, 4 and 10
        ("cc", {"b": 3}, 0.15 * (0.1 - 0.2 + 0.3 + 0.25)),
        ("ubar", {"rho": 0.75}, 0.5),  # of 1, −2 and 4, only 1 is no worse than 0
        ("ubar", {"own": [6], "rho": 0.75, "alpha": 0.2}, 0.2 * 6 + 0.8 * 2.5),  # 4 and 1, but not 10
        ("ubar", {"own": [1.5], "rows": [[3], [2], [-9], [9]], "rho": 0.5}, 1.75),  # neither, so the better one
        ("meamed", {}, (0 + 1 - 2 + 4) / 4),
        ("meamed", {"b": 2}, (0 + 1 - 2) / 3),  # −2 and 4 are equally near to the median
        ("mda", {"b": 2}, (0 + 1 - 2) / 3),
        ("mda", {"own": [20], "b": 2}, (1 - 2 + 4) / 3),
        ("bulyan", {}, 0),  # Krum chooses 0, 1 and −2; their median is all that stays
        ("fltrust", {"own": [2]}, 2),  # on a line every step is the own one, or has no trust
        ("nnm+mean", {}, 0.75 * 0.75 + 0.25 * 3.75),  # all but 10 become 0.75, and 10 becomes 3.75
        ("nnm+tm", {}, 0.75),
        ("arc+mean", {}, 0.1 - 0.4 + 1.2 + 0.25 * 4),  # j = 1
        ("arc+mean", {"b": 2}, 0.1 - 0.4 + 0.3 * 2 + 0.25 * 2),  # j = 2
    ],
)
def test_worked_by_hand(name, changes, expected):
    assert aggregate(name, **LINE | changes)[0] == pytest.approx([expected], abs=1e-3 if name == "geomed" else 1e-6)


def test_geomed_of_a_right_triangle_is_its_fermat_point():
    assert aggregate("geomed", [0, 0], [[1, 0], [0, 1]])[0] == pytest.approx([(3 - math.sqrt(3)) / 6] * 2, abs=1e-3)


def test_cc_clips_around_the_previous_aggregate_and_the_own_model_too():
    aggregate("cc", [0], [[4]], [0.5], state=(state := {}), tau=2)
    assert aggregate("cc", [9], [[0]], [0.25], state=state, tau=2)[0] == [1 + 0.75 * 2 - 0.25]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        *((name, {}, 0) for name in ("gts", "nna", "rtc", "cs-plus")),
        ("scc", {"tau": "adaptive"}, 0),
        ("cs-plus", {"b": 3}, 0.1 - 0.2 + 0.3 + 0.25),
        ("faba", {}, 0.5),
        ("krum", {}, 0),
    ],
)
def test_below_its_degree_a_rule_does_what_it_says(name, options, expected):
    assert aggregate(name, **LINE | {"b": 4} | options)[0] == pytest.approx([expected])


@pytest.mark.parametrize("name", sorted(set(EVERY_RULE) - {"none", "mean", "arc+mean", "fltrust"} - BY_COORDINATE))
def test_the_weights_kept_give_the_result(name):
    own, *rows = np.random.default_rng(1).normal(3, size=(8, 50))
    model, kept = aggregate(name, own, rows, b=2)
    np.testing.assert_allclose(model, own + kept @ (np.array(rows) - own), atol=1e-5)


@pytest.mark.parametrize("name", sorted(set(EVERY_RULE) - {"mean"}))
def test_a_robust_rule_shakes_off_huge_inputs_of_unlike_sizes(name):
    rows = [[1e30, -1e30], [2, 1], [1, 2], [3e12, 0], [2, 2], [0, 1], [1, 0]]
    model, _ = aggregate(name, [1, 1], rows + [[1, 1]] * 2 * name.startswith("bucketing"), b=2)  # that leaves d = 4
    assert math.dist(model, [1, 1]) < 1.5


@pytest.mark.parametrize("name", EVERY_RULE)
@pytest.mark.parametrize("own", [math.nan, math.inf])
def test_an_agent_that_diverged_does_not_crash(name, own):
    assert len(aggregate(name, [own, 0], [[own, 0], [1, 2], [3, 4], [5, 6]], b=1)[0]) == 2


@pytest.mark.parametrize("d", range(1, 12))
def test_trimming_is_a_sort(d):
    own, *rows = np.random.default_rng(d).integers(9, size=(d + 1, 3000))
    assert aggregate("median", own, rows)[0] == np.median([own, *rows], axis=0).tolist()
    for b in range((d + 1) // 2):
        expected = np.mean([own, *np.sort(rows, axis=0)[b : d - b]], axis=0)
        np.testing.assert_allclose(aggregate("tm", own, rows, b=b)[0], expected, rtol=1e-6)


def test_ios_tells_apart_models_that_are_close_and_far_from_the_origin():
    own, *rows = 1000 + np.random.default_rng(0).normal(scale=0.01, size=(6, 5000))
    rows[2] += 0.01
    assert aggregate("ios", own, rows, b=1)[1][2] == 0


def test_a_neighbour_is_distrusted_below_half_of_the_best_kept():
    counters = Counters()
    trust = TrustCounts(np.array([[1, 2, 3, 4, 5]]), [counters])
    trust.add([[0.3, 0.1, 0.2, 0.2, 0.1]], np.array([[0.3, 0.1, 0.05, 0, 0]]), np.array([[True] * 4 + [False]]))
    trust.settle()
    assert (counters.distrusted, counters.weighed) == ({3: 1, 4: 1}, {1: 1, 2: 1, 3: 1, 4: 1})


@pytest.mark.parametrize("name", EVERY_RULE)
def test_an_agent_without_neighbours_keeps_its_model(name):
    assert aggregate(name, [4, 2], [], b=1)[0] == [4, 2]


def test_rules_agree_with_their_definitions_on_a_model_of_several_chunks():
    own, *rows = np.random.default_rng(0).normal(size=(8, 70_001)).astype(np.float32)
    rows = np.array(rows)
    rows[4, -9:] += 100
    trimmed = np.sort(rows, axis=0)[2:-2]
    np.testing.assert_allclose(aggregate("tm", own, rows, b=2)[0], (trimmed.sum(0) + own) / 4, atol=1e-6)
    np.testing.assert_allclose(aggregate("ios", own, rows, b=1)[0], (np.delete(rows, 4, 0).sum(0) + own) / 7, atol=1e-6)
    clipped = (rows - own) * 50 / np.linalg.norm(rows - own, axis=1, keepdims=True)
    np.testing.assert_allclose(aggregate("scc", own, rows, tau=50)[0], own + clipped.sum(0) / 8, atol=1e-5)


def vectors(bound):
    return st.lists(st.floats(-bound, bound, width=32), min_size=3, max_size=3)


@st.composite
def neighbourhoods(draw):
    """The own model, honest rows, and all rows in any order: up to b are hostile, and the degree exceeds 2b."""
    b = draw(st.integers(0, 3))
    hostile = draw(st.lists(vectors(2.0**126), max_size=b))
    good = draw(st.lists(vectors(16), min_size=2 * b + 1 - len(hostile), max_size=9))
    return draw(vectors(16)), good, draw(st.permutations(good + hostile)), b


@given(neighbourhoods())
def test_finite_input_gives_finite_output(case):
    own, _, rows, b = case
    for name in EVERY_RULE:
        assert all(map(math.isfinite, aggregate(name, own, rows, b=b)[0])), name


@given(neighbourhoods())
def test_tm_stays_within_the_honest_range(case):
    own, good, rows, b = case
    model = np.array(aggregate("tm", own, rows, b=b)[0])
    assert (model >= np.min([own, *good], axis=0) - 1e-4).all()
    assert (model <= np.max([own, *good], axis=0) + 1e-4).all()


@given(neighbourhoods())
def test_scc_moves_at_most_tau(case):
    own, _, rows, b = case
    assert math.dist(aggregate("scc", own, rows, b=b, tau=0.5)[0], own) <= 0.5 + 1e-4


@given(neighbourhoods())
def test_ios_stays_near_the_honest_models(case):
    """The honest models lie within R of their mean μ. Of all n models f are hostile, a share δ = f/n < 1/2.

    If ios drops every hostile one, its result is within R of μ. Otherwise it drops an honest one. When it first does,
    let the average be at a from μ. The hostile mean is then at least a/δ from μ, so a·(1 − δ)/δ from the average, and
    yet no farther than the dropped model: R + a. Hence a ≤ R·δ/(1 − 2δ), and every hostile model that is left is
    within R + 2a = R/(1 − 2δ) of μ. They are at most f of the n − b models in the result.
    """
    own, good, rows, b = case
    n, f, mean = 1 + len(rows), len(rows) - len(good), np.mean([own, *good], axis=0)
    radius, share = max(math.dist(model, mean) for model in (own, *good)), f / (n - b)
    bound = radius * (1 - share + share / (1 - 2 * f / n))
    assert math.dist(aggregate("ios", own, rows, b=b)[0], mean) <= bound + 1e-4


def test_statistics_stay_out_of_distances():
    own, inbox = np.zeros((1, 2)), np.array([[[0.1, 50], [0.2, 50], [1.0, 0]]])
    context = BlockContext.of_one(Member(0, Logbook(), None), own, [0.25] * 3, 1)
    context.parameters = 1
    assert RULES.function("ios")(own, inbox, context)[1][0, 2] == 0


def drawn(n, seed, size=6):
    return np.random.default_rng([n, seed]).normal(size=(n, size)).astype(np.float32)


def around_the_median(models, count):
    nearest = abs(models - np.median(models, axis=0)).argsort(axis=0, kind="stable")[:count]
    return np.take_along_axis(models, nearest, axis=0).mean(axis=0)


def apart(models):
    return ((models[:, None].astype(float) - models) ** 2).sum(axis=2)


SIZES = [(n, b) for n in (3, 4, 7, 8, 11, 12) for b in (0, 1, 2, 3) if n > 2 * b]


@pytest.mark.parametrize(("n", "b"), SIZES)
def test_meamed_is_its_definition(n, b):
    models = drawn(n, b, 500)
    found = aggregate("meamed", models[0], models[1:], b=b)[0]
    np.testing.assert_allclose(found, around_the_median(models, n - b), atol=1e-6)


@pytest.mark.parametrize(("n", "b"), [(7, 0), (11, 2), (12, 2), (15, 3)])
@pytest.mark.parametrize("seed", range(5))
def test_bulyan_is_its_definition(n, b, seed):
    models, chosen = drawn(n, seed), []
    left = sorted(range(n), key=lambda m: apart(models)[0, m])
    while len(chosen) < n - 2 * b:
        scores = np.sort(apart(models[left]), axis=1)[:, 1 : max(2, len(left) - b - 1)].sum(axis=1)
        chosen.append(left.pop(scores.argmin()))
    found = aggregate("bulyan", models[0], models[1:], b=b)[0]
    np.testing.assert_allclose(found, around_the_median(models[chosen], n - 4 * b), atol=1e-6)


@pytest.mark.parametrize(("n", "b"), SIZES)
def test_mda_finds_the_least_diameter_of_all_subsets(n, b):
    for models in (drawn(n, seed, 3) for seed in range(5)):
        model, kept = aggregate("mda", models[0], models[1:], b=b)
        chosen = models[np.array([1 - sum(kept), *kept]) > 1e-9]
        least = min(apart(models[list(some)]).max() for some in itertools.combinations(range(n), n - b))
        assert (len(chosen), apart(chosen).max()) == (n - b, least)
        np.testing.assert_allclose(model, chosen.mean(axis=0), atol=1e-6)


def test_mda_refuses_a_b_that_would_take_too_long():
    with pytest.raises(BadInput, match="mda takes b up to 12"):
        aggregate("mda", [0], [[m] for m in range(40)], b=13)


@pytest.mark.parametrize(("n", "b"), SIZES)
def test_caf_is_its_definition_with_the_whole_covariance(n, b):
    models = drawn(n, b).astype(float)
    models[:b] += 4
    c, found = np.ones(n), [(math.inf, models.mean(axis=0))]
    while c.sum() > n - 2 * b:
        mean = c @ models / c.sum()
        values, vectors = np.linalg.eigh(np.cov(models.T, aweights=c, bias=True))
        found.append((values[-1], mean))
        t = ((models - mean) @ vectors[:, -1]) ** 2
        c *= 1 - t / t[c > 0].max()
    expected = min(found, key=lambda each: each[0])[1]
    np.testing.assert_allclose(aggregate("caf", models[0], models[1:], b=b)[0], expected, atol=1e-5)


def test_fltrust_scales_the_steps_from_its_last_result_and_drops_those_that_oppose():
    aggregate("fltrust", [1, 1], [[1, 1]], state=(state := {}))
    model, kept = aggregate("fltrust", [3, 1], [[31, 41], [0, 1], [1, 1]], state=state)
    # The own step is (2, 0). The first has the cosine 0.6, and becomes (1.2, 1.6).
    assert model == pytest.approx([1 + (2 + 0.6 * 1.2) / 1.6, 1 + 0.6 * 1.6 / 1.6])
    assert kept == pytest.approx([0.6 / 1.6, 0, 0])


@pytest.mark.parametrize(("size", "groups"), [(1, [1] * 7), (2, [1, 2, 2, 2]), (3, [1, 3, 3]), (9, [7])])
def test_bucketing_gives_the_rule_the_means_of_a_fresh_partition(size, groups, monkeypatch):
    seen = []

    def spy(own, inbox, ctx):
        assert inbox.shape[:2] == ctx.weights.shape == ctx.senders.shape
        seen.append(np.array([own[0], *inbox[0]]))
        return own

    monkeypatch.setitem(RULES.functions, "spy", spy)
    for k in range(6):
        aggregate(f"bucketing:size={size}+spy", np.eye(7)[0], np.eye(7)[1:], k=k)
    for means in seen:
        assert sorted((means > 0).sum(axis=1)) == groups
        assert (means > 0).sum(axis=0).tolist() == [1] * 7
        assert means[0, 0] > 0
    assert len({means.tobytes() for means in seen}) > (size < 9)


def test_bucketing_never_lets_a_spoilt_mean_pass_for_the_own_model():
    for k in range(30):
        assert abs(aggregate("bucketing+scc", [0], [[1], [-1], [1e20], [2], [0]], b=1, k=k)[0][0]) < 2


def test_bucketing_before_the_mean_is_the_mean():
    assert aggregate("bucketing+mean", [0], [[1], [2], [4], [8]])[0] == pytest.approx([3])


def test_a_shuffled_row_keeps_its_weight():
    for k in range(6):
        model, _ = aggregate("bucketing:size=1+mean", [0], [[1], [10], [100]], [0.7, 0.1, 0.1], k=k)
        assert model == pytest.approx([11.7])


def test_of_the_two_middle_values_the_lower_stays_whatever_the_rounding():
    own, row = drawn(2, 0, 500)
    assert aggregate("meamed", own, [row], b=1)[0] == np.minimum(own, row).tolist()
