"""Edge lists and matrices as people save them: names with #, headers, titles, counts, blanks and triangles."""

import networkx as nx
import pytest

from topologies import GraphError
from topologies.files import read_graph

KITE = [(0, 1), (0, 2), (1, 2), (2, 3)]
IDS = "0,2\n0,1\n1,2\n2,3\n"
TOWNS = ["Alta", "Bergen", "Oslo", "Voss"]
ROADS = "Alta,Bergen\nAlta,Oslo\nBergen,Oslo\nOslo,Voss\n"
MATRIX = "0,1,1,0\n1,0,1,0\n1,1,0,1\n0,0,1,0\n"
SHAPES = {
    "whole": MATRIX,
    "blanks": MATRIX.replace("0", ""),
    "dashes": "-,1,1,0\n1,-,1,0\n1,1,-,1\n0,0,1,-\n",
    "upper": "0,1,1,0\n,0,1,0\n,,0,1\n,,,0\n",
    "upper without diagonal": ",1,1,0\n,,1,0\n,,,1\n,,,\n",
    "upper with blanks": ",1,1,\n,,1,\n,,,1\n,,,\n",
    "short upper": "0,1,1,0\n0,1,0\n0,1\n0\n",
    "lower": "0,,,\n1,0,,\n1,1,0,\n0,0,1,0\n",
    "lower without diagonal": ",,,\n1,,,\n1,1,,\n0,0,1,\n",
    "lower with blanks": ",,,\n1,,,\n1,1,,\n,,1,\n",
    "short lower": "0\n1,0\n1,1,0\n0,0,1,0\n",
}


@pytest.fixture
def read(tmp_path):
    def reading(text):
        (tmp_path / "g").write_text(text, encoding="utf-8")
        return read_graph(tmp_path / "g")

    return reading


def before(starts, text):
    return "".join(f"{start}{line}\n" for start, line in zip(starts, text.splitlines(), strict=True))


def with_sides(top, side, matrix=MATRIX):
    return f"{top}\n" + before([f"{name}," for name in side], matrix)


@pytest.mark.parametrize("name", ["Lab #{}", "Lab # {}", "Big Lab #{} East", "Lab #B{}", '"Lab #{}"', '"#{}"'])
@pytest.mark.parametrize("line", ["hub,{}", "{},hub", "hub;{};0.5", "hub\t{}", "hub,{} # a remark, with a comma"])
def test_a_hash_in_a_name_is_part_of_it(read, name, line):
    graph = read("".join(line.format(name.format(n)) + "\n" for n in (1, 2, 3)))
    assert set(graph.graph["names"]) == {"hub", *(name.format(n).strip('"') for n in (1, 2, 3))}
    assert graph.number_of_edges() == 3


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("comment", [" # a road", " #road", " # one, two; three", '\t# 5" wide'])
def test_a_comment_after_an_edge_is_cut(read, separator, comment):
    lines = ROADS.replace(",", separator).splitlines()
    for text in ("\n".join(line + comment for line in lines), "\n".join([lines[0] + comment, *lines[1:]])):
        graph = read(text)
        assert (sorted(graph.edges), graph.graph["names"], graph.graph["notes"]) == (KITE, TOWNS, [])


@pytest.mark.parametrize(
    "header", ["origin,destination", "V1,V2", '"V1","V2"', "0,1", "city_a,city_b", "Sender,Receiver", "x1,x2"]
)
@pytest.mark.parametrize("index", [None, range(4), [f'"{n}"' for n in (1, 2, 4, 7)]])
@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(("edges", "names"), [(ROADS, TOWNS), (IDS, [])])
def test_other_headers(read, header, index, separator, edges, names):
    text = with_sides(f",{header}", index, edges) if index else f"{header}\n{edges}"
    graph = read(text.replace(",", separator))
    assert (sorted(graph.edges), graph.graph["names"]) == (KITE, names)


@pytest.mark.parametrize("header", ['"V1" "V2"', '"from" "to"'])
@pytest.mark.parametrize("edges", [ROADS, IDS])
def test_the_row_names_of_r_have_no_header(read, header, edges):
    assert sorted(read(with_sides(header, ['"1"', '"2"', '"3"', '"4"'], edges).replace(",", " ")).edges) == KITE


@pytest.mark.parametrize("edges", [[(0, 1), (1, 2)], [(0, 1), (0, 2)], [(0, 1), (0, 2), (1, 2)]])
def test_few_rows_from_pandas_are_no_matrix(read, edges):
    assert sorted(read(",0,1\n" + "".join(f"{n},{a},{b}\n" for n, (a, b) in enumerate(edges))).edges) == edges


@pytest.mark.parametrize("title", ["Roads of Norway\n", "Road map\n\n", "Roads\n\n", "Roads\nMade on 3 May\n\n"])
@pytest.mark.parametrize(
    "table",
    [
        IDS,
        ROADS,
        "4\n" + IDS,
        "from,to\n" + ROADS,
        "origin,destination\n" + ROADS,
        MATRIX,
        with_sides("," + ",".join(TOWNS), TOWNS),
    ],
)
def test_a_title_is_skipped_with_a_note(read, title, table):
    graph = read(title + table)
    assert sorted(graph.edges) == KITE
    assert "as a title" in graph.graph["notes"][0]


@pytest.mark.parametrize("table", [IDS, "1 2\n1 3\n2 3\n3 4\n", ROADS, "from,to\n" + IDS, MATRIX])
def test_a_first_line_may_count_the_agents(read, table):
    assert sorted(read("4\n" + table).edges) == KITE


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("sides", ["none", "top", "both", "ids"])
@pytest.mark.parametrize("shape", SHAPES)
def test_blanks_and_triangles(read, shape, sides, separator):
    text = {
        "none": SHAPES[shape],
        "top": ",".join(TOWNS) + "\n" + SHAPES[shape],
        "both": with_sides("," + ",".join(TOWNS), TOWNS, SHAPES[shape]),
        "ids": with_sides(",0,1,2,3", range(4), SHAPES[shape]),
    }[sides]
    graph = read(text.replace(",", separator))
    assert (sorted(graph.edges), graph.graph["notes"]) == (KITE, [])
    assert graph.graph["names"] == (TOWNS if sides in ("top", "both") else [])


@pytest.mark.parametrize("text", ["0 1 1\n0 0 1\n0 0 0\n", "0\n1 0\n1 1 0\n", ",1,1\n,,1\n", "a b c\n1 1\n1\n"])
def test_the_triangle_of_three_agents(read, text):
    assert sorted(read(text).edges) == KITE[:3]


@pytest.mark.parametrize(
    "text",
    [
        with_sides(",Voss,Oslo,Bergen,Alta", TOWNS, "\n".join(line[::-1] for line in MATRIX.splitlines())),
        with_sides("," + ",".join(TOWNS), range(4)),
        with_sides(",V1,V2,V3,V4", TOWNS),
        with_sides("," + ",".join(TOWNS).upper(), TOWNS),
        with_sides("," + ",".join(TOWNS) + ",remark", TOWNS, MATRIX.replace("\n", ",checked\n")),
        ",".join(TOWNS) + ",\n" + before([f"{row}," for row in MATRIX.split()], "\n".join(TOWNS)),
        before([f"{name}," for name in TOWNS], MATRIX),
    ],
)
def test_sides_that_differ_but_agree(read, text):
    graph = read(text)
    assert (sorted(graph.edges), graph.graph["names"]) == (KITE, TOWNS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n1,2\n2,3\n", "line 1: '0,1' may be an edge.*header=true"),
        ("Oslo roads\n\n" + ROADS.replace(",", " "), "line 1: 'Oslo roads' may be an edge.*header=true"),
        ("Roads of the north\n" + MATRIX, "line 1: these may be the agents' names.*put a #"),
        ("Made on 3 May\n\n" + MATRIX.replace(",", " "), "line 1: these may be the agents' names.*blank line"),
        (ROADS + "#1,Oslo\n", "line 5: '#1' may start a comment.*quotes"),
    ],
)
def test_a_doubtful_line_is_refused(read, text, message):
    with pytest.raises(GraphError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hub,Lab\nhub,Lab #2\n", "line 2: '#2' may be a comment.*quotes"),
        ("hub,Lab #north\nhub,Lab #south\n", "line 1: '#north' may be a comment"),
        ("hub,Lab # A\nhub,Lab # B\n", "line 1: '# A' may be a comment"),
        ("hub,Lab # north\nhub,Lab # south\n", "line 1: '# north' may be a comment"),
        ("hub Lab #1\nhub Lab #2\n", "line 1: '#1' may be a comment"),
        ("hub,#1\n#1,b\nhub,b\n", "line 2: '#1' starts a comment"),
        ("fra,til\n" + ROADS, "line 1.*header or a title"),
        ("n1,n2\nn3,n4\nn4,n5\n", "line 1.*not connected"),
        ("Oslo roads\n" + ROADS, "line 1.*header or a title"),
        (ROADS + "Source: ministry\n", "line 5.*title"),
        ("5\n" + IDS, "line 1: this gives 5 agents.*Agent 4 is on no edge"),
        ("3\n" + IDS, "line 1: this gives 3 agents, but the lines below have 4"),
        ("5\n1 4\n0 2\n1 3\n2 4\n0 3\n", "line 2.*each agent's neighbours"),
        ("1 1\n1 1\n", "no line joins two agents"),
        (with_sides(",Alta,Bergen,Olso,Voss", TOWNS), "line 4.*'Oslo' down its side, but 'Olso' along its top"),
        (with_sides(",a,b,c,d", "abcd") + "Total,2,2,3,1\n", "line 6.*'Total' down its side"),
        ('// a graph\n{"nodes": []}', "line 1.*JSON"),
        (with_sides(",a,b,c,d", "abbd"), "line 4.*'b' twice"),
        (with_sides("0,1,2,3,4", range(1, 5)), "line 1.*ids or entries"),
        ("1\n1 1\n0 0 1\n", "line 1.*diagonal"),
        ("1,,,\n1,1,,\n,,1,\n", "line 1.*diagonal"),
        ("0,1,,0\n,0,1,0\n,,0,1\n,,,0\n", "line 1.*blank"),
        (",1,1,\n1,,,\n1,1,,1\n,,1,\n", "line 3: 2 leads to 1, but not back"),
    ],
)
def test_what_has_two_readings_is_refused(read, text, message):
    with pytest.raises(GraphError, match=message):
        read(text)


@pytest.mark.parametrize("graph", [nx.star_graph(5), nx.path_graph(6), nx.complete_bipartite_graph(3, 3)])
@pytest.mark.parametrize("keeps", [int.__lt__, int.__gt__, int.__ne__])
def test_blanks_may_empty_whole_rows_and_columns(read, graph, keeps):
    lines = [",".join("1" if keeps(a, b) and graph.has_edge(a, b) else "" for b in graph) for a in graph]
    assert sorted(read("\n".join(lines)).edges) == sorted(graph.edges)


@pytest.mark.parametrize("text", [",,,\n2,,,\n3,0.5,,\n,,4,\n", ",1,2,\n,,3,\n,,,2\n,,,\n"])
def test_a_bare_triangle_of_weights(read, text):
    assert sorted(read(text).edges) == KITE


def test_names_that_include_a_number_are_kept(read):
    assert read("hub 0\nhub leaf\nleaf a\n").graph["names"] == ["0", "a", "hub", "leaf"]


def test_a_matrix_past_the_limit_is_refused_before_it_is_built(read):
    with pytest.raises(GraphError, match="20,001 agents"):
        read("," * 20_000 + "1\n")


def test_a_triangle_with_its_columns_in_another_order(read):
    text = with_sides(",D,C,B,A", "abcd", "\n".join(line[::-1] for line in SHAPES["upper"].splitlines()))
    assert sorted(read(text).edges) == KITE
