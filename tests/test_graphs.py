import networkx as nx
import numpy as np
import pytest
from harness import blobs

from launcher import BadInput
from launcher.planning import draw_plan
from topologies import GraphError
from topologies.families.er import er
from topologies.files import read_graph
from topologies.weights import metropolis, spectral_gap


def plan(**settings):
    return draw_plan(blobs(**settings), None).plan


def test_metropolis_weights():
    assert metropolis(nx.Graph([(0, 1), (1, 2), (1, 3), (2, 3)]))[2] == {1: 1 / 4, 3: 1 / 3}


def test_lambda_of_known_graphs():
    assert plan(topology="complete").spectral_gap == pytest.approx(1)
    assert plan(topology="ring", agents=6).spectral_gap == pytest.approx(1 - (2 / 3) ** 2)


def test_lambda_moves_byzantine_weight_to_the_diagonal():
    # What is left of the triangle is [[2/3, 1/3], [1/3, 2/3]].
    assert spectral_gap(metropolis(nx.complete_graph(3)), [0, 1]) == pytest.approx(1 - 1 / 9)


def test_er_has_the_asked_density():
    assert nx.density(er(200, np.random.default_rng(0), p=0.3)) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("settings", [{"topology": "ring", "agents": 60, "byz": 7}, {"p": 0.25, "byz": 4}])
@pytest.mark.parametrize("seed", range(4))
def test_the_honest_agents_stay_connected(settings, seed):
    drawn = plan(seed=seed, **settings)
    assert len(drawn.byzantine) == settings["byz"]
    assert nx.is_connected(nx.Graph(drawn.edges).subgraph(drawn.honest))


def test_one_seed_keeps_its_graph_and_adds_attackers():
    one, three = plan(byz=1), plan(byz=3)
    assert one.edges == three.edges != plan(seed=1).edges
    assert set(one.byzantine) < set(three.byzantine)


def test_tolerances_and_taps(tmp_path):
    (tmp_path / "g.txt").write_text("0 1\n1 2\n2 3\n0 4\n0 5\n3 5\n")
    common = {"topology": "g.txt", "byz_ids": [4, 5]}
    assert [seat.tolerance for seat in plan(**common).seats[:4]] == [2, 2, 2, 2]
    assert [seat.tolerance for seat in plan(tolerance="exact", **common).seats[:4]] == [2, 0, 0, 1]
    assert [seat.tapped for seat in plan(**common).seats[4:]] == [[1], [1, 2]]
    assert [seat.tapped for seat in plan(attack="duplicate:target=3", **common).seats[4:]] == [[3], []]
    assert [seat.tapped for seat in plan(attack="gaussian", **common).seats[4:]] == [[], []]
    warnings = " ".join(plan(tolerance=1, **common).warnings)
    assert "neighbourhood is Byzantine for agent 0." in warnings
    assert "exceed the tolerance b for agent 0." in warnings
    assert "at most 2b for agents 1, 2, 3:" in warnings


def test_a_ring_that_named_attackers_cut_in_two_is_refused():
    with pytest.raises(BadInput, match=r"honest agents are not connected.*--byz-ids"):
        plan(topology="ring", byz_ids=[0, 5])


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n",
        "\ufeffsource,target\r\n0,1\r\n\r\n1,2",
        "# a path\n1\t2 # first\n3;2\n2 1",
        '"0","1"\n1 2 {}\n',
        "target source\n0.0 1.0\n1.000e+00 2.000e+00\n",
    ],
)
def test_edge_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "g").write_bytes(text.encode())
    assert sorted(read_graph(tmp_path / "g").edges) == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no edges"),
        ("0 1\n1 two\n", "line 2"),
        ("0 l\n1 2\n", "line 1"),
        ("0 1 2\n1 2 0\n", "line 1"),
        ("0 1\n1 2.5\n", "line 2"),
        ("0,1\n#N/A,2\n", "line 2"),
        ("0 1\n1 1\n", "line 2: agent 1 is joined to itself"),
        ("0 1\n1 3\n", "agent 2 is on no edge"),
    ],
)
def test_bad_edge_lists_name_the_line(tmp_path, text, message):
    (tmp_path / "g").write_text(text)
    with pytest.raises(GraphError, match=message):
        read_graph(tmp_path / "g")
