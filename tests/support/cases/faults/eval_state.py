"""A low-rank adapter that is folded into its frozen weight by eval(), as loralib does by default."""

import numpy as np
import torch
from torch import nn


def data():
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    x, test = (x / 16).astype("float32"), np.arange(len(y)) % 4 == 0
    return x[~test], y[~test], x[test], y[test]


class model(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Parameter(torch.randn(10, 64) / 20, requires_grad=False)
        self.down, self.up = nn.Parameter(torch.randn(8, 64) / 8), nn.Parameter(torch.zeros(10, 8))
        self.folded = False

    def train(self, mode=True):
        if self.folded == mode:
            self.base.data += (-1 if mode else 1) * (self.up @ self.down).detach()
            self.folded = not mode
        return super().train(mode)

    def forward(self, x):
        return x @ (self.base if self.folded else self.base + self.up @ self.down).T
