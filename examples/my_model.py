"""launch --model examples/my_model.py:MyModel --lr 0.1"""

import math

from torch import nn


class MyModel(nn.Module):
    def __init__(self, shape, classes, width: int = 64):
        super().__init__()
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), width), nn.LayerNorm(width), nn.GELU())
        self.out = nn.Linear(width, classes)

    def forward(self, x):
        return self.out(self.hidden(x))
