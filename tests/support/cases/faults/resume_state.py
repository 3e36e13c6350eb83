"""An optimizer that wraps another, as SAM and Lookahead do. The inner one holds the moments."""

import numpy as np
import torch
from torch import nn


def data():
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    x, test = (x / 16).astype("float32"), np.arange(len(y)) % 4 == 0
    return x[~test], y[~test], x[test], y[test]


def model():
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))


class Wrapper(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})
        self.inner = torch.optim.Adam(self.param_groups, lr=lr)

    def step(self):
        self.inner.param_groups = self.param_groups
        self.inner.step()


def optimizer(parameters, lr):
    return Wrapper(parameters, lr)
