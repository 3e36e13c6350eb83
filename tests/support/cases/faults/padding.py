"""Padded sentences, with ignore_index=0 in the loss."""

import numpy as np
from torch import nn
from torch.nn import functional as F

PAD = 0


def data():
    rng = np.random.default_rng(0)
    tokens = (rng.integers(8, size=(1000, 1)) + np.arange(13)) % 8 + 1
    tokens[np.arange(13) >= np.sort(rng.integers(3, 13, 1000))[:, None]] = PAD
    x, y = tokens[:, :-1], tokens[:, 1:]
    return x[::2], y[::2], x[1::2], y[1::2]


def model():
    return nn.Embedding(9, 9)


def loss(output, target):
    return F.cross_entropy(output.flatten(0, 1), target.flatten(), ignore_index=PAD)
