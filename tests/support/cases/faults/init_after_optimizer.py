"""Lookahead: the slow weights are copied when the optimizer is made."""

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


class Slow(torch.optim.SGD):
    def __init__(self, parameters, lr):
        super().__init__(parameters, lr=lr)
        self.param_groups[0]["steps"] = 0
        for p in self.param_groups[0]["params"]:
            self.state[p]["slow"] = p.detach().clone()

    def step(self):
        super().step()
        group = self.param_groups[0]
        group["steps"] += 1
        for p in group["params"] if group["steps"] % 5 == 0 else ():
            p.data.copy_(self.state[p]["slow"].lerp_(p.data, 0.5))


def optimizer(parameters, lr):
    return Slow(parameters, lr)
