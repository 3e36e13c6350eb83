"""Graphs that libraries write or hold: Matrix Market, GML with parallel links, and self-loops in every form."""

import json

import networkx as nx
import numpy as np
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

from byzmesh import Experiment, topology
from launcher.planning.graph import draw_graph
from topologies import GraphError
from topologies.files import read_graph

KITE = [(0, 1), (0, 2), (1, 2), (2, 3)]
MATRIX = nx.to_numpy_array(nx.Graph(KITE))
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def read(tmp_path, text):
    (tmp_path / "g").write_text(text)
    return read_graph(tmp_path / "g")


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize(
    ("layout", "field"),
    [(coo_array, "pattern"), (coo_array, "integer"), (coo_array, "real"), (np.array, "integer"), (np.array, "real")],
)
def test_matrix_market_as_scipy_writes_it(tmp_path, layout, field, symmetry):
    matrix = layout(MATRIX.astype(int if field == "integer" else float))
    mmwrite(tmp_path / "g.mtx", matrix, comment="a kite", field=field, symmetry=symmetry)
    graph = read_graph(tmp_path / "g.mtx")
    assert (sorted(graph.edges), graph.graph["notes"]) == (KITE, [])


@pytest.mark.parametrize(
    "text",
    [
        "%MatrixMarket Matrix Coordinate Pattern Symmetric \r\n\r\n4  4 4\r\n2\t1\r\n% c\r\n3 1\r\n3 2\r\n4 3 ",
        BANNER + "4 4 5\n1 2 .5\n1 3 +2\n2 3 1e-3\n3 4 1\n1 4 0.0\n",
        "%%MatrixMarket matrix coordinate pattern symmetric\n2 1\n3 1\n3 2\n4 3\n",
    ],
)
def test_matrix_market_as_people_edit_it(tmp_path, text):
    assert sorted(read(tmp_path, text).edges) == KITE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "2 2 1\n1 2 0,5\n", "line 3"),
        (BANNER + "2 2 1\n1 2 -1\n", "line 3"),
        (BANNER + "2 2 1\n0 1 1\n", "line 3.*from 1 to 2"),
        (BANNER + "2 3 1\n1 2 1\n", "line 2.*square"),
        (BANNER + "2 2 99999999999\n1 2 1\n", "line 2.*but 1 follow"),
        (BANNER + "10001 10001 0\n", "line 2.*10,000"),
        (BANNER + "3 3 2\n1 2 1\n3 2 1\n", "row 1 leads to column 2, but not back"),
        (BANNER.replace("real", "complex") + "2 2 1\n1 2 1 1\n", "line 1.*complex"),
        (BANNER.replace("coordinate", "array") + "9999 9999\n1\n", "line 2.*but 1 follow"),
        (BANNER, "ends before"),
    ],
)
def test_bad_matrix_market(tmp_path, text, message):
    with pytest.raises(GraphError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("start", ["graph [", "graph [ multigraph 0", 'Creator "a graph [" graph\n['])
@pytest.mark.parametrize(
    ("labels", "names"), [("abcd", list("abcd")), (["x", "None", "None", "a"], []), (["x", "Oslo", "oslo ", "a"], [])]
)
def test_gml_with_parallel_links_and_repeated_labels(tmp_path, start, labels, names):
    nodes = [f'node [ id {n} label "{label}" ]' for n, label in enumerate(labels)]
    edges = [f'edge [ source {a} target {b} id "e" ]' for a, b in [*KITE, (0, 1), (3, 2)]]
    graph = read(tmp_path, "\n".join([start, *nodes, *edges, "]"]))
    assert (sorted(graph.edges), graph.graph["names"]) == (KITE, names)


@pytest.mark.parametrize(
    "write",
    [
        nx.write_graphml,
        nx.write_gml,
        nx.write_edgelist,
        lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="links"))),
        lambda graph, path: np.savetxt(path, nx.to_numpy_array(graph)),
        lambda graph, path: mmwrite(path, nx.to_scipy_sparse_array(graph)),
    ],
)
def test_self_loops_in_a_file_are_dropped_with_a_warning(tmp_path, write):
    write(nx.Graph([*KITE, (1, 1), (3, 3)]), tmp_path / "g.mtx")
    drawn = draw_graph(Experiment(topology=str(tmp_path / "g.mtx")))
    assert sorted(map(tuple, drawn.neighbourhoods.edges)) == KITE
    assert drawn.warnings == ["The graph: It joins its agent 1 to itself, and 1 more likewise. Self-loops are dropped."]


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiGraph, nx.DiGraph])
def test_self_loops_in_an_object_are_dropped_with_a_warning(capsys, kind):
    graph = kind(nx.Graph([*KITE, (2, 2)]))
    facts = topology(Experiment(topology=graph, dry_run=True))
    assert sorted(map(tuple, facts["edges"])) == KITE
    assert "agent 2 to itself" in capsys.readouterr().err
    assert graph.has_edge(2, 2)


def test_a_self_loop_in_a_later_graph_is_told_too(tmp_path):
    (tmp_path / "family.py").write_text(
        "import networkx as nx\n"
        "drawn = []\n"
        "def later(agents, rng):\n"
        "    drawn.append(agents)\n"
        "    return nx.path_graph(3) if len(drawn) == 1 else nx.Graph([(0, 1), (0, 2), (2, 2)])\n"
    )
    drawn = draw_graph(Experiment(topology=f"{tmp_path}/family.py:later", agents=3, rewire=1, rounds=3))
    assert drawn.warnings == ["A later graph: It joins its agent 2 to itself. Self-loops are dropped."]
