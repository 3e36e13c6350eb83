"""A table's numbers and a regression's targets are standardized in float64, whatever their units."""

import json

import numpy as np
import pandas as pd
import pytest
from harness import CASES, blobs, planned
from reading import load, write
from torch import nn

from byzmesh.core import BadInput
from byzmesh.data.units import Units
from launcher.planning.draft import draw_plan
from launcher.planning.released import released_dataset

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)).round(3)
Y = (X @ [1, -2, 0.5]).round(3)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=Y)
CLASSES = np.arange(60) % 2


def saved(frame, suffix):
    if suffix == "svm":
        return write("d.svm", "".join(f"{y} 1:{a} 2:{b} 3:{c}\n" for a, b, c, y in frame.to_numpy().tolist()))
    if suffix == "json":
        user = {"x": frame[list("abc")].to_numpy().tolist(), "y": frame.label.tolist()}
        return write("d.json", json.dumps({"user_data": {"u": user}}))
    getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(f"d.{suffix}", index=False)
    return f"d.{suffix}"


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "svm", "json"])
def test_no_unit_or_origin_changes_what_is_trained_on(suffix):
    plain = load(saved(FRAME, suffix))
    moved = load(saved(FRAME * [1e4, 1e-6, 1, 1] + [0, 0, 1e9, 1e9], suffix))
    assert plain.train.x.mean(axis=0) == pytest.approx([0] * 3, abs=1e-6)
    assert [*plain.train.x.std(axis=0), plain.train.y.std()] == pytest.approx([1] * 4, abs=1e-6)
    for ours, theirs in ((moved.train, plain.train), (moved.test, plain.test)):
        assert (ours.x, ours.y) == (pytest.approx(theirs.x, abs=1e-5), pytest.approx(theirs.y, abs=1e-5))
    assert len(set(moved.stratum_names)) == len(plain.stratum_names) > 1


def test_the_unit_of_one_of_several_targets_does_not_change_the_split():
    plain = load(saved(FRAME, "csv") + ":label=c+label")
    scaled = load(saved(FRAME * [1, 1, 1e4, 1], "csv") + ":label=c+label")
    assert scaled.test.y == pytest.approx(plain.test.y, abs=1e-5)


@pytest.mark.parametrize("value", [0, 0.1, 1e9 + 0.1])
def test_a_constant_column_becomes_zeros(value):
    assert not load(saved(FRAME.assign(b=value), "csv")).train.x[:, 1].any()


@pytest.mark.parametrize(
    ("options", "features", "targets"),
    [
        ("normalize=true", True, True),
        ("normalize=features", True, False),
        ("normalize=false", False, False),
        ("std=10", False, True),
    ],
)
def test_what_the_options_standardize(options, features, targets):
    data = load(saved(FRAME, "csv") + f":{options}")
    assert np.isin(data.train.x, X.astype(np.float32)).all() != features
    assert np.isin(data.train.y, Y.astype(np.float32)).all() != targets


def test_arrays_keep_their_features_unless_asked_but_not_their_targets():
    np.savez("d.npz", x=X + 1e9, y=Y + 1e9)
    plain, asked, table = load("d.npz"), load("d.npz:normalize=true"), load(saved(FRAME, "csv"))
    assert plain.train.x.min() > 1e8
    assert plain.train.y == pytest.approx(table.train.y, abs=1e-5)
    assert asked.train.x == pytest.approx(table.train.x, abs=1e-5)


@pytest.mark.parametrize("name", ["synthetic", "digits", str(CASES / "blobs.npz")])
def test_every_source_takes_normalize_false(name):
    assert load(f"{name}:normalize=false").fingerprint() == load(name).fingerprint()


def test_images_are_not_normalized_by_column():
    with pytest.raises(BadInput, match=r"not flat rows.*mean= and std="):
        load("digits:normalize=true")


def test_validation_rows_are_not_in_the_statistics():
    draft = draw_plan(blobs(dataset=saved(FRAME, "csv"), agents=2, validation=0.3, split="reshuffled"), None)
    trained = np.delete(draft.dataset.train.y, draft.held_out)
    assert (trained.mean(), trained.std()) == pytest.approx((0, 1), abs=1e-6)


def test_units_are_narrow_only_where_that_loses_nothing():
    assert [Units.of(Y + shift).dtype for shift in (0, 20, 1e9)] == ["float32", "float32", "float64"]


@pytest.mark.parametrize("x", [X * [1, 1, 1e4], X * [1, 1, 1e-4], X / 1000, X / 10, X + 8, X + 1e9, X * 100])
def test_arrays_that_no_default_step_size_suits_are_standardized(x):
    assert planned(dataset=(x, CLASSES)).data.encoding.means
    assert planned(dataset={"name": (x, CLASSES), "normalize": True}).data.encoding.means
    assert planned(dataset={"name": (x, CLASSES), "normalize": False}).data.encoding is None
    assert planned(dataset=(x, CLASSES), lr=0.1).data.encoding is planned(dataset=(X, CLASSES)).data.encoding is None


def test_large_targets_ask_for_a_step_size_where_they_are_not_standardized():
    job = {"dataset": (X, 150 + 70 * X[:, 0]), "model": nn.Linear(3, 1)}
    with pytest.raises(BadInput, match="Scale them to about 1, or give --lr"):
        planned(**job)
    assert planned(lr=0.1, **job).warnings == []


@pytest.mark.parametrize("copied", [0, 1])
def test_a_frames_column_that_counts_the_rows_is_refused(copied):
    rng = np.random.default_rng(0)
    rows = np.append(rng.permutation(300), np.arange(copied))
    frame = pd.DataFrame({"a": rng.normal(size=len(rows)), "row": rows})
    with pytest.raises(BadInput, match="'row' of the frame counts like row numbers"):
        planned(dataset=(frame, rows // 100))
    assert planned(dataset=(frame.to_numpy(), rows // 100)).data.task.shape == [2]


def test_a_frame_is_a_table():
    assert planned(dataset=(FRAME * 1e4, CLASSES)).data.encoding.names == [*"abc", "label"]


EMBEDDING = """
from torch import nn

class net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = {table}

    def forward(self, x):
        return {lookup}
"""
LOOKUPS = [
    {"table": "nn.Embedding(9, 2)", "lookup": "self.table(x).sum(1)"},
    {"table": "nn.Linear(9, 2)", "lookup": "self.table(nn.functional.one_hot(x[:, 0].long(), 9).float())"},
]


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_ids_reach_a_model_that_looks_them_up(lookup):
    model = write("net.py", EMBEDDING.format(**lookup))
    ids = pd.DataFrame(RNG.integers(9, size=(60, 3)), columns=list("abc")).assign(label=CLASSES)
    plan = planned(dataset=saved(ids, "csv"), model=model)
    assert (plan.data.encoding.means, plan.data.choice.options) == ([], {"normalize": False})
    with pytest.raises(BadInput, match=r"for ids.*normalize=false"):
        planned(dataset=saved(ids.assign(c=Y), "csv"), model=model)


@pytest.mark.parametrize("own", ["model", "loss"])
def test_a_model_or_a_loss_of_the_user_gets_the_targets_as_they_are(own):
    code = "import torch\ndef model():\n    return torch.nn.Linear(3, 1)\nloss = torch.nn.L1Loss()\n"
    data = planned(dataset=saved(FRAME, "csv"), **{own: f"{write('own.py', code)}:{own}"}).data
    assert (data.task.units, bool(data.encoding.means)) == (None, True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("mnist:mean=0.5", "mnist:mean=0.5"),
        ("digits", "digits"),
        ("/data/d.csv", "/data/d.csv:normalize=False"),
        ("/data/d.csv:normalize=True", "/data/d.csv:normalize=features,round_to=float32"),
        ("/data/d.csv:missing=mean", "/data/d.csv:missing=mean,normalize=False,round_to=float32"),
        ("own.py:data", "own.py:data:normalize=False"),
        ("own.py:data:size=3", "own.py:data:size=3,normalize=False"),
        ("plugins/tuple-0123456789ab.pkl", "plugins/tuple-0123456789ab.pkl:normalize=False"),
        ("hf:name=a/b", "hf:name=a/b,normalize=False"),
    ],
)
def test_the_spelling_of_a_released_data_set(before, after):
    assert released_dataset(before) == after
    assert released_dataset(after) == after
