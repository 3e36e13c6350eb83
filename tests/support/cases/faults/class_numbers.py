"""The test folder lacks the first class, so its numbers are shifted."""

import numpy as np
import torch


class Folder(torch.utils.data.Dataset):
    """Numbers its classes by itself, and says how, as an image folder does."""

    def __init__(self, counts, seed):
        self.classes = list(counts)
        self.class_to_idx = {name: place for place, name in enumerate(self.classes)}
        self.names = [name for name, count in counts.items() for _ in range(count)]
        self.targets = [self.class_to_idx[name] for name in self.names]
        centres = np.eye(3)[[["ant", "bee", "cow"].index(name) for name in self.names]]
        self.x = (centres + np.random.default_rng(seed).normal(size=centres.shape) / 10).astype("float32")

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row], self.targets[row]


def data():
    return Folder({"ant": 30, "bee": 30, "cow": 30}, 0), Folder({"bee": 10, "cow": 10}, 1)
