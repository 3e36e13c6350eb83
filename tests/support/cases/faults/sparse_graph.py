"""A graph layer whose sparse adjacency matrix is an attribute."""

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
        ring = ((torch.eye(64) + torch.eye(64).roll(1, 0)) / 2).to_sparse()
        self.graph = ring
        self.layer = nn.Linear(64, 10)

    def forward(self, x):
        return self.layer(torch.sparse.mm(self.graph, x.T).T)
