"""What byzmesh chooses for the user must work."""

import re
import sys

import networkx as nx
import numpy as np
import pytest
from harness import (
    EIGHT,
    EXAMPLES,
    ROOT,
    blobs,
    extended,
    final_models,
    planned,
    plugin,
    replayed,
    run_blobs,
    run_inproc,
    sha,
)
from sklearn.datasets import load_digits
from torch import nn

from byzmesh import BadInput, Experiment
from launcher.planning.draft import draw_plan
from launcher.planning.graph import draw_graph
from launcher.planning.neighbourhoods import neighbourhoods_by_round

sys.path.append(str(ROOT / "benchmarks"))
import defaults

DSGD = "def mine(agent):\n    agent.step()\n    inbox = yield {MESSAGE}\n    agent.model = {RESULT}\n"


def dsgd_with(field):
    return plugin(DSGD.format(MESSAGE=f"{{{field!r}: agent.model}}", RESULT=f"inbox.aggregate({field!r})"), "mine")


def outnumbered(neighbourhoods):
    return [n for n in neighbourhoods.honest if neighbourhoods.degrees[n] < 2 * neighbourhoods.threats[n] + 1]


def on_digits(**settings):
    return run_inproc(dataset="digits", lr=None, rounds=100, eval_every=100, **settings)


def test_the_first_command_warns_on_no_seed():
    assert [planned(agents=None, topology="er", byz=2, seed=seed).warnings for seed in range(20)] == [[]] * 20


@pytest.mark.parametrize(
    "settings", [{"byz": 2}, {"byz": 3}, {"byz_ids": "2,5"}, {"byz": 2, "topology": "directed-er"}]
)
def test_attackers_are_a_minority_and_the_plain_draw_stays_where_it_is_one(settings):
    plain_is_one = []
    for seed in range(12):
        default, plain = (
            draw_graph(Experiment(seed=seed, placement=each, **settings)).neighbourhoods for each in (None, "random")
        )
        plain_is_one.append(not outnumbered(plain))
        assert not outnumbered(default)
        assert ((default.edges, list(default.attacks)) == (plain.edges, list(plain.attacks))) == plain_is_one[-1]
    assert not all(plain_is_one)


def test_every_later_graph_has_a_minority_too():
    plan = planned(agents=None, topology="er", byz=2, rewire=2)
    assert [outnumbered(each) for _, each in neighbourhoods_by_round(plan)] == [[]] * 20


def test_where_no_draw_gives_a_minority_the_first_stays_and_its_agents_are_named():
    default, plain = (planned(agents=8, topology="ring", byz=1, placement=each) for each in (None, "random"))
    (attacker,) = default.byzantine
    exposed = ", ".join(map(str, sorted([(attacker - 1) % 8, (attacker + 1) % 8])))
    assert plain.byzantine == [attacker]
    assert [f"agents {exposed}:" in line for line in default.warnings] == [True]


def test_the_default_tolerance_is_what_the_degree_allows_and_a_given_one_holds_for_all():
    graph = nx.complete_graph(7)
    graph.add_edges_from([(7, 0), (7, 1), (7, 2), (8, 0), (8, 1)])

    def tolerances(given):
        plan = planned(agents=None, topology=graph, byz_ids="5,6", tolerance=given)
        return [plan.agents[n].tolerance for n in (0, 7, 8)]

    assert [tolerances(each) for each in (None, "max", "exact", 1)] == [[2, 1, 0], [2, 2, 2], [2, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize(("rounds", "every"), [(7, 1), (100, 5), (300, 15), (2000, 100)])
def test_a_run_is_evaluated_about_twenty_times(rounds, every):
    assert planned(rounds=rounds, eval_every=None).settings.eval_every == every


def test_an_extended_run_is_repeated_by_its_file_at_the_same_rounds():
    longer = extended(run_inproc(agents=2, p=1, rounds=2, eval_every=None), 40)
    assert Experiment.from_file(longer.folder / "experiment.yaml").eval_every == 1


def test_a_linear_model_starts_from_a_seeded_draw_or_on_request_from_zeros():
    first, again, other, zeros = (
        draw_plan(blobs(**each), None).start["model"] for each in ({}, {"rule": "tm"}, {"seed": 1}, {"init": 0})
    )
    assert first.std() == pytest.approx(0.1, rel=0.3)
    assert (first == again).all() and (first != other).all()
    assert zeros.tobytes() == bytes(4 * len(zeros))


@pytest.mark.parametrize("model", ["softmax", "mlp"])
@pytest.mark.parametrize(("scale", "is_refused"), [(1, False), (16, True), (1e-3, True)])
def test_images_of_floats_learn_or_are_refused_with_the_options_that_scale_them(model, scale, is_refused):
    x, y = load_digits(return_X_y=True)
    np.savez("d.npz", x_train=scale * x.reshape(-1, 8, 8), y_train=y, x_test=scale * x.reshape(-1, 8, 8), y_test=y)
    job, dataset = {"model": model, "lr": None, "agents": 2, "p": 1, "rounds": 100, "eval_every": 100}, "d.npz"
    if is_refused:
        with pytest.raises(BadInput, match="mean=") as refusal:
            run_inproc(dataset=dataset, **job)
        dataset += ":" + re.search(r"mean=\S+(?=, or)", str(refusal.value))[0]
    assert run_inproc(dataset=dataset, **job).summary["worst_test_accuracy"] > 0.85


def test_large_features_are_left_to_a_model_that_may_scale_them():
    x, y = load_digits(return_X_y=True)
    job = {"dataset": (16 * x.reshape(-1, 1, 8, 8), y)}
    own = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    assert planned(model="cnn", **job).warnings == planned(model=own, lr=1e-4, **job).warnings == []
    assert ["Unless your model scales them" in line for line in planned(model=own, **job).warnings] == [True]


def test_a_users_model_gets_weight_decay_only_if_that_is_asked_for():
    own = {"model": nn.Linear(8, 6)}
    tokens = {"model": nn.Embedding(12, 12), "dataset": defaults.data_for("language")}
    jobs = (own, tokens, own | {"optimizer": "adamw"}, own | {"l2": 0.5}, {"model": "mlp"})
    assert [planned(**job).settings.l2 for job in jobs] == [0, 0, 0.01, 0.5, 5e-4]
    with pytest.raises(BadInput, match="Make --l2 greater than 0"):
        planned(schedule="theory", **own)


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "push-sum", "topology": "directed-er", "byz": 1, "attack": "duplicate"},
        {"algorithm": "diloco", "topology": "directed-ring"},
        {"algorithm": "quasi-global", "topology": "directed-ring"},
    ],
    ids=lambda settings: settings["algorithm"],
)
def test_an_algorithm_takes_options_that_work_on_one_way_links(settings):
    summary = on_digits(**settings).summary
    assert (summary["worst_test_accuracy"] > 0.85, summary["warnings"]) == (True, [])
    assert summary["algorithm"].startswith(f"{settings['algorithm']}:")


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"algorithm": "gradient-tracking", "byz": 2}, "name a --rule"),
        ({"algorithm": "exact-diffusion", "byz": 2}, "Name a --rule"),
        ({"algorithm": "gradient-tracking", "topology": "directed-ring"}, "smaller --lr"),
        ({"algorithm": "gradient-tracking:leak=0.01", "topology": "directed-ring", "rewire": 20}, "smaller --lr"),
        ({"algorithm": "exact-diffusion", "topology": "directed-ring"}, "--algorithm push-sum"),
    ],
    ids=str,
)
def test_an_algorithm_without_a_default_that_works_asks(settings, advice):
    with pytest.raises(BadInput, match=advice):
        planned(**{"agents": 10} | settings)


def test_the_advice_for_gradient_tracking_under_attack_works():
    assert on_digits(algorithm="gradient-tracking:leak=0.3", byz=2).summary["worst_test_accuracy"] > 0.85


@pytest.mark.parametrize(
    "settings",
    [
        {"attack": "ipm"},
        {"attack": "fang", "knowledge": "local"},
        {"attack": "min-max", "sync": "async"},
        {"attack": "gaussian", "compress": "rand-k:share=0.3", "rule": "bucketing+median"},
        {"attack": "backdoor:boost=3", "rule": "ubar", "churn": "0:leave=2,join=4", "diagnostics": True},
    ],
    ids=str,
)
def test_the_name_of_the_models_field_changes_nothing(settings):
    job = EIGHT | settings | {"rounds": 6}
    renamed, plain = (run_inproc(algorithm=each, **job).summary for each in (dsgd_with("body"), "dsgd"))
    assert all(renamed[key] == plain[key] for key in ("model_sha256", "trust", "diagnostics"))


def test_of_two_fields_that_move_with_the_model_it_is_the_one_that_is_combined():
    source = DSGD.format(MESSAGE="{'a': agent.model * 0.99, 'b': agent.model}", RESULT="inbox.aggregate('b')")
    assert sha(algorithm=plugin(source), attack="ipm", rounds=5, **EIGHT) == sha(attack="ipm", rounds=5, **EIGHT)


def test_a_field_that_is_only_called_model_is_not_taken_for_it():
    def sends_gradients_as(field):
        message, result = f"{{{field!r}: agent.gradient()}}", f"agent.model - inbox.aggregate({field!r})"
        return sha(algorithm=plugin(DSGD.format(MESSAGE=message, RESULT=result)), attack="ipm", rounds=5, **EIGHT)

    assert sends_gradients_as("model") == sends_gradients_as("gradient")


def test_an_attack_on_the_step_is_refused_where_the_model_travels_in_parts():
    message, result = "{'a': agent.model[:9], 'b': agent.model[9:]}", "torch.cat([*map(inbox.aggregate, 'ab')])"
    job = {"algorithm": plugin(DSGD.format(MESSAGE=message, RESULT=result)), "byz": 1}
    assert planned(attack="alie", **job).profile.model is None
    with pytest.raises(BadInput, match="only in parts"):
        planned(attack="ipm", **job)


@pytest.mark.parametrize("rule", ["mean", "tm", "median", "ios", "krum", "nnm+tm", f"{EXAMPLES}/my_rule.py"])
def test_a_row_of_weight_0_is_left_out_under_every_rule(rule):
    def ignoring(senders):
        weights = f"[0 if m in {senders} else 0.2 for m in inbox.senders]"
        return plugin(DSGD.format(MESSAGE="{'model': agent.model}", RESULT=f"inbox.aggregate('model', {weights})"))

    job = {"agents": 5, "topology": "complete", "byz_ids": [4], "rounds": 3, "rule": rule}
    left_out = [sha(algorithm=ignoring({4}), attack=attack, **job) for attack in ("huge", "sign-flip")]
    assert left_out[0] == left_out[1] != sha(algorithm=ignoring(range(5)), **job) == sha(**job | {"rule": "none"})


def test_rows_of_weight_0_leave_the_rule_a_b_that_the_others_allow():
    result = "inbox.aggregate('model', [0.1, 0.1, 0.1, 0.1, 0, 0])"
    rule = plugin(
        "def b(own, inbox, ctx):\n    ctx.log('b', ctx.b)\n    ctx.log('d', len(inbox))\n    return own\n", "b"
    )
    job = {"agents": 7, "topology": "complete", "tolerance": 3, "rounds": 1, "rule": rule}
    last = run_inproc(algorithm=plugin(DSGD.format(MESSAGE="{'model': agent.model}", RESULT=result)), **job).metrics[-1]
    assert (last["b"], last["d"]) == (2, 4)


@pytest.mark.parametrize(
    "settings",
    [{"transport": "zmq"}, {"transport": "gloo"}, {"sync": "async"}, {"compress": "top-k", "link": "rate=1kbit"}],
    ids=str,
)
def test_agents_that_train_alone_send_nothing(settings):
    job = {"agents": 4, "p": 1, "byz": 1, "rounds": 10}
    results = run_blobs(**{"transport": "inproc", "rule": "none"} | job | settings)
    counts = ("bytes_sent", "tap_bytes_sent", "bytes_received")
    assert [agent[key] for agent in results.summary["agents"] for key in counts] == [0] * 12
    assert results.summary["model_sha256"] == sha(rule=plugin("def mine(own):\n    return own.clone()\n"), **job)
    assert replayed(results.folder).status == "finished"


def test_a_plug_in_algorithm_still_hears_its_neighbours_under_the_rule_none():
    result = "(inbox.aggregate('model') + inbox['model'].sum(dim=0)) / 3"
    algorithm = plugin(DSGD.format(MESSAGE="{'model': agent.model}", RESULT=result))
    first, *others = final_models(run_inproc(algorithm=algorithm, rule="none", agents=3, p=1, rounds=2)).values()
    np.testing.assert_allclose(others, [first, first], atol=1e-6)
