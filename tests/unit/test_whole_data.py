"""Which training loops are taken to ignore their shard, and which are not."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset, TensorDataset

from agent.script.samples import samples_of
from agent.script.whole_data import WATCHED_STEPS, WholeData
from byzmesh import BadInput

SIZE = 60
OWN = np.arange(0, SIZE, 3)
Y = torch.arange(SIZE) % 4
TABLE = torch.tensor(np.random.default_rng(0).normal(size=(SIZE, 5)), dtype=torch.float32)
IMAGES = torch.tensor(np.random.default_rng(1).integers(256, size=(SIZE, 20, 20)), dtype=torch.uint8)
TOKENS = torch.tensor(np.random.default_rng(2).integers(50, size=(SIZE, 6)))
ANY, SOME = torch.arange(8), torch.tensor(OWN[:8])


@pytest.fixture(autouse=True)
def torch_as_it_was(monkeypatch):
    monkeypatch.setattr(DataLoader, "__iter__", DataLoader.__iter__)
    hooks = nn.modules.module._global_forward_hooks
    yield
    hooks.clear()


def is_stopped(data, step):
    """`step(model)` takes the gradients of one step."""
    watch, model = WholeData(), nn.Sequential(nn.Flatten(), nn.LazyLinear(4))
    watch.watch(data[0], samples_of(data, None), OWN)
    try:
        for _ in range(WATCHED_STEPS):
            step(model)
            watch.check()
    except BadInput as error:
        return "this agent's shard" in str(error)
    return False


def backward(model, x, rows):
    cross_entropy(model(x), Y[rows]).backward()


@pytest.mark.parametrize("rows", [ANY, SOME], ids=["any rows", "own rows"])
@pytest.mark.parametrize(
    ("data", "batch"),
    [
        ((TABLE, Y), lambda rows: TABLE[rows]),
        ((TABLE.double().numpy(), Y.numpy()), lambda rows: TABLE[rows]),
        ((pd.DataFrame(TABLE.numpy()), Y), lambda rows: TABLE[rows]),
        ((TensorDataset(TABLE, Y),), lambda rows: TABLE[rows]),
        (({"x": TABLE, "label": Y},), lambda rows: TABLE[rows]),
        ((TABLE[:, 0], Y), lambda rows: TABLE[rows, :1]),
        ((IMAGES, Y), lambda rows: (IMAGES[rows, None] / 255 - 0.13) / 0.31),
        ((TOKENS, Y), lambda rows: TOKENS[rows].float()),
    ],
    ids=["tensors", "float64", "frame", "TensorDataset", "dict", "one feature", "scaled images", "tokens"],
)
def test_a_batch_is_known_by_its_values(data, batch, rows):
    assert is_stopped(data, lambda model: backward(model, batch(rows), rows)) == (rows is ANY)


@pytest.mark.parametrize("rows", [np.arange(SIZE), OWN], ids=["whole", "shard"])
def test_one_batch_of_everything_is_known_by_its_size(rows):
    lazy = Subset(TensorDataset(TABLE, Y), range(SIZE))
    loader = DataLoader(Subset(lazy, rows) if rows is OWN else lazy, batch_size=1000)

    def step(model):
        for x, y in loader:
            cross_entropy(model(x.exp()), y).backward()

    assert is_stopped((lazy,), step) == (rows is not OWN)


def evaluating(model):
    model(TABLE)
    backward(model, TABLE[SOME], SOME)


def measuring_the_whole_gradient(model):
    backward(model, TABLE[SOME] + torch.randn(8, 5), SOME)
    torch.autograd.grad(cross_entropy(model(TABLE), Y), list(model.parameters()))


def picking_own_outputs(model):
    cross_entropy(model(TABLE)[OWN], Y[OWN]).backward()


def adding_unlabelled_samples(model):
    (cross_entropy(model(TABLE[SOME]), Y[SOME]) + model(TABLE).square().mean()).backward()


def mixing_up(model):
    backward(model, (TABLE[SOME] + TABLE[SOME].roll(1, 0)) / 2, SOME)


def taking_gradients_by_sample(model):
    def loss(parameters, x):
        return torch.func.functional_call(model, parameters, (x[None],)).sum()

    model(TABLE)
    torch.func.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), TABLE[SOME])


@pytest.mark.parametrize(
    "step",
    [
        evaluating,
        measuring_the_whole_gradient,
        picking_own_outputs,
        adding_unlabelled_samples,
        mixing_up,
        taking_gradients_by_sample,
    ],
)
def test_other_uses_of_all_the_data_are_let_be(step):
    assert not is_stopped((TABLE, Y), step)


@pytest.mark.parametrize("indices", [np.arange(SIZE), torch.arange(SIZE), list(range(SIZE)), range(SIZE)], ids=type)
def test_a_script_that_shards_indices_may_pass_messages_among_all_samples(indices):
    assert not is_stopped((indices,), lambda model: (model(TABLE).mean(0) * TABLE[OWN, :4]).sum().backward())


@pytest.mark.parametrize(
    "column", [torch.arange(SIZE)[:, None], torch.eye(3)[torch.arange(SIZE) % 3]], ids=["ids", "one-hot"]
)
def test_ids_and_labels_may_be_drawn_at_random(column):
    assert not is_stopped((TABLE, column), lambda model: backward(model, column[ANY].float(), ANY))


def test_a_gradient_may_be_measured_before_a_mix_and_after_a_step(monkeypatch):
    monkeypatch.setattr("torch._dynamo.utils.counters", {})  # whatever other tests have compiled
    hooks = dict(nn.modules.module._global_forward_hooks)
    watch, model = WholeData(), nn.Linear(5, 4)
    watch.watch(TABLE, samples_of((TABLE, Y), None), OWN)
    for _ in range(WATCHED_STEPS):
        backward(model, TABLE, slice(None))
        watch.check()
        backward(model, TABLE[SOME].requires_grad_(), SOME)
        watch.check()
    assert nn.modules.module._global_forward_hooks == hooks


@pytest.mark.parametrize(
    "data",
    [[f"{n}.npy" for n in range(SIZE)], (torch.arange(SIZE), TABLE[:, 0]), (TABLE, Y)],
    ids=["files", "indices", "arrays"],
)
def test_a_batch_may_be_as_large_as_what_was_sharded(data):
    data = data if isinstance(data, tuple) else (data,)
    assert not is_stopped(data, lambda model: backward(model, torch.randn(SIZE, 5), slice(None)))


def test_a_recurrent_layer_may_come_first():
    sequences, layer = TABLE[:, :, None], nn.LSTM(1, 4, batch_first=True)
    assert is_stopped((sequences, Y), lambda model: layer(sequences[ANY])[0].sum().backward())


@pytest.mark.parametrize(
    "data",
    [TABLE.to(torch.float8_e4m3fn), TABLE.cfloat().conj(), TABLE[:, :0], np.array(["a"] * SIZE), TABLE[:, 0] > 0],
    ids=["float8", "complex", "no columns", "text", "bool"],
)
def test_what_cannot_be_read_is_not_watched(data):
    layer = nn.Linear(5, 1, dtype=torch.cfloat)

    def step(model):
        torch.save(output := layer(TABLE.cfloat()), "output.pt")
        output.abs().sum().backward()

    assert not is_stopped((data, Y), step)
