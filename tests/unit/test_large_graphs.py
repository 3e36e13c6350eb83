"""What keeps the planning of thousands of agents linear must give what the plain definitions give."""

import networkx as nx
import numpy as np
import pytest
from harness import blobs

from byzmesh import BadInput
from byzmesh.core.matrices import Dense
from byzmesh.core.mixing import Mixing, eigenvalues, metropolis
from byzmesh.core.peer_sampling import PeerSampling
from launcher.planning.graph import draw_graph
from topologies.families.directed_er import directed_er
from topologies.families.er import er
from topologies.families.one_peer import one_peer
from topologies.placement import place


def is_whole(graph):
    return (nx.is_strongly_connected if graph.is_directed() else nx.is_connected)(graph)


@pytest.mark.parametrize("directed", [False, True])
def test_each_attacker_is_the_first_agent_that_the_rest_can_spare(directed):
    graphs = (nx.gnp_random_graph(10, 0.28, seed, directed) for seed in range(24))
    for seed, graph in enumerate(filter(is_whole, graphs)):
        order, rest = np.random.default_rng(seed).permutation(10).tolist(), set(graph)
        while len(rest) > 1 and (spare := [n for n in order if n in rest and is_whole(graph.subgraph(rest - {n}))]):
            rest.remove(spare[0])
            assert place(graph, 10 - len(rest), order) == sorted(set(graph) - rest)
        if len(rest) > 1:
            with pytest.raises(BadInput, match=f"has room for {10 - len(rest)} "):
                place(graph, 9, order)
    assert seed >= 3


PATH = pytest.approx(1 - ((1 + 2 * np.cos(np.pi / 1050)) / 3) ** 2, abs=1e-13)
"""What is left of a ring."""


@pytest.mark.parametrize(("topology", "gap"), [("ring", PATH), ("regular:degree=6", pytest.approx(0.35, abs=0.1))])
def test_a_large_graph_takes_no_dense_matrix_and_no_pass_per_attacker(topology, gap, monkeypatch):
    passes, whole_pass = [], nx.articulation_points
    monkeypatch.setattr(nx, "articulation_points", lambda graph: passes.append(1) or whole_pass(graph))
    monkeypatch.delattr(Dense, "block")
    drawn = draw_graph(blobs(agents=1100, byz=50, topology=topology)).neighbourhoods
    assert len(passes) <= 1
    assert drawn.spectral_gap == gap


@pytest.mark.parametrize(
    ("graph", "mixing"),
    [
        (nx.star_graph(59), Mixing()),
        (nx.complete_graph(60), Mixing()),
        (nx.gnp_random_graph(60, 0.1, 0, directed=True), Mixing("uniform")),
        (nx.barabasi_albert_graph(60, 3, 0), Mixing("uniform", PeerSampling(60, peers=2))),
        (one_peer(60, None), Mixing("uniform", PeerSampling(60))),
    ],
)
def test_iteration_finds_the_same_lambda(graph, mixing, monkeypatch):
    weights, honest = mixing.weights(graph), range(55)
    exact = mixing.spectral_gap(weights, honest)
    monkeypatch.setattr("byzmesh.core.mixing.MOST_DENSE", 0)
    assert mixing.spectral_gap(weights, honest) == pytest.approx(exact, abs=1e-12)


def test_a_large_symmetric_matrix_gives_the_ends_of_its_spectrum():
    assert eigenvalues(metropolis(nx.cycle_graph(1002))) == pytest.approx([-1 / 3, 1], abs=1e-12)


def test_er_takes_one_number_for_each_entry_of_the_matrix():
    joined = np.argwhere(np.random.default_rng(3).random((30, 30)) < 0.2).tolist()
    assert list(er(30, np.random.default_rng(3), p=0.2).edges) == [(a, b) for a, b in joined if a < b]
    assert list(directed_er(30, np.random.default_rng(3), p=0.2).edges) == [(a, b) for a, b in joined if a != b]


DENSE = ["complete", "er", "directed-er", "dumbbell", "two-castle", "geometric:radius=2"]


@pytest.mark.parametrize("topology", [*DENSE, "regular:degree=900", "small-world:degree=900", "scale-free:links=900"])
def test_too_many_edges_are_refused_before_any_is_made(topology, monkeypatch):
    monkeypatch.setattr(nx.Graph, "add_edges_from", None)
    monkeypatch.setattr(nx.DiGraph, "add_edges_from", None)
    with pytest.raises(BadInput, match="edges, and the limit is 1,000,000"):
        draw_graph(blobs(agents=10_000, topology=topology))


def test_the_limit_holds_for_a_file_too(monkeypatch, tmp_path):
    monkeypatch.setattr("topologies.limits.MOST_EDGES", 2)
    (tmp_path / "triangle.edges").write_text("0 1\n1 2\n2 0\n")
    with pytest.raises(BadInput, match="about 3 edges, and the limit is 2"):
        draw_graph(blobs(topology="triangle.edges"))
