"""Categories, missing values, sites and targets; and a user's raw rows as a model's features."""

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from reading import load, load_as_given, write

from byzmesh.core import BadInput
from byzmesh.data.columns import Encoding

TRAIN = "size,colour,label\n1,red,a\n2,blue,b\n?,red,a\n9,,b\n2,red,a\n"
TEST = "colour,label,size\ngreen,a,100\nNA,b,\n"


def table(options, train=TRAIN, test=TEST):
    write("t.csv", test)
    return load(write("d.csv", train) + f":test=t.csv,{options}")


def column(cells, options=""):
    rows = [f'"{cell}",{n % 3},{"ab"[n % 2]}' for n, cell in enumerate(cells)]
    return load_as_given(write("d.csv", "\n".join(["c,n,label", *rows])) + f":{options}")


@pytest.mark.parametrize(
    ("missing", "size", "colour"),
    [("mean", 3.5, [0, 1]), ("median", 2, [0, 1]), ("mode", 2, [0, 1]), ("zero", 0, [0, 0])],
)
def test_categories_and_fills_come_from_the_training_rows(missing, size, colour):
    data = table(f"missing={missing},normalize=false")
    assert data.encoding.feature_names == ["size", "colour=blue", "colour=red"]
    assert data.train.x.tolist() == [[1, 0, 1], [2, 1, 0], [size, 0, 1], [9, *colour], [2, 0, 1]]
    assert data.test.x.tolist() == [[100, 0, 0], [size, *colour]]


def test_dropped_rows_are_counted():
    data = table("missing=drop,normalize=false")
    assert (data.train.x.tolist(), data.train.y.tolist()) == ([[1, 0, 1], [2, 1, 0], [2, 0, 1]], [0, 1, 0])
    assert [note[:15] for note in data.notes] == ["2 of the 5 rows", "1 of the 2 rows"]


def test_normalizing_follows_filling_and_leaves_categories_alone():
    x, sizes = table("missing=mean,normalize=true").train.x, np.array([1, 2, 3.5, 9, 2])
    assert x[:, 0] == pytest.approx((sizes - 3.5) / sizes.std())
    assert x[:, 1].tolist() == [0, 1, 0, 0, 0]


def test_raw_rows_give_the_features_that_were_trained_on():
    data, stored = table("missing=median,normalize=true"), TypeAdapter(Encoding)
    encoding, frame = stored.validate_json(stored.dump_json(data.encoding)), pd.read_csv("t.csv")
    for rows in (
        frame,
        frame.convert_dtypes().rename(columns=str.upper),
        frame.to_dict("records"),
        [{"size": "100", "colour": "green"}, {}],
        frame[["size", "colour"]].to_numpy(),
        [[100, "green"], ["?", None]],
    ):
        with pytest.warns(UserWarning, match="'green' in the column 'colour'"):
            assert encoding.features_of(rows).tobytes() == data.test.x.tobytes()
    assert encoding.features_of([[1, " Red"]]).tobytes() == data.train.x[:1].tobytes()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"size": 1}], "lack the column 'colour'"),
        ([[1, "red", "a"]], "each must hold 2 values"),
        ([["big", "red"]], "Row 0 has 'big' in the column 'size'"),
        ([[1, "red"], [np.nan, "red"]], "Row 1 has no value in the column 'size'"),
    ],
)
def test_bad_raw_rows(rows, message):
    with pytest.raises(BadInput, match=message):
        table("missing=drop").encoding.features_of(rows)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["oops", *range(19)], "line 2, column c: 'oops' is not a number"),
        (["red", "blue"] * 9 + ["Red"], "line 20, column c: the category 'Red' is elsewhere 'red'"),
        ([f"P{n}" for n in range(20)], "like an identifier.*ignore=c"),
        (["$5", "$7"] * 10, r"line 2.*'\$5' is not a number"),
        (["5 kg", "7 kg"] * 10, "'5 kg' is not a number"),
        (["10%", "20%"] * 10, "'10%' is not a number"),
        (["1,200.5", "3,400.5"] * 10, "between thousands"),
        (["2024-01-01", "2024-01-02"] * 10, "is a date"),
        (["unknown"] * 30 + [n / 7 for n in range(20)], "'unknown' is not a number"),
    ],
)
def test_text_that_is_not_categories(cells, message):
    with pytest.raises(BadInput, match=message):
        column(cells)


@pytest.mark.parametrize("names", [["1st", "2nd"], ["10-19", "20-29"], ["None", "Some"], ["+", "-"], ["A", "a"]])
def test_text_that_is_categories(names):
    assert list(column(names * 10).encoding.categories["c"]) == names


def test_numbers_as_categories():
    data = column(["3.0", "3", "7", "5more"] * 5, "categories=c")
    assert data.encoding.feature_names == ["c=3", "c=5more", "c=7", "n"]
    assert data.encoding.features_of(np.array([[7.0, 2]])).tolist() == [[0, 0, 1, 2]]


def test_too_many_categories_are_refused_before_they_are_encoded(monkeypatch):
    monkeypatch.setattr("byzmesh.data.parsers.labelled_table.MOST_ONE_HOT_BYTES", 100)
    with pytest.raises(BadInput, match=r"would become 2 features.*ignore=c"):
        column(["x", "y"] * 10)


def test_a_header_above_words_alone():
    rows = "sunny,high,no\nrainy,low,yes\n" * 5
    headed, bare = (
        load(write("a.csv", "sky,wind,play\n" + rows) + ":label=play"),
        load(write("b.csv", rows) + ":label=3"),
    )
    assert headed.train.x.tolist() == bare.train.x.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]] * 4


def test_sites_and_real_targets():
    rows = [f"s{n % 2 * 8 + 2},{n % 3},{n / 8},{-n / 4}" for n in range(20)]
    write("d.csv", "\n".join(["site,a,u,v", *rows]))
    data = load_as_given("d.csv:site=site,label=u+v")
    assert (data.task_name, data.class_names, data.site_names) == ("regression", ["u", "v"], ["s2", "s10"])
    assert np.array_equal(data.train.y[:, 0] * 8 % 2, data.train.site)
    assert np.array_equal(data.train.y[:, 1], -2 * data.train.y[:, 0])
    write("d.csv", "\n".join(["site,a,u,v", *rows, ",1,1,1"]))
    with pytest.raises(BadInput, match=r"line 22, column site: the site is missing.*missing=drop\.$"):
        load_as_given("d.csv:site=site,label=u")
    assert "1 of the 21 rows" in load_as_given("d.csv:site=site,label=u,missing=mean").notes[-1]


def test_many_real_targets_and_long_codes_as_classes():
    write("d.csv", "a,label\n" + "".join(f"{n % 7},{n + 0.5}\n" for n in range(1500)))
    assert load_as_given("d.csv").train.y[:2].tolist() == [0.5, 1.5]
    write("d.csv", "a,label\n" + "1,10000000000000001\n2,10000000000000000\n" * 5)
    assert load_as_given("d.csv").class_names == ["10000000000000000", "10000000000000001"]


def test_files_in_the_form_of_adult():
    rows = ["39, State-gov, 77516, 11th, Male, <=50K", "50, Private, 83311, Masters, Female, >50K"] * 5
    write("adult.data", "\n".join([*rows, "54, ?, 180211, 11th, Male, >50K", "", ""]))
    write("adult.test", "".join(["|1x3 Cross validator\n", *(f"{row}.\n" for row in rows[:4]), "\n"]))
    data = load_as_given("adult.data:test=adult.test,label=-1,missing=drop")
    assert (data.class_names, len(data.train), data.test.y.tolist()) == (["<=50K", ">50K"], 10, [0, 1, 0, 1])
    assert data.test.x[0].tolist() == [39, 0, 1, 77516, 1, 0, 0, 1]
    raw = pd.read_csv("adult.test", header=None, skiprows=1)
    assert data.encoding.features_of(raw).tolist() == data.test.x.tolist()


def test_a_file_in_the_form_of_cleveland():
    rows = [f"{60 + n % 7}.0,1.0,2.3,{'?' if n == 0 else '3.0'},{min(n % 16 // 3, 4)}" for n in range(48)]
    data = load_as_given(write("processed.cleveland.data", "\n".join(rows)) + ":label=-1,missing=median")
    assert (data.class_names, data.task_name) == (list("01234"), "classification")
    assert data.train.x[0].tolist() == [60, 1, np.float32(2.3), 3]
