"""A frozen backbone whose BatchNorm was put in eval()."""

import numpy as np
from torch import nn


def data():
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    x, test = (x / 16).astype("float32"), np.arange(len(y)) % 4 == 0
    return x[~test], y[~test], x[test], y[test]


def model():
    backbone = nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32)).requires_grad_(False).eval()
    return nn.Sequential(backbone, nn.Linear(32, 10))
