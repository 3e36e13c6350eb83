import numpy as np
import pytest
import torch
from harness import blobs

from byzmesh.core.plugins.choosing import choose
from byzmesh.data.dataset import Task
from byzmesh.learning.batches import crop_and_flip
from byzmesh.learning.flat import FlatModel
from byzmesh.learning.models.registry import MODELS
from launcher.planning.cost import model_size
from launcher.planning.draft import draw_plan

CIFAR = Task([3, 32, 32], 10, 1, 0)
ON_FEATURES = [name for name, model in MODELS.functions.items() if not hasattr(model, "on_tokens")]


@pytest.mark.parametrize("text", [*ON_FEATURES, "resnet18:norm=group", "cnn:norm=batch", "mlp:hidden=7"])
@pytest.mark.parametrize("task", [CIFAR, Task([1, 28, 30], 7, 1, 0)])
def test_a_model_is_as_large_as_it_says(text, task):
    flat = FlatModel(choice := choose(MODELS, text), task, 0)
    size = model_size(choice, task)
    assert (len(flat.vector), flat.parameters) == (size.entries, size.entries - size.statistics)
    assert flat.module(torch.zeros(2, *task.shape)).shape == (2, task.classes)


@pytest.mark.parametrize("text", ["gru", "gru:layers=2,width=5", "transformer", "transformer:width=6,heads=3,layers=1"])
def test_a_language_model_is_as_large_as_it_says(text):
    flat = FlatModel(choice := choose(MODELS, text), task := Task([9], 30, 1, 0, "language", "int64"), 0)
    size, output = model_size(choice, task), flat.module(torch.zeros(2, 9, dtype=torch.int64))
    assert (len(flat.vector), output.shape, output[0].numel()) == (size.entries, (2, 9, 30), size.outputs)


@pytest.mark.parametrize(("norm", "statistics"), [("batch", 9600), ("group", 0)])
def test_resnet18_is_the_32_pixel_variant(norm, statistics):
    flat = FlatModel(choose(MODELS, f"resnet18:norm={norm}"), CIFAR, 0)
    assert (flat.parameters, len(flat.vector) - flat.parameters) == (11_173_962, statistics)


def test_neural_models_have_their_own_defaults():
    settings = draw_plan(blobs(model="mlp:hidden=20000", lr=None), None).plan.settings
    assert (settings.lr, settings.l2, settings.keep_snapshots) == (0.3, 5e-4, 1)


def test_crop_and_flip():
    images = np.tile(np.arange(1, 5, dtype=np.uint8).reshape(1, 1, 2, 2), (3, 1, 1, 1))
    assert crop_and_flip(images, np.array([4, 13, 0]), 1)[:, 0].tolist() == [
        [[1, 2], [3, 4]],
        [[2, 1], [4, 3]],
        [[0, 0], [0, 1]],
    ]
