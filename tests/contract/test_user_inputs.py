"""Several inputs, DataLoaders, and Datasets that name their classes."""

import random
import runpy
from functools import partial

import datasets
import numpy as np
import pytest
import torch
import zoo
import zoo_objects
from harness import CASES, blobs, planned, run_three
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils import data

import byzmesh
from byzmesh import BadInput
from launcher.planning.carriers import refuse_carriers
from launcher.planning.draft import draw_plan

X, Y, X_TEST, Y_TEST = zoo.blobs()
KIND = np.arange(60) % 4
PAIRS = data.TensorDataset(torch.tensor(X), torch.tensor(Y))
TOKENS = pad_sequence([torch.arange(1, 3 + n % 4) for n in range(60)], batch_first=True).numpy()
SENTENCES = zoo_objects.unequal()[0].dataset
Folder = runpy.run_path(str(CASES / "faults/class_numbers.py"))["Folder"]


class TakesAll(zoo_objects.TwoInputs):
    def forward(self, batch):
        return super().forward(*batch.values() if isinstance(batch, dict) else batch)


def trained(dataset, model, **settings):
    return run_three(dataset=dataset, model=model, rounds=2, **settings)


def test_every_form_of_several_inputs_gives_the_same_run():
    named = {"x": X, "kind": KIND}
    table = datasets.Dataset.from_dict({"x": X, "kind": KIND[:, None].tolist(), "label": Y})
    forms = [
        (((X, KIND), Y), zoo_objects.TwoInputs),
        (((X.astype("f8"), KIND.astype("u1")), Y), zoo_objects.TwoInputs),
        (({"kind": KIND, "x": X}, Y), zoo_objects.TwoInputs),
        ({"x": named, "y": Y}, TakesAll),
        (((X, KIND), Y), TakesAll),
        (
            zoo_objects.Listed([{"x": x, "kind": kind, "label": y} for x, kind, y in zip(X, KIND, Y, strict=True)]),
            TakesAll,
        ),
    ]
    runs = [trained(*form, lr=0.1) for form in forms]
    assert len({results.summary["model_sha256"] for results in runs}) == 1
    module, wanted = runs[0].load_model().module, runs[0].load_model()((X, KIND))
    assert wanted.equal(module(torch.tensor(X), torch.tensor(KIND))) and wanted.equal(runs[2].load_model()(named))
    with pytest.raises(BadInput, match=r"a batch of each of its inputs: kind \(\), x \(5,\)"):
        runs[2].load_model()({"x": X})

    class Columns(zoo_objects.TwoInputs):
        def forward(self, kind, x):
            return super().forward(x, kind[:, 0])

    assert trained(table, Columns, lr=0.1).summary["model_sha256"] == runs[0].summary["model_sha256"]


def test_several_inputs_can_be_handed_to_hosts():
    draft = draw_plan(blobs(dataset=((X, KIND), Y), model=zoo_objects.TwoInputs, agents=3), None)
    refuse_carriers(draft.plan)
    assert not draft.plan.data.lazy and draft.dataset.train.x.dtype.names == ("0", "1")


def test_a_hugging_face_classifier_takes_its_inputs_as_they_are():
    from transformers import DistilBertConfig, DistilBertForSequenceClassification

    def model(classes):
        sizes = {"vocab_size": 9, "dim": 8, "n_layers": 1, "n_heads": 2, "hidden_dim": 8, "initializer_range": 0.5}
        return DistilBertForSequenceClassification(DistilBertConfig(**sizes, num_labels=classes))

    inputs = {"input_ids": TOKENS, "attention_mask": (TOKENS > 0).astype(int)}
    split = datasets.Dataset.from_dict(inputs | {"label": Y})
    results = trained({"train": split, "test": split}, model, optimizer="adam")
    logits = results.load_model().module(**{name: torch.tensor(each) for name, each in inputs.items()}).logits
    assert results.summary["test_loss"] == pytest.approx(F.cross_entropy(logits, torch.tensor(Y)).item(), rel=1e-5)
    assert not torch.allclose(results.load_model()(TOKENS), logits, atol=1e-3)


def test_a_mask_is_dropped_only_where_it_hides_nothing():
    ones, real = ({"input_ids": TOKENS, "attention_mask": mask} for mask in (np.ones_like(TOKENS), TOKENS > 0))
    assert (
        trained((ones, Y), zoo.Tokens).summary["model_sha256"]
        == trained((TOKENS, Y), zoo.Tokens).summary["model_sha256"]
    )
    assert planned(dataset=(ones, Y), model=zoo_objects.Masking).wiring.passing.names == list(ones)
    with pytest.raises(BadInput, match="need their attention_mask, and the model takes none"):
        planned(dataset=(real, Y), model=zoo.Tokens)


def test_padding_is_no_target_where_tokens_are_their_own():
    class Causal(nn.Embedding):
        def forward(self, input_ids, attention_mask):
            return super().forward(input_ids)

    split = datasets.Dataset.from_dict({"input_ids": TOKENS, "attention_mask": (TOKENS > 0).astype(int)})
    train = draw_plan(blobs(dataset=split, model=lambda: Causal(6, 6), agents=3), None).dataset.train
    assert train.y[0].tolist() == [2, -100, -100, -100, -100]


class Mean(nn.Embedding):
    """Its output hangs on how far its batch is padded."""

    def __init__(self):
        super().__init__(10, 3)

    def forward(self, tokens):
        return super().forward(tokens).mean(dim=1)


def padding(samples):
    return pad_sequence([row for row, _ in samples], batch_first=True), torch.tensor([label for _, label in samples])


@pytest.mark.parametrize("size", [1, 7])
def test_a_collate_fn_gets_the_batches_of_its_test_loader(size):
    train, test = (data.DataLoader(SENTENCES, each, shuffle=each == 5, collate_fn=padding) for each in (5, size))
    results = trained((train, test), Mean)
    losses = [F.cross_entropy(results.load_model()(x), y, reduction="sum").item() for x, y in test]
    assert results.summary["test_loss"] == pytest.approx(sum(losses) / 60, rel=1e-5)
    assert (results.settings["batch_size"], results.summary["warnings"]) == (5, [])


def test_a_collate_fn_that_reorders_its_batch_leaves_each_sample_its_group():
    class Packed(zoo_objects.Packing):
        def forward(self, packed):
            return self.head(self.gru(packed._replace(data=self.embed(packed.data)))[1][0])

    def collate(samples, reverse):
        rows, labels = zip(*samples[:: -1 if reverse else 1], strict=True)
        return pack_sequence(rows, enforce_sorted=False), torch.tensor(labels)

    def error(task, reverse):
        labelled = [(row, label if task == "classification" else label + len(row) / 7) for row, label in SENTENCES]
        loader = data.DataLoader(labelled * 2, 9, collate_fn=lambda samples: collate(samples, reverse))
        job = {"task": task, "lr": 1e-9, "partition": "dirichlet-mix", "samples": 10, "diagnostics": reverse}
        return trained(loader, Packed, **job).summary["generalization_error"]

    for task in ("classification", "regression"):
        assert error(task, True) == pytest.approx(error(task, False), abs=1e-5)


def test_a_loaders_batch_size_is_followed_unless_another_is_named():
    loader = data.DataLoader(PAIRS, 7, shuffle=True)
    assert [planned(dataset=each).settings.batch_size for each in (loader, (loader, (X_TEST, Y_TEST)), PAIRS)] == [
        7,
        7,
        32,
    ]
    plan = planned(dataset=loader, batch_size=32)
    assert (plan.settings.batch_size, "the DataLoader's batch_size=7" in plan.warnings[0]) == (32, True)
    assert "SequentialSampler" in planned(dataset=data.DataLoader(PAIRS, 7)).warnings[0]
    assert (
        sum(agent.samples for agent in planned(dataset=(data.DataLoader(PAIRS, sampler=range(30)), PAIRS)).agents) == 30
    )


@pytest.mark.usefixtures("unpainted")
def test_a_study_tells_a_named_batch_size_from_the_loaders():
    base = blobs(dataset=zoo_objects.unequal, model=zoo_objects.Packing, agents=2, p=1, rounds=2, transport="inproc")
    study = byzmesh.sweep({"base": base, "grid": {"batch_size": ["auto", 8, 32]}}, "out", jobs=1, quiet=True)
    own, same, other = (row["test_loss"] for row in study.results)
    assert own == same != other


def test_a_tagger_needs_only_as_many_outputs_as_there_are_tags():
    def collate(samples, pad):
        rows, tags = zip(*samples, strict=True)
        return pad_sequence(rows, True), pad_sequence(tags, True, pad)

    tagged = [(row, (row % 3).where(row < 9, -100)) for row, _ in SENTENCES]
    job = {"model": lambda: nn.Embedding(10, 3), "task": "language", "optimizer": "adam", "lr": 0.3}
    results = run_three(dataset=data.DataLoader(tagged, 8, True, collate_fn=partial(collate, pad=-100)), **job)
    assert (results.summary["test_accuracy"], results.summary["warnings"]) == (1, [])
    assert results.load_model()([[1, 2, 3]]).argmax(dim=-1).tolist() == [[1, 2, 0]]
    zeros = data.DataLoader([(row, row % 3) for row, _ in SENTENCES], 8, True, collate_fn=partial(collate, pad=0))
    with pytest.raises(BadInput, match="pads the targets with a token"):
        planned(dataset=zeros, **job)
    with pytest.raises(BadInput, match="unequal lengths, and the task's loss would count their padding"):
        planned(dataset=zeros, model=lambda: nn.Embedding(10, 1), task="regression")


def test_outputs_of_unlike_widths_give_the_loss_of_the_whole_set():
    class Attending(Mean):
        def forward(self, tokens):
            return nn.Embedding.forward(self, tokens[:, 0]), tokens > 0

    def loss(output, target):
        return F.cross_entropy(output[0], target, torch.tensor([1.0, 9, 3]))

    results, (x, y) = trained((collated(padding), SENTENCES), Attending, loss=loss), padding(SENTENCES.samples)
    assert results.summary["test_loss"] == pytest.approx(loss(results.load_model().module(x), y).item(), rel=1e-5)


def test_a_row_of_plain_numbers_is_one_input_and_a_few_ids_are_several():
    rows, ids = (zoo_objects.Listed(list(zip(map(tuple, x.tolist()), Y, strict=True))) for x in (X, TOKENS[:, :2]))
    assert planned(dataset=rows, model=zoo.Net).data.task.shape == [5]

    class Pair(nn.Embedding):
        def forward(self, user, item):
            return super().forward(user) * super().forward(item)

    assert planned(dataset=ids, model=lambda: Pair(9, 3)).wiring.passing.way == "in order"


def test_a_copy_of_any_input_stays_out_of_the_run_folder():
    some = X[:20].copy()

    class Swapped(zoo_objects.TwoInputs):
        def forward(self, kind, x):
            return super().forward(x + 0 * len(some), kind)

    plan = planned(dataset=((KIND, X), Y), model=Swapped)
    assert plan.model.code in plan.withheld


class Buckets(data.BatchSampler):
    pass


def collated(function):
    return data.DataLoader(SENTENCES, 4, shuffle=True, collate_fn=function)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": data.DataLoader(PAIRS, batch_size=None)}, "has batch_size=None"),
        ({"dataset": data.DataLoader(PAIRS, batch_sampler=Buckets(range(60), 4, False))}, "a Buckets.*batch_sampler"),
        ({"dataset": collated(lambda rows: (padding(rows)[0], [1] * 9))}, r"shape \(9,\)"),
        ({"dataset": collated(lambda rows: (*padding(rows), padding(rows)[1]))}, "3 items, and it is not plain"),
        ({"dataset": collated(lambda rows: {"tokens": padding(rows)[0]})}, "the keys tokens, without one entry labels"),
        ({"dataset": collated(padding), "model": lambda: nn.Sequential(Mean(), nn.LazyLinear(3))}, "lazy layers"),
        ({"dataset": (data.DataLoader(PAIRS, batch_size=None), (X, Y))}, "has batch_size=None"),
        ({"dataset": (collated(lambda rows: padding(random.sample(rows, len(rows)))), SENTENCES)}, "draws at random"),
        ({"dataset": collated(padding), "attack": "backdoor"}, "stamps one tensor"),
        ({"dataset": collated(padding), "augment": True}, "--augment moves one array"),
        ({"dataset": {"name": collated(padding), "mean": 1}}, "option mean is for features that are one array"),
        ({"dataset": SENTENCES}, r"shapes \(\d,\) and \(\d,\).*collate_fn"),
        ({"dataset": ([[1, 2], [3]] * 10, [0, 1] * 10)}, "unequal shapes"),
        ({"dataset": zoo_objects.Listed([((X[0], "text"), n % 2) for n in range(20)])}, "input 1 .* holds text"),
        ({"dataset": zoo_objects.Listed([((X[0], [[1], [2, 3]]), n % 2) for n in range(20)])}, "unequal shapes"),
        ({"dataset": zoo_objects.Listed([(X[0], {"a": n % 2}) for n in range(20)])}, "target .* is a dict"),
        ({"dataset": ((X, KIND[:9]), Y)}, r"shapes 0 \(60, 5\), 1 \(9,\)"),
        ({"dataset": ((X, KIND), Y, (X, X), Y)}, "training samples are 0: float32"),
        ({"dataset": ((X, KIND), Y), "model": "mlp"}, "a built-in model takes one"),
        ({"dataset": (X, Y), "model": zoo_objects.TwoInputs}, r"takes \(x, kind\), but it would be given a float32"),
        ({"dataset": ({"x": X, "sort": KIND}, Y), "model": zoo_objects.TwoInputs}, "given a dict of x: .* sort: "),
    ],
)
def test_what_is_still_refused_names_its_cause(settings, message):
    with pytest.raises(BadInput, match=message) as refusal:
        planned(**{"model": Mean} | settings)
    assert "inhomogeneous" not in str(refusal.value)


class Wrapped(data.Dataset):
    def __init__(self, inner, change=int):
        self.inner, self.change = inner, change

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, row):
        return self.inner[row][0], self.change(self.inner[row][1])


def folders():
    return Folder({"ant": 9, "bee": 9, "cow": 9}, 0), Folder({"bee": 4, "cow": 4}, 1)


def labels_of(dataset, **settings):
    found = draw_plan(blobs(dataset=dataset, agents=2, **settings), None).dataset
    return found.train.y.tolist(), found.test.y.tolist()


@pytest.mark.parametrize(
    "form",
    [
        lambda test: data.Subset(test, range(8)),
        lambda test: data.DataLoader(test),
        lambda test: data.ConcatDataset([data.Subset(test, range(4)), Folder({"cow": 4}, 2)]),
        Wrapped,
        lambda test: Wrapped(test, lambda label: label + 1),  # the user has seen to it
    ],
)
def test_classes_are_matched_by_name(form):
    train, test = folders()
    assert labels_of((train, form(test)))[1] == [1] * 4 + [2] * 4


def test_classes_are_matched_within_the_training_set_and_in_lazy_data(monkeypatch):
    monkeypatch.setattr("byzmesh.data.torch_datasets.SMALL", 0)
    train = data.ConcatDataset([Folder({"bee": 5, "cow": 5}, 0), Folder({"ant": 5, "bee": 5}, 1)])
    assert labels_of((train, folders()[0])) == ([0] * 5 + [1] * 5 + [2] * 5 + [0] * 5, [2] * 9 + [0] * 9 + [1] * 9)
    assert run_three(dataset=(train, folders()[0]), partition="iid").summary["test_accuracy"] == 1


@pytest.mark.parametrize("features", [X[:, 0], X])
def test_the_classes_of_hugging_face_splits_are_matched_by_name(features):
    def split(names, labels):
        found = datasets.Dataset.from_dict({"x": features, "label": labels})
        return found.cast_column("label", datasets.ClassLabel(names=names))

    train, test = labels_of({"train": split(["a", "b", "c"], Y), "test": split(["c", "b", "a"], 2 - Y)})
    assert train == test == Y.tolist()


def test_one_hot_labels_are_matched_too():
    assert labels_of([Wrapped(each, np.eye(3).__getitem__) for each in folders()])[1] == [1] * 4 + [2] * 4


def test_a_list_of_classes_is_a_numbering_only_if_it_is_sorted():
    train, test = folders()
    del train.class_to_idx, test.class_to_idx
    assert labels_of((train, test))[1] == [1] * 4 + [2] * 4
    test.classes = ["cow", "bee"]
    with pytest.raises(BadInput, match="not plain whether their labels follow those lists"):
        planned(dataset=(train, test))


def test_unlike_numbers_of_classes_without_a_common_name_are_refused():
    train, test = folders()
    test.class_to_idx = {"Bee": 0, "Cow": 1}
    with pytest.raises(BadInput, match="2 classes and the training set 3, with no name in common"):
        planned(dataset=(train, test))


def test_a_test_class_that_training_lacks_is_named():
    with pytest.raises(BadInput, match="has the class 'ant', which the training set lacks"):
        planned(dataset=folders()[::-1])
