"""The forms in which Python code holds data, and Datasets that are drawn batch by batch."""

import gc
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import zoo
from harness import blobs, extended, planned, plugin, run_three, untimed
from scipy.sparse import csr_matrix
from torch.utils import data

import byzmesh
from byzmesh import BadInput
from byzmesh.core.streams import Draws
from byzmesh.runlog.records import RunFolder
from launcher.planning.draft import draw_plan

X, Y, X_TEST, Y_TEST = zoo.blobs()
FRAME = pd.DataFrame(X, columns=(NAMES := list("abcde")))
WHOLE = data.TensorDataset(torch.tensor(np.concatenate([X, X_TEST])), torch.tensor(np.concatenate([Y, Y_TEST])))
TRAIN, TEST = data.Subset(WHOLE, range(60)), data.Subset(WHOLE, range(60, 86))


class Rows(data.Dataset):
    def __init__(self, pairs, **more):
        self.pairs, self.more = pairs, more

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, i):
        return {"img": self.pairs[i][0], "label": int(self.pairs[i][1]), "path": f"{i}.png", **self.more}


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(WHOLE)


FORMS = {
    "train_test_split's order": (X, X_TEST, Y, Y_TEST),
    "sparse": (csr_matrix(X), Y, csr_matrix(X_TEST), Y_TEST),
    "sparse tensors": (torch.tensor(X).to_sparse(), Y, torch.tensor(X_TEST).to_sparse(), Y_TEST),
    "frames whose columns come in another order": (FRAME, Y, pd.DataFrame(X_TEST, columns=NAMES)[NAMES[::-1]], Y_TEST),
    "samples with their index": tuple(
        data.TensorDataset(*map(torch.tensor, (x, y, range(len(y))))) for x, y in ((X, Y), (X_TEST, Y_TEST))
    ),
    "dict samples": (Rows(TRAIN), Rows(TEST)),
    "named parts": {"train": TRAIN, "test": (X_TEST, Y_TEST)},
    "loaders": (data.DataLoader(TRAIN, 7, shuffle=True), data.DataLoader(TEST)),
    "loaders that split by samplers": tuple(
        data.DataLoader(WHOLE, sampler=data.SubsetRandomSampler(rows)) for rows in (range(60), range(60, 86))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_data(form):
    as_given = {"name": FORMS[form], "normalize": False}  # a frame is a table, and would be standardized
    assert planned(dataset=as_given).data.fingerprint == planned(dataset=(X, Y, X_TEST, Y_TEST)).data.fingerprint


def test_a_frame_is_predicted_by_its_columns_names():
    model = run_three(dataset=(FRAME, Y), rounds=5).load_model()
    assert model(FRAME[NAMES[::-1]].assign(other=0)).equal(model(X))


def test_halves_in_scikit_learns_order_are_told_by_their_shapes():
    halves = planned(dataset=(X[:30], X[30:], Y[:30], Y[30:])), planned(dataset=(X[:30], Y[:30], X[30:], Y[30:]))
    assert halves[0].data.fingerprint == halves[1].data.fingerprint


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (data.TensorDataset(*map(torch.tensor, (X, X > 0, Y))), "3 items, and the second is no label"),
        ((FRAME, Y, FRAME.rename(columns={"c": "z"}), Y), "x_test .* lacks the training set's column 'c'"),
        (Stream(), "can only be iterated"),
        (data.DataLoader(TRAIN, collate_fn=lambda rows: data.default_collate(rows)), "own collate_fn.*your own"),
        (
            data.DataLoader(TRAIN, sampler=data.WeightedRandomSampler([1] * 60, 60)),
            "samples by a WeightedRandomSampler",
        ),
        (Rows(TRAIN, depth=np.ones(2)), "inputs img, depth, and a built-in model takes one"),
        (Rows(TRAIN, attention_mask=[1, 0]), "inputs img, attention_mask, and a built-in model takes one"),
        (Rows([(np.ones(1 + n % 2), n % 2) for n in range(20)]), r"shapes \(1,\) and \(2,\)"),
        ((TRAIN, TEST, TEST), "returned tuple of 3"),
        ((csr_matrix((10**6, 10**6)), Y), "sparse matrix.*GB"),
    ],
)
def test_what_cannot_be_taken_is_named(dataset, message):
    with pytest.raises(BadInput, match=message):
        planned(dataset=dataset)


def logging_dataset(size, sample, targets="None"):
    """It writes down each row that is drawn."""
    return plugin(f"""
        class Logged(torch.utils.data.Dataset):
            def __init__(self, name, size):
                self.name, self.size, self.targets = name, size, {targets}

            def __len__(self):
                return self.size

            def __getitem__(self, i):
                with open(self.name, "a") as log:
                    print(i, file=log)
                return {sample}, i % 3

        def mine():
            return Logged("train.log", {size}), Logged("test.log", 30)
    """)


def drawn():
    return Counter(map(int, Path("train.log").read_text().split()))


def batch(agent, shard, k):
    return shard[Draws(lambda rng, n: rng.integers(len(shard), size=(n, 5)), 0, "batch", agent).at(k)]


def test_a_random_transform_is_drawn_for_every_batch():
    job = {"dataset": logging_dataset(30, "torch.randn(4)"), "batch_size": 5, "eval_every": 100}
    run_three(**job, rounds=1)
    once = drawn()
    gc.collect()  # or the second run would find the Dataset open already, and not check it again
    shards = RunFolder(run_three(**job, rounds=7).folder).read_shards()
    later = Counter(
        int(row) for agent, shard in enumerate(shards) for k in range(1, 7) for row in batch(agent, shard, k)
    )
    assert drawn() - once - once == later


def test_a_large_dataset_is_neither_loaded_nor_copied():
    dataset = logging_dataset(10**5, "torch.full((3, 64, 64), i % 3.0)", "np.arange(size) % 3")
    results = run_three(dataset=dataset, rounds=3, lr=1e-4, eval_samples=10)
    assert results.summary["test_loss"] < results.metrics[0]["test_loss"]
    assert drawn().total() < 2000


def test_a_list_of_targets_that_the_samples_contradict_is_not_believed():
    plan = planned(dataset=logging_dataset(30, "torch.randn(4)", "np.arange(size) % 2"))
    assert plan.data.class_names == ["0", "1", "2"]
    assert np.sum([agent.class_counts for agent in plan.agents], axis=0).tolist() == [10, 10, 10]


def test_generators_that_a_dataset_keeps_are_seeded_too():
    dataset = plugin("""
        import random

        noise = np.random.default_rng()

        class Jitter:
            def __init__(self):
                self.generators = [torch.Generator(), random.Random(), np.random.RandomState()]

            def __call__(self, x):
                first, second, third = self.generators
                return x + torch.rand(4, generator=first) + second.random() + third.rand()

        class Own(torch.utils.data.Dataset):
            def __init__(self):
                self.transform = Jitter()

            def __len__(self):
                return 60

            def __getitem__(self, i):
                return self.transform(torch.eye(4)[i % 3] + noise.random()), i % 3

        def mine():
            return Own()
    """)
    whole, resumed = run_three(dataset=dataset, rounds=6), extended(run_three(dataset=dataset, rounds=3), 6)
    assert (whole.summary["warnings"], untimed(whole.metrics)[-1]) == ([], untimed(resumed.metrics)[-1])
    samples = draw_plan(blobs(dataset=dataset), None).dataset.train[:2]
    assert (samples.loaded(1).x == samples.loaded(1).x).all()
    assert (samples.loaded(1).x != samples.loaded(2).x).all()


def test_a_generator_that_cannot_be_seeded_is_warned_of():
    plan = planned(dataset=logging_dataset(30, "np.random.default_rng().random(4)"))
    assert "cannot be repeated bit for bit" in " ".join(plan.warnings)


@pytest.mark.usefixtures("unpainted")
def test_a_lazy_run_is_evaluated_again_from_its_code():
    results = run_three(dataset=zoo.noisy, validation=0.2, split="reshuffled", byz=1, holders="honest")
    shutil.rmtree(results.folder / "gathered")
    assert byzmesh.report(results.folder, quiet=True).metrics == results.metrics
