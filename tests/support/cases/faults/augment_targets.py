"""Segmentation: the mask marks the positive pixels."""

import numpy as np
from torch import nn
from torch.nn import functional as F


def data():
    x = np.random.default_rng(0).normal(size=(300, 1, 8, 8)).astype("float32")
    y = (x > 0).astype("float32")
    return x[:240], y[:240], x[240:], y[240:]


def model():
    return nn.Conv2d(1, 1, 3, padding=1)


def loss(output, target):
    return F.binary_cross_entropy_with_logits(output, target)


def metric(output, target):
    return ((output > 0) == (target > 0)).float().mean()


def moved(y, down, right, mirror):
    """The target after its image was shifted and mirrored."""
    y = F.pad(y, (right, -right, down, -down))
    return y.flip(-1) if mirror else y
