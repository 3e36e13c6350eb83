"""Schedule-free SGD: eval() puts the averaged weights into the model."""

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


class Averaging(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr, "steps": 0})

    def step(self):
        group = self.param_groups[0]
        group["steps"] += 1
        for p in group["params"]:
            fast = self.state[p].setdefault("fast", p.detach().clone())
            mean = (p.data - 0.1 * fast) / 0.9
            fast -= group["lr"] * p.grad
            p.data.copy_(mean.lerp(fast, 1 / group["steps"]).lerp(fast, 0.1))

    def eval(self):
        for p in self.param_groups[0]["params"]:
            p.data.copy_((p.data - 0.1 * self.state[p]["fast"]) / 0.9)


def optimizer(parameters, lr):
    return Averaging(parameters, lr)
