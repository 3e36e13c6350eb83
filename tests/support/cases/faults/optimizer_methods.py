"""An optimizer whose zero_grad() clears more than .grad, as Opacus's does."""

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


class Collecting(torch.optim.SGD):
    """Sums the gradients since zero_grad()."""

    def step(self):
        for p in self.param_groups[0]["params"]:
            p.grad = self.state[p]["sum"] = self.state[p].get("sum", 0) + p.grad
        super().step()

    def zero_grad(self, set_to_none=True):
        super().zero_grad(set_to_none)
        self.state.clear()


def optimizer(parameters, lr):
    return Collecting(parameters, lr=lr)
