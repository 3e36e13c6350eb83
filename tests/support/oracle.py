"""The plain PyTorch loop that byzmesh must agree with: a module and an optimizer per agent, averaged every round.

Of byzmesh it takes only what was drawn: the shards, and the streams that pick batches and seed random layers.
"""

import copy
import inspect
import random
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import zoo
import zoo_objects
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset, default_collate

from byzmesh.core.streams import Draws

AGENTS, ROUNDS, STEPS, BATCH, L2, DECAY = 3, 8, 2, 8, 0.01, 0.1
RATES = {"sgd": 0.1, "adam": 0.01, "adamw": 0.01, "rmsprop": 0.003, "lbfgs": 0.1}
RATES |= {"collecting": 0.1, "lookahead": 0.1, "averaging": 0.1, "sam": 0.1, "scheduled": 0.01}
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


def binary(output, target):
    return F.binary_cross_entropy_with_logits(output.view(target.shape), target.float())


def file_of(name):
    return zoo if hasattr(zoo, name) else zoo_objects


def named(name):
    return f"{file_of(name).__file__}:{name}"


@dataclass
class Case:
    model: str
    dataset: str = "blobs"
    options: dict = field(default_factory=dict)
    outputs: int = 3
    loss: object = F.cross_entropy
    """As a user's own loop would compute it. A class is made, and trained with the model."""
    settings: dict = field(default_factory=dict)
    call: object = lambda module, batch: (module(batch[0].clone()), batch[1])
    """From a batch to the output and the target."""
    shape: list | None = None
    trains: object = lambda module: module.train()
    """What the loop does before it trains."""

    def data(self):
        """The training set, the test set, and the function that makes a batch."""
        found = getattr(file_of(self.dataset), self.dataset)(**self.options)
        if isinstance(found[0], DataLoader):
            return found[0].dataset, found[1].dataset, found[0].collate_fn
        pairs = found[:2], found[2:]
        return *(found if len(found) == 2 else [TensorDataset(*map(torch.tensor, x)) for x in pairs]), default_collate

    def module(self):
        (train, _, collate), make = self.data(), getattr(file_of(self.model), self.model)
        batch = collate([train[0], train[1]])
        given = {"shape": self.shape or list(batch[0].shape[1:]), "classes": self.outputs}
        with torch.random.fork_rng([]), torch.no_grad():
            torch.manual_seed(5)
            module = make(**{name: given[name] for name in inspect.signature(make).parameters})
            if any(map(torch.nn.parameter.is_lazy, module.parameters())):
                self.call(module.eval(), batch)
        self.trains(module)
        return module

    def criterion(self):
        with torch.random.fork_rng([]):
            torch.manual_seed(6)
            return self.loss() if isinstance(self.loss, type) else self.loss

    def experiment(self, optimizer):
        torch.save(self.module().state_dict(), start := Path("start.pt"))
        if isinstance(self.loss, type):
            torch.save(self.criterion().state_dict(), "loss.pt")
        options = "".join(f",{key}={value}" for key, value in self.options.items())
        return {
            "model": named(self.model),
            "dataset": named(self.dataset) + options,
            "optimizer": optimizer if optimizer in OPTIMIZERS else named(optimizer),
            **{"agents": AGENTS, "topology": "complete", "rule": "mean", "partition": "iid", "init": start},
            **{"rounds": ROUNDS, "local_steps": STEPS, "batch_size": BATCH, "lr": RATES[optimizer]},
            **{"l2": L2 * (optimizer in OPTIMIZERS), "schedule": f"inverse:decay={DECAY}", **self.settings},
        }


def own(loss):
    return {"loss": named(loss)}


def _by_name(module, batch):
    return module(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]), batch["labels"]


ZOO = {
    "plain": Case("Net"),
    "clipped": Case("Net", settings={"clip_norm": 0.2}),
    "weight.data is assigned": Case("MaxNorm"),
    "weights move to a flat buffer": Case("Flattening"),
    "buffers are assigned": Case("Rebound"),
    "a frozen teacher follows": Case("Teacher"),
    "a plain number counts steps": Case("Counting"),
    "frozen weights": Case("frozen"),
    "spectral norm": Case("spectral"),
    "input changed in place": Case("InPlace", settings={"batch_size": "full"}),
    "float64": Case("Double", options={"dtype": "float64"}),
    "a tuple in training": Case("Aux", loss=lambda out, y: F.cross_entropy(getattr(out, "logits", out), y)),
    "an object with logits": Case("Object", loss=lambda out, y: F.cross_entropy(out.logits, y)),
    "a loss on all outputs": Case(
        "Pair", loss=lambda *pair: zoo.with_penalty(*pair).mean(), settings=own("with_penalty")
    ),
    "batch norm, dropout, a lazy layer": Case("normed", "images"),
    "random transforms": Case("Net", "noisy"),
    "tokens": Case("Tokens", "tokens", outputs=2),
    "uint8 tokens": Case("Tokens", "tokens", {"dtype": "uint8"}, 2),
    "series": Case("Series", "series", outputs=2),
    "one logit": Case("one_logit", options={"classes": 2}, loss=binary),
    "one probability": Case(
        "one_probability", options={"classes": 2}, loss=lambda p, y: F.binary_cross_entropy(p, y.float())
    ),
    "regression": Case("Net", "values", outputs=1, loss=lambda out, y: F.mse_loss(out[:, 0], y)),
    "two values": Case("Net", "values", {"outputs": 2}, 2, F.mse_loss),
    "huber": Case("Net", "values", outputs=1, loss=lambda out, y: zoo.huber(out[:, 0], y), settings=own("huber")),
    "a loss that squeezes": Case("Net", "values", outputs=1, loss=zoo.squeezing, settings=own("squeezing")),
    "a column of targets": Case("two_outputs", "column", loss=zoo.gaussian, settings=own("gaussian")),
    "a loss on pairs": Case("Net", "values", outputs=1, loss=zoo.ranking, settings=own("ranking")),
    "labels of ±1": Case("one_logit", "signs", loss=zoo.hinge, settings=own("hinge")),
    "one-hot targets": Case("Net", "one_hot", outputs=4, loss=zoo.soft, settings=own("soft")),
    "a loss that shifts": Case("Tied", "repeated", outputs=11, loss=zoo.causal, settings=own("causal")),
    "several probabilities": Case("Heads", "labels", loss=lambda p, y: F.binary_cross_entropy(p, y.float())),
    "multilabel": Case("Net", "labels", loss=binary),
    "language": Case("Tied", "text", outputs=11, loss=lambda out, y: F.cross_entropy(out["logits"].transpose(1, 2), y)),
    "eval() folds an adapter in": Case("Folding"),
    "evaluation fills a cache": Case("Caching"),
    "a frozen part in eval()": Case("held", trains=lambda module: None),
    "a model with dropout that comes in eval()": Case("pretrained"),
    "sparse tensors": Case("Sparse"),
    "a generator in the extra state": Case("SavedDrawing"),
    "a loss with parameters": Case("Net", loss=zoo_objects.Tempered, settings=own("Tempered")),
    "a tuple of inputs": Case(
        "TwoInputs", "pairs", call=lambda module, batch: (module(*batch[0]), batch[1]), shape=[5]
    ),
    "a dict of inputs": Case("Masking", "masked", call=_by_name, shape=[6]),
    "unequal lengths": Case("Packing", "unequal", call=lambda module, batch: (module(batch[0], batch[2]), batch[1])),
    "padded targets": Case(
        "next_token", "unequal_text", loss=zoo_objects.without_padding, settings=own("without_padding")
    ),
    "batches of graphs": Case(
        "OnGraphs", "graphs", call=lambda module, data: (module(copy.copy(data)), data.y), shape=[3]
    ),
    "graphs by their tensors": Case(
        "OnTensors", "graphs", call=lambda module, g: (module(g.x, g.edge_index, g.batch), g.y), shape=[3]
    ),
}


def plain_loop(case, optimizer, shards, rounds):
    """The average module's state, its loss's state, and its loss on the test set."""
    train, test, collate = case.data()
    modules, losses = [case.module() for _ in shards], [case.criterion() for _ in shards]
    optimizers, schedules = zip(*map(partial(_optimizer, optimizer), modules, losses), strict=True)
    for k in range(rounds):
        for n, shard in enumerate(shards):
            for step in range(k * STEPS, (k + 1) * STEPS):
                rows = shard if case.settings.get("batch_size") else shard[_drawn("batch", n, step, len(shard), BATCH)]
                _seed(_drawn("transform", n, step, 2**63))
                batch = collate([train[row] for row in rows])
                seed = _drawn("dropout", n, step, 2**63)
                closure = partial(_backward, case, modules[n], losses[n], optimizers[n], batch, seed)
                if optimizer != "lbfgs":
                    closure()
                optimizers[n].step(*[closure] * (optimizer in ("lbfgs", "sam")))
            schedules[n].step()
        _average(modules)
        _average(losses)
    for each in optimizers:
        getattr(each, "eval", lambda: None)()
    _average(modules)
    state, loss_state = copy.deepcopy(modules[0].state_dict()), getattr(losses[0], "state_dict", dict)()
    with torch.no_grad():
        batch = collate([test[row] for row in range(len(test))])
        return state, loss_state, float(losses[0](*case.call(modules[0].eval(), batch)))


def _average(modules):
    if isinstance(modules[0], torch.nn.Module):
        states = [module.state_dict() for module in modules]
        floats = [key for key, own in states[0].items() if torch.is_tensor(own) and own.is_floating_point()]
        mean = {key: sum((state[key] for state in states[1:]), states[0][key]) / len(states) for key in floats}
        for module, state in zip(modules, states, strict=True):
            module.load_state_dict(state | mean)


def _optimizer(name, module, loss):
    """With its scheduler."""
    if name == "scheduled":
        return zoo_objects.scheduled(module, RATES[name])
    parameters = [p for p in (*module.parameters(), *getattr(loss, "parameters", list)()) if p.requires_grad]
    make = partial(OPTIMIZERS[name], weight_decay=L2) if name in OPTIMIZERS else getattr(file_of(name), name)
    optimizer = make(parameters, RATES[name])
    getattr(optimizer, "train", lambda: None)()
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda k: 1 / (1 + DECAY * k))


def _backward(case, module, criterion, optimizer, batch, seed):
    _seed(seed)
    optimizer.zero_grad()
    loss = criterion(*case.call(module, batch))
    loss.backward()
    if most := case.settings.get("clip_norm"):
        torch.nn.utils.clip_grad_norm_(module.parameters(), most)
    return loss


def _drawn(purpose, agent, step, below, *shape):
    return _draws(purpose, agent, below, shape).at(step)


@cache
def _draws(purpose, agent, below, shape):
    return Draws(lambda rng, steps: rng.integers(below, size=(steps, *shape)), 0, purpose, agent)


def _seed(seed):
    random.seed(int(seed))
    np.random.seed(int(seed) % 2**32)
    torch.default_generator.manual_seed(int(seed))
