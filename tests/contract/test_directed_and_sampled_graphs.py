"""One-way links, drawn neighbours and other weights, in whole runs."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from harness import BLOBS, cut_back_and_resumed, planned, plugin, run_inproc, sha
from worked import ARROWS

import byzmesh
from byzmesh import BadInput, Experiment
from byzmesh.core.mixing import Mixing, mixing_matrix
from byzmesh.core.peer_sampling import PeerSampling
from launcher.deploy.compose import write_project

LISTENER = """
def mine(agent):
    inbox = yield {"model": agent.model, "id": torch.tensor([agent.id])}
    agent.log("right", inbox["id"].flatten().tolist() == inbox.senders)
    for m, weight in zip(inbox.senders, inbox.weights):
        agent.log(f"w{m}", weight)
    agent.log("out", agent.out_degree)
"""


def weights_by_round(**settings):
    """As the agents were told them: a matrix without its diagonal, and the out-degrees."""
    results = run_inproc(algorithm=plugin(LISTENER), eval_every=1, **settings)
    count, rows = len(results.summary["agents"]), [row for row in results.agent_metrics if row["round"]]
    weights = np.array([[row.get(f"w{m}") or 0 for m in range(count)] for row in rows]).reshape(-1, count, count)
    assert all(row["right"] for row in rows)
    assert (weights > 0).sum(axis=1).ravel().tolist() == [row["out"] for row in rows]
    return weights


def test_b_hears_a_and_weighs_all_alike():
    (weights,) = weights_by_round(rounds=1, **ARROWS)
    assert weights[2].tolist() == [1 / 3, 1 / 3, 0, 0, 0, 0]
    assert weights[0].tolist() == [0, 0, 0, 0, 0, 1 / 2]


def test_a_digraph_and_its_file_give_the_same_run():
    graph = nx.read_edgelist(ARROWS["topology"], create_using=nx.DiGraph, nodetype=int)
    assert sha(topology=graph, rounds=5) == sha(rounds=5, **ARROWS) != sha(topology=graph.reverse(), rounds=5)


def test_one_peer_takes_turns():
    for k, weights in enumerate(weights_by_round(topology="one-peer", agents=6, rounds=7)):
        assert (weights == np.roll(np.eye(6), 2 ** (k % 3), axis=0) / 2).all()


def test_peers_are_drawn_evenly_among_the_neighbours():
    weights, base = weights_by_round(topology="star", agents=5, peers=2, rounds=140, eval_samples=4), np.zeros((5, 5))
    base[0, 1:], base[1:, 0] = 1 / 6, 1 / 2
    assert ((weights > 0).sum(axis=2) == [2, 1, 1, 1, 1]).all()
    np.testing.assert_allclose(weights.mean(axis=0), base, atol=0.05)


def test_the_tolerance_under_peers_is_hypergeometric():
    assert PeerSampling(100, 15, rounds=200).most_attackers([(99, 10)] * 90) == 7
    assert PeerSampling(100, 15, rounds=1).most_attackers([(99, 10)]) == 3
    assert PeerSampling(9, 2, rounds=50).most_attackers([(8, 0), (2, 2)]) == 2
    assert planned(agents=30, byz=8, peers=9, rounds=2).settings.tolerance == 6


def test_lambda_under_peers_is_that_of_the_expected_contraction():
    graph, honest_ids = nx.gnp_random_graph(7, 0.7, seed=1), range(6)
    mixing = Mixing("uniform", PeerSampling(7, 2))
    centred = np.array([mixing_matrix(mixing.weights(graph, k), honest_ids) for k in range(3000)])
    centred -= centred.mean(axis=1, keepdims=True)
    wanted = 1 - np.linalg.eigvalsh((centred.transpose(0, 2, 1) @ centred).mean(axis=0))[-1]
    assert mixing.spectral_gap(mixing.weights(graph), honest_ids) == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize(
    "graph",
    [
        {"topology": "directed-er", "p": 0.5},
        {"peers": 3, "tolerance": "exact"},
        {"topology": "one-peer"},
        {"peers": 4, "rewire": 2},
    ],
    ids=str,
)
def test_an_attacker_knows_each_victim_as_it_is_in_that_round(graph):
    """Isolation cancels the honest neighbours only if it has all their values, and the right weights."""
    rule = """
    def mine(own, inbox, ctx):
        pull = torch.tensor(ctx.weights) @ (inbox - own)
        if attackers := len({8, 9} & set(ctx.senders)):
            ctx.log("pull", pull.abs().max())
        ctx.log("excess", ctx.b - attackers)
        return own + pull
    """
    results = run_inproc(rule=plugin(rule), attack="isolation", byz_ids=[8, 9], rounds=9, checkpoint_every=5, **graph)
    assert (results.status, results.metrics[-1]["pull"] < 1e-6) == ("finished", True)
    assert (results.metrics[-1]["excess"] == 0) == ("tolerance" in graph)
    assert cut_back_and_resumed(results).summary["model_sha256"] == results.summary["model_sha256"]


def test_a_local_attacker_that_cannot_hear_its_victim_takes_the_mean_of_what_it_hears():
    Path("g.edges").write_text("0 1\n1 2\n2 0\n0 3\n1 3\n3 2\n")
    attack = plugin("def mine(ctx):\n    ctx.log('off', (2 * ctx.model - ctx.seen[0] - ctx.seen[1]).abs().max())\n")
    results = run_inproc(topology="g.edges", directed=True, byz_ids=[3], knowledge="local", attack=attack, rounds=3)
    assert results.metrics[-1]["off"] < 1e-6


def test_placement_keeps_the_honest_agents_strongly_connected():
    for seed in range(8):
        plan = planned(topology="directed-er", p=0.35, agents=10, byz=2, seed=seed, rewire=20)
        for edges in plan.rewiring.graphs:
            assert nx.is_strongly_connected(nx.DiGraph(edges).subgraph(plan.honest))


@pytest.mark.parametrize(
    ("weights", "row"), [(None, [1 / 4, 0, 0, 0]), ("Uniform", [1 / 2, 0, 0, 0]), ("lazy", [1 / 8, 0, 0, 0])]
)
def test_the_schemes_of_weights(weights, row):
    assert weights_by_round(topology="star", agents=4, weights=weights, rounds=1)[0, 1].tolist() == row


def test_a_file_of_weights_is_used_kept_and_checked():
    matrix = np.array([[0.5, 0.3, 0.2], [0.1, 0.9, 0], [0.4, 0, 0.6]])
    np.savetxt("w.csv", matrix, delimiter=",")
    job = {"topology": "star", "agents": 3, "weights": "w.csv"}
    np.testing.assert_allclose(weights_by_round(rounds=1, **job)[0], matrix * (1 - np.eye(3)))
    with pytest.raises(BadInput, match=r"w\.csv"):
        planned(weights="w.csv")
    project = write_project(Experiment(out="project", **BLOBS, **job))
    assert (project / "inputs/weights/w.csv").read_text() == Path("w.csv").read_text()
    whole = run_inproc(checkpoint_every=30, **job)
    assert "biases the limit" in whole.summary["warnings"][0]
    Path("w.csv").unlink()
    assert cut_back_and_resumed(whole).summary["model_sha256"] == whole.summary["model_sha256"]


def test_diagnostics_follow_the_weights_of_each_round():
    for graph in ({"peers": 2}, ARROWS, {"weights": "lazy"}):
        assert run_inproc(diagnostics=True, rounds=3, eval_every=1, **graph).summary["diagnostics"]["rho"] < 1e-5


def test_launch_topology_and_the_report_show_the_direction():
    facts = byzmesh.topology(Experiment(out="g.svg", json=True, **ARROWS))
    assert (facts["directed"], [4, 1] in facts["edges"], [1, 4] in facts["edges"]) == (True, True, False)
    assert (facts["agents"][0]["degree"], facts["agents"][0]["out_degree"]) == (1, 3)
    ring = byzmesh.topology(Experiment(topology="directed-ring", agents=6, dry_run=True, json=True))
    assert ring["lambda"] == pytest.approx(np.sin(np.pi / 6) ** 2)
    results = run_inproc(topology="directed-er", byz=2, no_report=False, rounds=4)
    assert "one-way edges" in (results.folder / "report.html").read_text()


@pytest.mark.parametrize("attack", ["ipm:eps=10", "alie:scale=30"])
def test_an_attack_without_taps_still_works_on_sampled_neighbours(attack):
    job = {"topology": "complete", "agents": 20, "peers": 3, "byz": 4, "rule": "mean", "knowledge": "local"}
    attacked, spared = (run_inproc(attack=each, **job).summary["train_loss"] for each in (attack, "absent"))
    assert attacked > 3 * spared


def test_an_attack_with_nothing_to_forge_from_and_unbalanced_weights_are_warned_of():
    assert "hear no honest neighbour" in str(planned(topology="one-peer", agents=8, byz=1, attack="alie").warnings)
    for algorithm, warned in (("dsgd", True), ("push-sum", False)):
        facts = byzmesh.topology(Experiment(dry_run=True, json=True, algorithm=algorithm, **ARROWS))
        assert ("biases the limit" in str(facts["warnings"])) == warned
