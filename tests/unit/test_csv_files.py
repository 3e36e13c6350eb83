"""A CSV file gives the clean data, or a message with the line and the cause."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from harness import run_blobs

from byzmesh.core.plugins.choosing import choose
from byzmesh.data.dataset import Source
from byzmesh.data.datasets.loading import load_dataset
from byzmesh.data.datasets.registry import DATASETS
from launcher import BadInput

X = np.array([[n + 0.5, -n / 4] for n in range(10)])
ROWS = [f"{a},{b},{'cat' if n % 2 else 'dog'}" for n, (a, b) in enumerate(X)]
CLEAN = "\n".join(["width,depth,kind", *ROWS]) + "\n"


def read(content, options="", name="d.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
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
        (CLEAN, "label=width,ignore=kind", "line 2.*not a class"),
        ("age,sex,outcome\n" + "30,f,1\n40,m,0\n" * 5, "", "label=outcome"),
        ("x,y,cluster\n" + "3,1,1\n4,2,0\n" * 5, "", "label=cluster"),
        (CLEAN.replace("-0.25,cat", '-0.25,"cat'), "", "line 3: a quote is opened"),
        ("400,410,tree\n" + "\n".join(ROWS), "", "line 1.*no other row has the label 'tree'"),
        (CLEAN, "label=knid", "Did you mean 'kind'"),
        (CLEAN, "lable=kind", "Did you mean 'label'"),
        (CLEAN.replace("depth", "width"), "", "two columns are called"),
        (CLEAN.replace("cat", "café").encode("latin-1"), "", "line 3.*UTF-8"),
        ("a,label\n1,0\n2,1\n", "", "five samples"),
    ],
)
def test_a_bad_file_names_the_line_and_the_cause(text, options, message):
    with pytest.raises(BadInput, match=message):
        read(text, options)


def test_a_file_past_the_limit_is_refused():
    Path("big.csv").touch()
    os.truncate("big.csv", 2**28 + 1)
    with pytest.raises(BadInput, match="more than 256 MB"):
        load_dataset(choose(DATASETS, "big.csv"), Source(), "official", 0)


def test_a_run_on_a_table_warns_of_large_features():
    Path("d.csv").write_text(CLEAN.replace(".5,", "000,"))
    summary = run_blobs(dataset="d.csv", agents=2, transport="inproc").summary
    guess, scale = summary["warnings"]
    assert (summary["dataset"], "'kind'" in guess, "normalize=true" in scale) == ("d.csv", True, True)


def test_the_header_that_numpy_writes_and_signs_as_labels():
    np.savetxt("n.csv", np.column_stack([np.arange(10) % 2, X]), delimiter=",", header="label,a,b")
    assert read(Path("n.csv").read_text()).train.x.tolist() == X[:8].tolist()
    assert read(CLEAN.replace("cat", "+").replace("dog", "-"), "label=kind").class_names == ["+", "-"]
