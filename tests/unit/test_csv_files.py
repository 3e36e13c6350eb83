"""A CSV file gives the clean data, or a message with the line and the cause."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from harness import run_blobs

from byzmesh import BadInput
from byzmesh.core.plugins.choosing import choose
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import load_dataset
from byzmesh.data.datasets.registry import DATASETS

X = np.array([[n + 0.5, -n / 4] for n in range(10)])
ROWS = [f"{a},{b},{'cat' if n % 2 else 'dog'}" for n, (a, b) in enumerate(X)]
CLEAN = "\n".join(["width,depth,kind", *ROWS]) + "\n"


def read(content, options="", name="d.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    options += ",normalize=false" * ("normalize" not in options)
    return load_dataset(choose(DATASETS, f"{name}:{options}"), Source(), "official", 0)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, ""),
        (CLEAN, "label=Kind"),
        ("\n".join(ROWS), ""),
        ("\n".join(ROWS), "label=-1"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace(",", "\t").encode("utf-16"), ""),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), ""),
        (CLEAN.replace(",", " , ").replace("\n", ",\n\n"), ""),
        (CLEAN.replace(",", "   "), ""),
        (CLEAN.replace(",", ",,").replace("-", "−"), ""),
        ("# exported\n" + CLEAN.replace("cat", '"cat"') + ",,\n", ""),
        ("\n".join([",width,depth,kind", *(f"{n},{row}" for n, row in enumerate(ROWS))]), ""),
        ("\n".join(["who,width,depth,kind", *(f'"a, b",{row}' for row in ROWS)]), "ignore=who,label=kind"),
        ("\n".join(["0,1,label", *ROWS]), ""),
        (CLEAN.replace(",", "|"), ""),
        ("\n".join('"' + row.replace(",", '"\t"') + '"' for row in CLEAN.split()), ""),
        (CLEAN + CLEAN.partition("\n")[0], ""),
        ("```csv\n" + CLEAN + "```\n", ""),
        ("# " + CLEAN, "label=kind"),
        (CLEAN.replace("2.5,", "# 7.5,1,cat\n2.5,"), ""),
        ("Pets of 2024\n\n" + CLEAN, ""),
        ("Pets of 2024,,\n,,\n" + CLEAN, ""),
        ("Pets, by size\nRows,10\n" + CLEAN, ""),
        ("Size,,\n" + CLEAN, ""),
        ("Some pets\n" + CLEAN.replace(",", " "), ""),
        ("|a title\n" + "\n".join(ROWS), ""),
        ("\n".join(["width,depth,kind,remark", *(f"{row},checked" for row in ROWS)]), "label=kind"),
        ("\n".join(["tags,width,depth,kind", *(f"a;b,{row}" for row in ROWS)]), "ignore=tags,label=kind"),
        ("\n".join(["note,width,depth,kind", *(f'"a\n# b",{row}' for row in ROWS)]), "features=2+3,label=4"),
    ],
)
def test_as_people_save_them(text, options):
    data = read(text, options)
    assert data.class_names == ["cat", "dog"]
    assert (data.train.x.tolist(), data.train.y.tolist()) == (X[:8].tolist(), [1, 0] * 4)
    assert (data.test.x.tolist(), data.test.y.tolist()) == (X[8:].tolist(), [1, 0])


def test_whole_labels_a_test_file_gzip_and_normalizing():
    Path("t.csv").write_text("Label,a\n10,5\n2.0,1\n")
    data = read(gzip.compress(b"label,a\n10,1\n2,3\n"), "test=t.csv,normalize=true", "d.csv.gz")
    assert (data.class_names, data.test.y.tolist(), data.test.x.tolist()) == (["2", "10"], [1, 0], [[3], [-1]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", "", "no samples"),
        (CLEAN.replace("2.5,", ","), "", "line 4, column width: the value is missing"),
        (CLEAN.replace("2.5,", "2.5 cm,"), "", "line 4, column width: '2.5 cm' is not a number"),
        (CLEAN.replace("2.5,", "inf,"), "", "line 4"),
        (CLEAN.replace("2.5,", "1e39,"), "", "line 4.*too large"),
        (CLEAN.replace("2.5,", "2,5,"), "", "line 4: this row has 4 fields"),
        (CLEAN.replace("2.5,", '"2,5",'), "", "line 4.*decimal mark"),
        ("a;label\n1.200;0\n3;1\n", "", "line 2.*thousands"),
        (CLEAN.replace("-0.25,cat", "-0.25,Cat"), "", "line 3.*elsewhere 'cat'"),
        (CLEAN.replace("-0.25,cat", "-0.25,ｃａｔ."), "", "line 3.*elsewhere 'cat'"),
        (CLEAN.replace("-0.25,cat", "-0.25,"), "", "line 3.*label is missing"),
        (CLEAN.replace("cat", "0").replace("dog", "1"), "", "label=kind"),
        ("age,sex,outcome\n" + "30,f,1\n40,m,0\n" * 5, "", "label=outcome"),
        ("x,y,cluster\n" + "3,1,1\n4,2,0\n" * 5, "", "label=cluster"),
        (CLEAN.replace("-0.25,cat", '-0.25,"cat'), "", "line 3: a quote is opened"),
        ("400,410,tree\n" + "\n".join(ROWS), "", "line 1.*no other row has the label 'tree'"),
        (CLEAN, "label=knid", "Did you mean 'kind'"),
        (CLEAN, "lable=kind", "Did you mean 'label'"),
        (CLEAN.replace("depth", "width"), "", "two columns are called"),
        (CLEAN.replace("cat", "café").encode("latin-1"), "", "line 3.*UTF-8"),
        ("a,label\n1,0\n2,1\n", "", "five samples"),
        ("400,410\n" + "1,0\n2,1\n" * 5, "label=-1", "line 1.*header=true"),
        ("a,label\n" + "".join(f"1,${n}.50\n" for n in range(30)) * 5, "", "line 2.*targets as plain numbers"),
        (CLEAN.replace("-0.5,dog", "-0.5"), "missing=drop", "line 4: this row has 2 fields"),
        (CLEAN.replace("kind\n", "kind\ncm,cm,\n"), "missing=drop", "line 2: 'cm cm' looks like units"),
        (CLEAN.replace("kind\n", "kind\n# a\n\n").replace("2.5,", "?,"), "", "line 6.*missing=drop.*missing=mean"),
        (CLEAN.replace("2.5,", "1_0,"), "", "line 4.*not a number"),
        ("a,label\n" + "1,0\n2,1\n" * 5 + "3,x\n", "", "line 12, column label: 'x' is not a number"),
        ('a,label\n1,"25,000"\n2,"30,000"\n', "", "line 2.*thousands"),
        ("a,b,label\n" + "1,,x\n2,,y\n" * 5, "missing=drop", "missing in every row.*ignore=b"),
    ],
)
def test_a_bad_file_names_the_line_and_the_cause(text, options, message):
    with pytest.raises(BadInput, match=message):
        read(text, options)


def test_a_file_past_the_limit_is_refused():
    Path("big.csv").touch()
    os.truncate("big.csv", 2**34 + 1)
    with pytest.raises(BadInput, match="more than 16 GB"):
        load_dataset(choose(DATASETS, "big.csv"), Source(), "official", 0)


def test_a_run_on_a_table_names_the_labels_that_it_found():
    Path("d.csv").write_text(CLEAN.replace(".5,", "000.5,"))
    summary = run_blobs(dataset="d.csv", agents=2, transport="inproc").summary
    assert (summary["dataset"], summary["warnings"]) == ("d.csv", ["The column 'kind' of d.csv holds the labels."])


def test_the_header_that_numpy_writes_and_signs_as_labels():
    np.savetxt("n.csv", np.column_stack([np.arange(10) % 2, X]), delimiter=",", header="label,a,b")
    assert read(Path("n.csv").read_text()).train.x.tolist() == X[:8].tolist()
    assert read(CLEAN.replace("cat", "+").replace("dog", "-"), "label=kind").class_names == ["+", "-"]


def numbered(name, delimiter=",", start=1):
    rows = [f"{name},width,depth,kind", *(f"{n},{row}" for n, row in enumerate(ROWS, start))]
    return "\n".join(rows).replace(",", delimiter)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("name", ["#", "# ", "sample_id", "PassengerId", "Unnamed: 0", "No.", "row", "...1", "ID"])
def test_row_numbers_are_left_out_with_a_note(name, delimiter):
    data = read(numbered(name, delimiter), "label=kind")
    assert data.train.x.tolist() == X[:8].tolist()
    assert ["row numbers, and left out" in note for note in data.notes] == [True]


@pytest.mark.parametrize("text", [numbered("#", " "), numbered("", " ").lstrip(), numbered("").lstrip(",")])
def test_a_hash_between_spaces_and_the_row_names_of_r(text):
    assert read(text, "label=kind").train.x.tolist() == X[:8].tolist()


@pytest.mark.parametrize("name", ["year", "x", "acid"])
def test_a_feature_that_counts_up_stays_if_it_is_named(name):
    data = read(numbered(name, start=2000), f"label=kind,numbers={name}")
    assert data.train.x[:, 0].tolist() == list(range(2000, 2008))
    assert data.notes == []


def test_features_can_keep_what_looks_like_row_numbers():
    data = read(numbered("no"), "label=kind,features=no+depth")
    assert (data.train.x[:2].tolist(), data.notes) == ([[1, 0], [2, -0.25]], [])


def test_a_hash_inside_a_cell_is_text():
    data = read("rank,a,label\n" + '"# 1",1,C#\n#2,2,F # x\nlast,3,C#\n' * 5)
    assert data.encoding.feature_names == ["rank=# 1", "rank=#2", "rank=last", "a"]
    assert (data.class_names, len(data.train) + len(data.test)) == (["C#", "F # x"], 15)


@pytest.mark.parametrize("width", [1, 2, 3, 37])
def test_numbers_and_their_statistics_are_exact_across_chunks(width, monkeypatch):
    monkeypatch.setattr("byzmesh.data.parsers.delimited.rows_at_once", lambda width: 97)
    cells = [[f"{value:.17g}" for value in row] for row in np.random.default_rng(0).lognormal(0, 3, (1000, width))]
    cells[5][0] = "-0"
    text = "\n".join(",".join([*row, "ab"[n // 5 % 2]]) for n, row in enumerate(cells))
    x = np.array([[float(cell) for cell in row] for row in cells])[np.arange(1000) % 5 < 4]
    assert read(text).train.x.tobytes() == x.astype(np.float32).tobytes()
    scaled = (x - x.mean(axis=0)) / x.std(axis=0)
    assert read(text, "normalize=true").train.x.tobytes() == scaled.astype(np.float32).tobytes()
