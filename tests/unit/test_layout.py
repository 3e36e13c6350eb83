"""Tables of samples and graph files are decoded, split and freed of their titles by the same code."""

import csv
import gzip
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import load, write

from byzmesh import Experiment
from byzmesh.core import BadInput
from byzmesh.data.layout.rows import Record, rows_of, width_of
from topologies.files import read_graph

SAMPLES = "size,depth,label\n" + "".join(f"{n}.5,{n % 3},{'café' if n % 2 else 'dog'}\n" for n in range(10))
EDGES = "source,target\nAlta,Bodø\nBodø,Oslo\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_kind_of_file_may_be_in_any_form_of_unicode(encoding):
    Path("d.csv.gz").write_bytes(gzip.compress(SAMPLES.encode(encoding)))
    Path("g.csv").write_text(EDGES, encoding)
    Path("e.yaml").write_text("rounds: 7\nout: café\n", encoding)
    assert load("d.csv.gz").class_names == ["café", "dog"]
    assert read_graph(Path("g.csv")).graph["names"] == ["Alta", "Bodø", "Oslo"]
    assert Experiment.from_file("e.yaml").out.name == "café"


def test_the_line_of_a_bad_byte_is_counted_across_blocks():
    Path("d.csv").write_bytes(b"a,label\n" + b"1.5,0\n" * 300_000 + b"2,caf\xe9\n")
    with pytest.raises(BadInput, match="line 300002: this is not UTF-8"):
        load("d.csv")


def test_utf_16_that_is_cut_off_is_refused():
    Path("g.csv").write_bytes(EDGES.encode("utf-16")[:-1])
    with pytest.raises(BadInput, match="damaged"):
        read_graph(Path("g.csv"))


@pytest.mark.parametrize("separator", ",;\t| ")
@given(st.lists(st.text('a1",;\t| ', min_size=1, max_size=12), min_size=1, max_size=5))
def test_rows_are_split_as_the_csv_module_splits_them(separator, lines):
    records = []
    wanted = []
    for number, line in enumerate(lines):
        text = line.strip(" ") if separator == " " else line
        rows = list(csv.reader(io.StringIO(f"{text}\nend\n"), delimiter=separator, skipinitialspace=True))
        width = width_of(text, separator)
        assert (width is None) == (len(rows) == 1)  # an open quote swallows the next line
        if width:
            records.append(Record(number, text, width))
            wanted.append(rows[0])
    assert [row.entries for row in rows_of(records, separator)] == wanted


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize(
    "title", ["Survey\n", "Our survey of 2024\n\n", "Survey,,\n,,\n", "Report,Q3\nRows,12\n", "Made,in,May,by us\n\n"]
)
def test_both_kinds_of_table_lose_the_same_titles(title, separator):
    data = load(write("d.csv", (title + SAMPLES).replace(",", separator)))
    assert (data.encoding.names, len(data.train) + len(data.test)) == (["size", "depth"], 10)
    assert "title" in data.notes[0]
    graph = read_graph(Path(write("g.csv", (title + EDGES).replace(",", separator))))
    assert sorted(graph.edges) == [(0, 1), (1, 2)]
    assert "title" in graph.graph["notes"][0]


def test_a_title_may_stand_above_a_graph_that_starts_in_the_second_column():
    assert sorted(read_graph(Path(write("g.csv", ",Roads\n,0,1\n,0,3\n,1,2\n"))).edges) == [(0, 1), (0, 3), (1, 2)]


def test_a_short_first_sample_is_not_taken_for_a_title():
    with pytest.raises(BadInput, match="line 2: this row has 3 fields"):
        load(write("d.csv", "dog\n" + SAMPLES.partition("\n")[2]) + ":label=-1")


def test_empty_entries_may_end_some_rows():
    text = SAMPLES + SAMPLES.partition("\n")[2] * 30
    assert len(load(write("d.csv", text + '1.5,2,dog,"", \n')).train) == len(
        load(write("e.csv", text + "1.5,2,dog\n")).train
    )
    with pytest.raises(BadInput, match="line 312: this row has 5 fields"):
        load(write("d.csv", text + "1.5,2,dog,,x\n"))


def test_a_graph_on_one_long_line_is_refused():
    with pytest.raises(BadInput, match="line 1: this has 60,000 entries"):
        read_graph(Path(write("g.txt", "0 1 " * 30_000)))
