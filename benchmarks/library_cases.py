"""The models, optimizers and data of libraries.py. It is also the plug-in file that the runs load."""

import random
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

BERT = "distilbert/distilbert-base-uncased"


def _digits(as_pictures: bool) -> tuple[Any, Any]:
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x, test = x.float() / 16, torch.tensor(np.arange(len(y)) % 4 == 0)
    if as_pictures:
        x = F.interpolate(x.view(-1, 1, 8, 8), 32).repeat(1, 3, 1, 1)
    return DataLoader(TensorDataset(x[~test], y[~test]), 32, True), DataLoader(TensorDataset(x[test], y[test]), 250)


def digits() -> tuple[Any, Any]:
    return _digits(as_pictures=False)


def pictures() -> tuple[Any, Any]:
    return _digits(as_pictures=True)


def reviews() -> tuple[Any, Any]:
    """Made-up sentences of unequal length, padded batch by batch."""
    from datasets import Dataset
    from transformers import AutoTokenizer, DataCollatorWithPadding

    rng, tokenizer = random.Random(0), AutoTokenizer.from_pretrained(BERT)
    things = ["The film", "This book", "Our dinner"]
    verdicts = [["awful", "dull", "boring", "a mess", "poor"], ["great", "moving", "superb", "a delight", "fine"]]
    texts = [
        f"{rng.choice(things)} was {'really ' * rng.randrange(5)}{rng.choice(verdicts[n % 2])}." for n in range(130)
    ]
    rows = Dataset.from_dict({**tokenizer(texts), "label": [n % 2 for n in range(130)]})
    collate = DataCollatorWithPadding(tokenizer)
    train, test = rows.select(range(90)), rows.select(range(90, 130))
    return DataLoader(train, 8, True, collate_fn=collate), DataLoader(test, 16, collate_fn=collate)


def graphs() -> tuple[Any, Any]:
    """Rings, stars and random graphs, with each node's degree as its features."""
    import networkx as nx
    from torch_geometric import loader, utils

    samples = []
    for n in range(240):
        size = 6 + n % 7
        kinds = nx.cycle_graph(size), nx.star_graph(size), nx.gnp_random_graph(size, 0.5, seed=n)
        graph = utils.from_networkx(kinds[n % 3])
        degrees = torch.bincount(graph.edge_index[0], minlength=graph.num_nodes)
        graph.x, graph.y = F.one_hot(degrees.clamp(max=7), 8).float(), torch.tensor([n % 3])
        samples.append(graph)
    return loader.DataLoader(samples[:180], 16, shuffle=True), loader.DataLoader(samples[180:], 32)


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))


def with_loralib() -> nn.Module:
    import loralib

    model = nn.Sequential(
        loralib.Linear(64, 64, r=8, lora_alpha=8), nn.ReLU(), loralib.Linear(64, 10, r=8, lora_alpha=8)
    )
    loralib.mark_only_lora_as_trainable(model)
    return model


def vit() -> Any:
    import timm

    sizes = {"img_size": 32, "patch_size": 8, "depth": 3, "num_classes": 10}
    return timm.create_model("vit_tiny_patch16_224", **sizes, drop_path_rate=0.1)


def distilbert() -> Any:
    from transformers import AutoModelForSequenceClassification

    return AutoModelForSequenceClassification.from_pretrained(BERT, num_labels=2)


def with_peft() -> Any:
    import peft

    config = peft.LoraConfig(task_type="SEQ_CLS", r=4, target_modules=["q_lin", "v_lin"], lora_dropout=0.1)
    return peft.get_peft_model(distilbert(), config)


class Convolutions(nn.Module):
    def __init__(self) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__()
        self.first, self.second, self.head = GCNConv(8, 16), GCNConv(16, 16), nn.Linear(16, 3)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor, batch: torch.Tensor) -> Any:
        from torch_geometric.nn import global_mean_pool

        x = self.second(self.first(x, edge_index).relu(), edge_index)
        return self.head(F.dropout(global_mean_pool(x, batch), 0.2, self.training))


def adam(model: nn.Module, lr: float) -> Any:
    return torch.optim.Adam([each for each in model.parameters() if each.requires_grad], lr)


def private(model: nn.Module, lr: float) -> Any:
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    GradSampleModule(model)  # which hooks its layers
    plain = torch.optim.SGD(model.parameters(), lr)
    return DPOptimizer(plain, noise_multiplier=0.5, max_grad_norm=1.0, expected_batch_size=32)


def schedule_free(model: nn.Module, lr: float) -> Any:
    from schedulefree import AdamWScheduleFree

    return AdamWScheduleFree(model.parameters(), lr, warmup_steps=5)


def lookahead(model: nn.Module, lr: float) -> Any:
    from timm.optim import create_optimizer_v2

    return create_optimizer_v2(model, "lookahead_adamw", lr=lr, weight_decay=0.01)


def warmed_up(model: nn.Module, lr: float) -> Any:
    from transformers import get_linear_schedule_with_warmup

    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    biases = [each for name, each in trained.items() if name.endswith("bias")]
    others = [each for name, each in trained.items() if not name.endswith("bias")]
    optimizer = torch.optim.AdamW([{"params": others}, {"params": biases, "weight_decay": 0}], lr)
    return optimizer, get_linear_schedule_with_warmup(optimizer, 1, 12)
