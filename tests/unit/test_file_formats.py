"""The same rows give the same data in every format, and a file of no known format is called that."""

import bz2
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import ROOT
from reading import load, load_as_given, write

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice
from byzmesh.data.parsers.files import EXTRAS
from byzmesh.data.parsers.formats import requirements_of

X = np.random.default_rng(0).normal(size=(30, 3)).round(6).astype(np.float32).astype(float)
Y, SITES = np.arange(30) % 2, np.repeat([1, 2], 15)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=Y, site=SITES)
TINY = "".join(f"+1 1:0.{n} 3:1\n-1 2:0.{n}\n" for n in range(1, 7))


def leaf(name, users, **changes):
    data = {user: {"x": x, "y": y} for user, (x, y) in users.items()}
    counts = [len(y) for _, y in users.values()]
    return write(name, json.dumps({"users": list(users), "num_samples": counts, "user_data": data, **changes}))


@pytest.mark.parametrize("options", ["", "normalize=true", "normalize=false"])
def test_the_same_rows_in_every_format(options):
    np.savez("d.npz", x=X.astype(np.float32), y=Y, site=SITES)
    FRAME.to_csv("d.csv.bz2")
    FRAME.set_axis(np.arange(30)[::-1] ** 2).to_parquet("d.parquet")
    FRAME.to_excel("d.xlsx", startrow=2, startcol=1)
    write("d.svm", "".join(f"{y} qid:{s} 1:{a} 2:{b} 3:{c}\n" for (a, b, c), y, s in zip(X, Y, SITES, strict=True)))
    leaf("d.json", {str(site): (X[site == SITES].tolist(), Y[site == SITES].tolist()) for site in (1, 2)})
    choices = ["d.csv.bz2:site=site,", "d.parquet:site=site,", "d.xlsx:site=site,", "d.svm:site=qid,", "d.json:"]
    found = {load(choice + options).fingerprint() for choice in choices + ["d.npz:"] * bool(options)}
    assert len(found) == 1


def test_text_truths_and_gaps_in_every_kind_of_table():
    frame = FRAME.assign(city=["Oslo", "Rome", None] * 10, ok=Y > 0, a=np.where(SITES > 1, X[:, 0], np.nan))
    frame.to_csv("d.csv", index=False)
    frame.astype({"city": "category", "site": "Int64"}).to_parquet("d.parquet")
    frame.to_excel("d.xlsx", index=False)
    found = [load(f"d.{suffix}:missing=mean,categories=site,test=d.csv") for suffix in ("csv", "parquet", "xlsx")]
    assert len({data.fingerprint() for data in found}) == 1
    assert found[0].encoding.feature_names == [*"abc", "site=1", "site=2", "city=Oslo", "city=Rome", "ok"]
    for name, place in (("d.parquet", "row 1"), ("d.xlsx", "row 2")):
        with pytest.raises(BadInput, match=f"{place}, column a: the value is missing"):
            load(name)


def test_sheets():
    with pd.ExcelWriter("d.xlsx") as book:
        pd.DataFrame(["Measured in May"]).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="May", index=False)
    assert "the sheet 'May' is read" in load("d.xlsx").notes[0]
    with pd.ExcelWriter("d.xlsx", mode="a") as book:
        FRAME[:20].to_excel(book, sheet_name="June", index=False)
    assert [len(load(f"d.xlsx:sheet={sheet}").train) for sheet in ("june", 2)] == [16, 24]
    with pytest.raises(BadInput, match=r"Notes, May, June.*d\.xlsx:sheet=May"):
        load("d.xlsx")


def test_lists_in_parquet_are_named():
    FRAME.assign(vector=X.tolist()).to_parquet("d.parquet")
    with pytest.raises(BadInput, match="ignore=vector"):
        load("d.parquet")
    assert load("d.parquet:ignore=vector").train.x.shape == (24, 4)


@pytest.mark.parametrize("name", ["tiny.libsvm", "tiny.txt", "./a1a", "tiny.bz2"])
def test_libsvm(name):
    Path(name).write_bytes(bz2.compress(TINY.encode()) if name.endswith("bz2") else TINY.encode())
    data = load_as_given(name)
    assert (len(data.train), len(data.test), data.class_names) == (10, 2, ["-1", "1"])
    assert data.train.x[:2].tolist() == np.array([[0.1, 0, 1], [0, 0.1, 0]], np.float32).tolist()


def test_libsvm_files_share_their_indices_and_labels():
    write("t.svm", "# two rows\n2 0:5\n 4:7\n")
    data = load_as_given(write("d.svm", "1,3 1:1\n2 2:1\n") + ":test=t.svm")
    assert (data.task_name, data.class_names) == ("multilabel", ["1", "2", "3"])
    assert (data.train.x.tolist(), data.train.y.tolist()) == (
        [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0]],
        [[1, 0, 1], [0, 1, 0]],
    )
    assert (data.test.x.tolist(), data.test.y.tolist()) == ([[5, 0, 0, 0, 0], [0, 0, 0, 0, 7]], [[0, 1, 0], [0, 0, 0]])


def test_the_folder_of_leaf():
    leaf("femnist/train/a.json", {"f1": ([[0.5, 1]], [3])})
    leaf("femnist/train/b.json", {"f0": ([[1, 1], [0, 0]], [5, 3])})
    leaf("femnist/test/a.json", {"f1": ([[0, 1]], [5]), "f0": ([], [])})
    data = load_as_given("femnist/")
    assert (data.site_names, data.train.site.tolist(), data.test.site.tolist()) == (["f0", "f1"], [1, 0, 0], [1])
    assert (data.train.x.tolist(), data.train.y.tolist()) == ([[0.5, 1], [1, 1], [0, 0]], [0, 1, 0])


def test_the_strings_of_leaf_are_language():
    text = "to be or not"
    data = load(leaf("d.json", {"HAMLET": ([text[n : n + 4] for n in range(5)], list(text[4:9]))}))
    spelled = [
        "".join(data.class_names[token] for token in row) for row in (data.train.x[0], data.train.y[0], *data.test.x)
    ]
    assert (data.task_name, spelled) == ("language", ["to b", "o be", "e or"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.svm", TINY + "\n1 3:1 2:1\n", "line 14.*not a LIBSVM row"),
        ("d.svm", TINY + "1 1:x\n", "line 13.*not a LIBSVM row"),
        ("d.svm", TINY + "1 1:nan\n", "line 13: the value is missing"),
        ("d.svm", TINY + "1:1\n", "line 13: the label is missing"),
        ("d.svm", TINY + "1 2000000000:1\n", "13 rows of 2,000,000,000 features"),
        ("d.json", "[1, 2]", "not LEAF's"),
        ("d.json", '{"a": 1}\n{"a": 2}', "line 2.*JSON Lines"),
        ("d.json", '{"user_data": {"u": {"x": [[1], [1, 2]], "y": [0, 1]}}}', "user u: x has samples of different"),
        ("d.json", '{"user_data": {"u": {"x": [[1], ["n/a"]], "y": [0, 1]}}}', "the text 'n/a' in a row"),
        ("d.json", '{"user_data": {"u": {"x": [[1], [null]], "y": [0, 1]}}}', "user u, sample 2: the value is missing"),
        ("d.json", '{"user_data": {"u": {"x": [[1]], "y": [0, 1]}}}', "x has 1 samples and y 2"),
        ("d.json", '{"user_data": {"u": {"x": ["a.jpg"], "y": [0]}}}', "x holds text"),
        ("d.parquet", "a,b", "not a Parquet file"),
        ("d.xlsx", "a,b", "not an .xlsx workbook"),
        ("d.csv.gz", "a,b", "damaged"),
        ("d.h5", "a,b", "suffix .h5, which is not a known format"),
    ],
)
def test_a_bad_file_names_its_cause(name, text, message):
    with pytest.raises(BadInput, match=message):
        load(write(name, text))


def test_the_file_is_blamed_and_not_its_options():
    with pytest.raises(BadInput, match="No such file"):
        load("d.arff:label=y")
    with pytest.raises(BadInput, match="holds no CIFAR-10 batches, no LEAF files"):
        load("./:label=y")


def test_extras(monkeypatch):
    assert requirements_of(Choice("d.csv", {"test": "t.xlsx"})) == EXTRAS["excel"]
    assert (requirements_of(Choice("hf")), requirements_of(Choice("mnist"))) == (EXTRAS["huggingface"], [])
    project = (ROOT / "pyproject.toml").read_text()
    assert {name: json.loads(re.search(f"(?m)^{name} = (.*)", project)[1]) for name in EXTRAS} == EXTRAS
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(BadInput, match=r'needs pyarrow.*pip install "\.\[parquet\]"'):
        load("d.parquet")
