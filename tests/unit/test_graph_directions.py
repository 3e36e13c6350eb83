"""A directed graph keeps its directions, or is refused where a file does not tell them."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite

from topologies import GraphError
from topologies.files import read_graph
from topologies.numbering import numbered

ARCS = [(0, 1), (0, 2), (1, 2), (2, 1), (2, 3), (3, 0)]
RING = [(0, 1), (1, 2), (2, 0)]
TOWNS = ["Alta", "Bergen", "Oslo", "Voss"]
MARKET = "%%MatrixMarket matrix coordinate pattern "
WRITERS = [
    nx.write_graphml,
    nx.write_gml,
    lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="links"))),
]


@pytest.fixture
def read(tmp_path):
    def reading(text, directed=True):
        (tmp_path / "g").write_text(text, encoding="utf-8")
        return read_graph(tmp_path / "g", directed)

    return reading


def arcs(graph):
    assert type(graph) is nx.DiGraph
    return sorted(graph.edges)


def lines(form, names=range(4), edges=ARCS):
    return "".join(form.format(a=names[a], b=names[b], n=n) + "\n" for n, (a, b) in enumerate(edges))


@pytest.mark.parametrize("names", [range(4), range(1, 5), TOWNS])
@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("", "{a} {b}"),
        ("", "{a};{b};0.5"),
        ("", "{a} -> {b}"),
        ("", "{a}->{b};"),
        ("", '"{a}" → "{b}"  # a road'),
        ("Roads of the north\n\n", "{a}, {b}"),
        ("# FromNodeId\tToNodeId\n", "{a}\t{b}"),
        *(
            (f"{header}\n", "{a},{b}")
            for header in ("source,target", "u,v", "V1,V2", "city_a,city_b", "Sender,Receiver")
        ),
        *((f"{header}\n", "{b},{a}") for header in ("target,source", "to,from", "dst,src", "receiver,sender")),
        *((f"{header}\n", "{b},{a}") for header in ("to_city,from_city", "ToNodeId,FromNodeId")),
        ("node,target\n", "{a},{b}"),
        (",receiver,sender,weight\n", "{n},{b},{a},2"),
        ("Target,Source,Type\n", "{b},{a},Directed"),
    ],
)
def test_an_edge_leads_from_its_sender(read, header, form, names):
    assert arcs(read(header + lines(form, names))) == ARCS


def test_names_beside_an_arrow_may_have_spaces_and_hyphens(read):
    graph = read("Ann Lee -> Jean-Luc\nJean-Luc --> Lab 1\nLab 1->Ann Lee\n")
    assert (arcs(graph), graph.graph["names"]) == (RING, ["Ann Lee", "Jean-Luc", "Lab 1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((f"{header}\n" + lines("{a},{b}"), "line 1.*which end sends") for header in ("v,u", "head,tail", "til,fra")),
        ("agent,neighbour\n" + lines("{a},{b}", TOWNS), "line 1.*which end sends"),
        ("# a ring\n# target source\n" + lines("{b} {a}"), "line 2.*receiver first"),
        ("receiver sender\n" + lines("{b},{a}"), "line 1.*receiver first"),
        ("Source,Target,Type\n" + lines("{a},{b},Undirected"), "line 2.*Leave --directed out"),
        ("a -> b\nb <- c\n", "line 2.*`a -> b`"),
        ("a <-> b\nb <-> c\n", "line 1.*`a -> b`"),
        ("0 -> 1 -> 2\n2 -> 0\n", "line 1"),
        ("to\\from,a,b,c\na,0,0,1\nb,1,0,0\nc,0,1,0\n", "line 1.*Transpose"),
        ("fra,til\n" + lines("{a},{b}", TOWNS), "line 1.*header or a title"),
        ("4 6\n" + lines("{a} {b}"), "line 1.*counts"),
    ],
)
def test_what_does_not_tell_its_direction_is_refused(read, text, message):
    with pytest.raises(GraphError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        lines("{a} -> {b}"),
        lines("{a}→{b}", TOWNS),
        "0 1 0\n0 0 1\n1 0 0\n",
        MARKET + "general\n3 3 3\n1 2\n2 3\n3 1\n",
    ],
)
def test_one_way_edges_without_the_flag_offer_it(read, text):
    with pytest.raises(GraphError, match="dd --directed"):
        read(text, directed=False)


def test_an_arrow_that_passes_for_part_of_a_name_is_refused(read):
    with pytest.raises(GraphError, match="Add --directed"):
        read("a ->b\nb ->b\n", directed=False)


@pytest.mark.parametrize("edges", [ARCS, RING, [*RING, (0, 2)], [*RING, (0, 2), (2, 1)]])
@pytest.mark.parametrize("diagonal", [0, 1])
@pytest.mark.parametrize("zero", ["0", ""])
@pytest.mark.parametrize("sep", [",", "\t"])
@pytest.mark.parametrize("sides", ["none", "ids", "names"])
def test_a_row_sends_to_its_columns(read, edges, diagonal, zero, sep, sides):
    matrix = nx.to_numpy_array(nx.DiGraph(edges), dtype=int)
    np.fill_diagonal(matrix, diagonal)
    names = TOWNS[: len(matrix)] if sides == "names" else None
    frame = pd.DataFrame(np.where(matrix, "1", zero), names, names)
    assert arcs(read(frame.to_csv(sep=sep, header=sides != "none", index=sides != "none"))) == sorted(edges)


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("0 1 1\n0 0 1\n0 0 0\n", [(0, 1), (0, 2), (1, 2)]),
        ("0 1\n1 0\n", [(0, 1), (1, 0)]),
        ("0 1 0\n1 0 1\n0 1 0\n", [(0, 1), (1, 0), (1, 2), (2, 1)]),
        ("0.2 0.3 0.5\n0 0.6 0.4\n0.3 0 0.7\n", [(0, 1), (0, 2), (1, 2), (2, 0)]),
        ("0.5\t0.4\t\n\t0.7\t0.3\n0.2\t\t0.8\n", RING),
        ("from\\to,a,b,c\na,0,1,0\nb,0,0,1\nc,1,0,0\n", RING),
        ("West End,Alta\nAlta,Oslo\nOslo,West End\n", RING),
        ("0 1 1\n1 2 1\n2 0 1\n", RING),
        ("3\n1 2\n2 0\n0 1\n", RING),
        (",to_x,from_x,weight\n" + lines("{n},{b},{a},1", edges=RING), RING),
        ("4 3\n3 2\n2 1\n1 4\n", [(0, 3), (1, 0), (2, 1), (3, 2)]),
        (MARKET + "general\n3 3 2\n1 2\n1 3\n", [(0, 1), (0, 2)]),
        (MARKET + "symmetric\n3 3 2\n2 1\n3 1\n", [(0, 1), (0, 2), (1, 0), (2, 0)]),
        (MARKET + "symmetric\n2 1\n3 1\n", [(0, 1), (0, 2), (1, 0), (2, 0)]),
        (json.dumps({"nodes": [0, 1, 2], "links": [{"source": a, "target": b} for a, b in RING]}), RING),
    ],
)
def test_small_files_that_look_like_something_else(read, text, edges):
    assert arcs(read(text)) == edges


def test_a_ring_raises_no_doubts(read):
    for names in (range(3), TOWNS):
        assert read(lines("{a},{b}", names, RING)).graph["notes"] == []


@pytest.mark.parametrize("layout", [nx.to_numpy_array, nx.to_scipy_sparse_array])
def test_matrix_market_as_scipy_writes_it(tmp_path, layout):
    mmwrite(tmp_path / "g.mtx", 2 * layout(nx.DiGraph(ARCS)))
    graph = read_graph(tmp_path / "g.mtx", directed=True)
    assert arcs(graph) == ARCS
    assert "--weights sets the mixing weights" in graph.graph["notes"][0]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("directed", [False, True])
def test_a_file_that_says_it_is_directed_needs_no_flag(tmp_path, write, directed):
    write(nx.DiGraph(ARCS), tmp_path / "g")
    assert arcs(read_graph(tmp_path / "g", directed)) == ARCS


@pytest.mark.parametrize("write", WRITERS)
def test_edges_both_ways_are_directed_only_with_the_flag(tmp_path, write):
    write(nx.path_graph(3).to_directed(), tmp_path / "g")
    assert type(read_graph(tmp_path / "g")) is nx.Graph
    assert arcs(read_graph(tmp_path / "g", directed=True)) == [(0, 1), (1, 0), (1, 2), (2, 1)]


@pytest.mark.parametrize("write", WRITERS)
def test_an_undirected_file_contradicts_the_flag(tmp_path, write):
    write(nx.path_graph(3), tmp_path / "g")
    with pytest.raises(GraphError, match=r"undirected graph\. Leave --directed out"):
        read_graph(tmp_path / "g", directed=True)


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiDiGraph])
def test_a_directed_object_becomes_simple(kind):
    assert arcs(numbered(kind([*ARCS, (0, 1), (2, 2)]), "The graph")) == ARCS
