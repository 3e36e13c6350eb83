"""More of the zoo: objects that act in their own methods, and the inputs that real models take."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader, Dataset

TRAIN, ALL, BATCH = 60, 86, 8


def _normal(*shape):
    return torch.randn(ALL, *shape, generator=torch.Generator().manual_seed(0))


def _sentences():
    """Of 2 to 6 tokens from 1 to 9. Their class follows from the last token."""
    rng = np.random.default_rng(0)
    rows = [torch.tensor(rng.integers(1, 10, rng.integers(2, 7))) for _ in range(ALL)]
    return rows, [int(row[-1]) % 3 for row in rows]


class Listed(Dataset):
    def __init__(self, samples):
        self.samples = samples

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, i):
        return self.samples[i]


def _split(samples, collate=None):
    parts = Listed(samples[:TRAIN]), Listed(samples[TRAIN:])
    return [DataLoader(part, BATCH, shuffle=True, collate_fn=collate) for part in parts] if collate else parts


def pairs():
    x, kinds = _normal(5), torch.arange(ALL) % 4
    return _split([((x[i], kinds[i]), int(x[i, 0] > 0) + int(kinds[i] == 0)) for i in range(ALL)])


def masked():
    rows, labels = _sentences()
    tokens = pad_sequence(rows, batch_first=True)
    return _split([{"attention_mask": x > 0, "input_ids": x, "labels": y} for x, y in zip(tokens, labels, strict=True)])


def by_length(samples):
    rows, labels = zip(*sorted(samples, key=lambda sample: -len(sample[0])), strict=True)
    return pad_sequence(rows), torch.tensor(labels), torch.tensor([len(row) for row in rows])


def unequal():
    return _split(list(zip(*_sentences(), strict=True)), by_length)


def with_zeros(samples):
    return tuple(pad_sequence(rows, batch_first=True) for rows in zip(*samples, strict=True))


def unequal_text():
    rows = [(int(row[0]) + torch.arange(len(row) + 1)) % 9 + 1 for row in _sentences()[0]]
    return _split([(row[:-1], row[1:]) for row in rows], with_zeros)


class Graphs:
    """Several graphs as one, as PyTorch Geometric joins them."""

    def __init__(self, graphs):
        starts = np.cumsum([0, *(len(each["x"]) for each in graphs)])
        self.x, self.y = torch.cat([each["x"] for each in graphs]), torch.tensor([each["y"] for each in graphs])
        self.edge_index = torch.cat([each["edges"] + start for each, start in zip(graphs, starts, strict=False)], dim=1)
        self.batch = torch.arange(len(graphs)).repeat_interleave(torch.tensor(np.diff(starts)))

    def to(self, device):
        vars(self).update({name: tensor.to(device) for name, tensor in vars(self).items()})
        return self


def graphs():
    x, rings = _normal(5, 3), [torch.arange(3 + i % 3) for i in range(ALL)]
    nodes = [x[i, : len(ring)] + i % 3 for i, ring in enumerate(rings)]
    edges = [torch.stack([ring, ring.roll(1)]) for ring in rings]
    return _split([{"x": nodes[i], "edges": edges[i], "y": i % 3} for i in range(ALL)], Graphs)


class TwoInputs(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.body, self.kind = nn.Linear(5, classes), nn.Embedding(4, classes)

    def forward(self, x, kind):
        return self.body(x) + self.kind(kind)


class Masking(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.embed, self.head = nn.Embedding(10, 6), nn.Linear(6, classes)

    def forward(self, input_ids=None, token_type_ids=None, attention_mask=None):
        total = (self.embed(input_ids) * attention_mask[..., None]).sum(dim=1)
        return self.head(total / attention_mask.sum(dim=1, keepdim=True))


class Packing(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(10, 4), nn.GRU(4, 6), nn.Linear(6, classes)

    def forward(self, tokens, lengths):
        return self.head(self.gru(pack_padded_sequence(self.embed(tokens), lengths.cpu()))[1][0])


class OnTensors(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.layer, self.head = nn.Linear(shape[0], 6), nn.Linear(6, classes)

    def forward(self, x, edge_index, batch):
        x = self.layer(x.index_add(0, edge_index[1], x[edge_index[0]])).tanh()
        return self.head(x.new_zeros(int(batch.max()) + 1, 6).index_add(0, batch, x))


class OnGraphs(OnTensors):
    def forward(self, data):
        data.x = data.x / 2
        return super().forward(data.x, data.edge_index, data.batch)


def next_token():
    return nn.Embedding(10, 10)


def without_padding(output, target):
    return F.cross_entropy(output.transpose(1, 2), target, ignore_index=0)


class Folding(nn.Module):
    """eval() adds an adapter to the frozen weight, and train() takes it off."""

    def __init__(self, shape, classes):
        super().__init__()
        self.base = nn.Parameter(torch.randn(classes, shape[0]) / 4, requires_grad=False)
        self.down, self.up = nn.Parameter(torch.randn(2, shape[0]) / 2), nn.Parameter(torch.zeros(classes, 2))
        self.folded = False

    def train(self, mode=True):
        if self.folded == mode:
            self.base.data += (-1 if mode else 1) * (self.up @ self.down).detach()
            self.folded = not mode
        return super().train(mode)

    def forward(self, x):
        return x @ (self.base if self.folded else self.base + self.up @ self.down).T


class Caching(nn.Linear):
    """Keeps its normalized weight in evaluation, until the next training pass."""

    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.cached = None

    def forward(self, x):
        weight = F.normalize(self.weight) if self.training or self.cached is None else self.cached
        self.cached = None if self.training else weight
        return F.linear(x, weight, self.bias)


def _normed(shape, classes):
    return nn.Sequential(
        nn.Sequential(nn.Linear(shape[0], 6), nn.BatchNorm1d(6), nn.Dropout(0.2)), nn.Linear(6, classes)
    )


def held(shape, classes):
    net = _normed(shape, classes)
    net[0].requires_grad_(False).eval()
    return net


def pretrained(shape, classes):
    return held(shape, classes).eval()


class Sparse(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.ring = (torch.eye(shape[0]) + torch.eye(shape[0]).roll(1, 0) / 2).to_sparse()
        self.register_buffer("graph", self.ring / 2)

    def forward(self, x):
        return super().forward(torch.sparse.mm(self.graph, torch.sparse.mm(self.ring.to(x.device), x.T)).T)


class Drawing(nn.Linear):
    """Its noise comes from a generator of its own."""

    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
        self.rng = np.random.default_rng(1)

    def forward(self, x):
        return super().forward(x + x.new_tensor(self.rng.normal(size=x.shape)) / 4 if self.training else x)


class SavedDrawing(Drawing):
    def get_extra_state(self):
        return self.rng.bit_generator.state

    def set_extra_state(self, state):
        self.rng.bit_generator.state = state


class Tempered(nn.Module):
    """A loss with parameters: a temperature, and a centre for each class."""

    def __init__(self):
        super().__init__()
        self.temperature, self.centres = nn.Parameter(torch.ones(())), nn.Parameter(torch.randn(3, 3))

    def forward(self, output, target):
        return F.cross_entropy(output / self.temperature, target) + 0.1 * F.mse_loss(output, self.centres[target])


class Collecting(torch.optim.SGD):
    """Sums the gradients since zero_grad(), as Opacus collects them."""

    def step(self):
        for p in self.param_groups[0]["params"]:
            p.grad = self.state[p]["sum"] = self.state[p].get("sum", 0) + p.grad
        super().step()

    def zero_grad(self, set_to_none=True):
        super().zero_grad(set_to_none)
        self.state.clear()


class Lookahead(torch.optim.SGD):
    def __init__(self, parameters, lr):
        super().__init__(parameters, lr)
        self.param_groups[0]["steps"] = 0
        for p in self.param_groups[0]["params"]:
            self.state[p]["slow"] = p.detach().clone()

    def step(self):
        super().step()
        group = self.param_groups[0]
        group["steps"] += 1
        if group["steps"] % 5 == 0:
            for p in group["params"]:
                p.data.copy_(self.state[p]["slow"].lerp_(p.data, 0.5))


class Averaging(torch.optim.SGD):
    """Must be told to train. eval() swaps the weights for their running mean, and train() swaps them back."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, lr)
        self.param_groups[0]["training"] = False

    def step(self):
        assert self.param_groups[0]["training"]
        super().step()
        for p in self.param_groups[0]["params"]:
            self.state[p].setdefault("mean", p.detach().clone()).lerp_(p.data, 0.2)

    def train(self, mode=True):
        if self.param_groups[0]["training"] != mode:
            self.param_groups[0]["training"] = mode
            for p, state in self.state.items():
                p.data, state["mean"] = state["mean"], p.data

    def eval(self):
        self.train(False)


class Sharpness(torch.optim.SGD):
    """SAM as it is usually written: the gradients must be there, and the closure is for the second pass."""

    @torch.no_grad()
    def step(self, closure=None):
        assert closure is not None, "SAM needs a closure"
        parameters = self.param_groups[0]["params"]
        norm, before = torch.stack([p.grad.norm() for p in parameters]).norm(), [p.clone() for p in parameters]
        for p in parameters:
            p += 0.3 * p.grad / norm
        with torch.enable_grad():
            closure()
        for p, old in zip(parameters, before, strict=True):
            p.data = old
        super().step()


def collecting(parameters, lr):
    return Collecting(parameters, lr)


def lookahead(parameters, lr):
    return Lookahead(parameters, lr)


def averaging(parameters, lr):
    return Averaging(parameters, lr)


def sam(parameters, lr):
    return Sharpness(parameters, lr)


def scheduled(model, lr):
    named = dict(model.named_parameters())
    groups = [[p for name, p in named.items() if name.endswith(end)] for end in ("weight", "bias")]
    optimizer = torch.optim.AdamW([{"params": groups[0]}, {"params": groups[1], "weight_decay": 0}], lr)
    return optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, [3 * lr, lr], total_steps=9)
