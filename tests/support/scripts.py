"""Small training scripts, as users would write them, and runs of those."""

import json
import textwrap
from pathlib import Path

import pytest

from byzmesh import Experiment, RunFailed, run

HEAD = """
import json, os, sys, time
import numpy as np, torch
from torch import nn
import byzmesh

def save(**facts):
    (mesh.folder / "facts.json").write_text(json.dumps(facts))

def flat(model):
    return torch.cat([each.detach().flatten().float() for each in model.parameters()]).tolist()

rng = np.random.default_rng(0)
Y = torch.arange(90) % 3
X = torch.tensor(rng.normal(size=(90, 4)), dtype=torch.float32) + 3 * torch.eye(4)[Y]
"""
LOOP = """
mesh = byzmesh.join()
x, y = mesh.shard(X, Y)
model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), 0.2)
mesh.attach(model, optimizer)
for epoch in range(2):
    for rows in torch.randperm(len(y)).split(4):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimizer.step()
    mesh.log(accuracy=(model(X).argmax(1) == Y).float().mean(), loss=nn.functional.cross_entropy(model(X), Y))
"""
"""Two epochs in batches of four, so that agents with unequal shards end in different rounds."""


def script(body=LOOP, name="train.py"):
    Path(name).write_text(HEAD + textwrap.dedent(body))
    return name


def experiment(body=LOOP, **settings):
    small = {"agents": 3, "topology": "complete", "quiet": True, "no_report": True}
    return Experiment(**small | {"script": settings.get("script") or script(body)} | settings)


def run_script(body=LOOP, **settings):
    return run(experiment(body, **settings))


def failure(body, **settings):
    """The message and the results of a run that must fail."""
    with pytest.raises(RunFailed) as caught:
        run_script(body, **settings)
    assert caught.value.results.status == "failed"
    return str(caught.value), caught.value.results


def facts(results):
    """By agent, what its script gave to `save`."""
    found = (results.folder / "agents").glob("*/output/facts.json")
    return dict(sorted((int(path.parts[-3]), json.loads(path.read_text())) for path in found))


def rounds(results):
    return [agent["rounds"] for agent in results.summary["agents"]]
