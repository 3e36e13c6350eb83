"""Train with other people's libraries, each beside a plain PyTorch loop. Ends with code 1 if they differ by 1e-4.

pip install ".[lora,huggingface]" loralib opacus schedulefree timm torch_geometric
python benchmarks/libraries.py [NAME ...] [--transport zmq]

Three agents average on a complete graph, and each run is stopped halfway and resumed. DistilBERT is downloaded.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import library_cases as cases
import torch
from torch.nn.functional import cross_entropy

import byzmesh
from byzmesh.core.streams import Draws
from byzmesh.runlog.records import RunFolder

AGENTS, TOLERANCE = 3, 1e-4


def on_tensors(model: Any, batch: Any) -> Any:
    return model(batch[0]), batch[1]


def on_tokens(model: Any, batch: Any) -> Any:
    return model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).logits, batch["labels"]


def on_graphs(model: Any, batch: Any) -> Any:
    return model(batch.x, batch.edge_index, batch.batch), batch.y


@dataclass(frozen=True)
class Case:
    dataset: Callable[[], Any]
    model: Callable[[], Any]
    optimizer: Callable[[Any, float], Any]
    lr: float
    rounds: int = 60
    call: Callable[[Any, Any], Any] = on_tensors

    def start(self) -> Any:
        torch.manual_seed(0)
        return self.model().train()


CASES = {
    "loralib": Case(cases.digits, cases.with_loralib, cases.adam, 0.01),
    "peft": Case(cases.reviews, cases.with_peft, cases.warmed_up, 1e-3, 10, on_tokens),
    "opacus": Case(cases.digits, cases.mlp, cases.private, 0.5),
    "schedulefree": Case(cases.digits, cases.mlp, cases.schedule_free, 0.02),
    "timm": Case(cases.pictures, cases.vit, cases.lookahead, 3e-4, 40),
    "distilbert": Case(cases.reviews, cases.distilbert, cases.warmed_up, 5e-5, 10, on_tokens),
    "geometric": Case(cases.graphs, cases.Convolutions, cases.adam, 0.02, call=on_graphs),
}


def in_byzmesh(case: Case, folder: Path, transport: str) -> byzmesh.Results:
    torch.save(case.start().state_dict(), start := folder / "start.pt")
    own = {kind: f"{cases.__file__}:{getattr(case, kind).__name__}" for kind in ("dataset", "model", "optimizer")}
    job = {"agents": AGENTS, "topology": "complete", "partition": "iid", "schedule": "constant", "init": start}
    job |= {"lr": case.lr, "rounds": case.rounds // 2, "eval_every": case.rounds, "transport": transport}
    byzmesh.run(byzmesh.Experiment(**own, **job, out=folder / "run", quiet=True, no_report=True))
    return byzmesh.resume(folder / "run", case.rounds, quiet=True, no_report=True)


def plain_loop(case: Case, shards: list[Any]) -> Any:
    """The average model. Of byzmesh it takes only the shards, and the draws that pick batches and seed dropout."""
    loader, models = case.dataset()[0], [case.start() for _ in shards]
    made = [case.optimizer(model, case.lr) for model in models]
    pairs = [each if isinstance(each, tuple) else (each, None) for each in made]
    switch(pairs, "train")
    for k in range(case.rounds):
        for n, (optimizer, scheduler) in enumerate(pairs):
            rows = shards[n][drawn("batch", n, k, len(shards[n]), loader.batch_size)]
            batch = loader.collate_fn([loader.dataset[row] for row in rows.tolist()])
            torch.manual_seed(int(drawn("dropout", n, k, 2**63)))
            optimizer.zero_grad()
            cross_entropy(*case.call(models[n], batch)).backward()
            optimizer.step()
            if scheduler:
                scheduler.step()
        average(models)
    switch(pairs, "eval")
    average(models)
    return models[0]


def switch(pairs: list[Any], mode: str) -> None:
    for optimizer, _ in pairs:
        if hasattr(optimizer, mode):
            getattr(optimizer, mode)()


@torch.no_grad()
def average(models: list[Any]) -> None:
    for copies in zip(*(model.parameters() for model in models), strict=True):
        if copies[0].requires_grad:
            mean = torch.stack(copies).mean(dim=0)
            for parameter in copies:
                parameter.copy_(mean)


def drawn(purpose: str, agent: int, k: int, below: int, *shape: int) -> Any:
    return Draws(lambda rng, steps: rng.integers(below, size=(steps, *shape)), 0, purpose, agent).at(k)


@torch.no_grad()
def scores(case: Case, model: Any) -> tuple[float, float]:
    outputs, targets = zip(*(case.call(model.eval(), batch) for batch in case.dataset()[1]), strict=True)
    output, target = torch.cat(outputs), torch.cat(targets)
    return cross_entropy(output, target).item(), (output.argmax(dim=1) == target).double().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--transport", default="zmq")
    options, sound = parser.parse_args(), True
    torch.set_num_threads(1)
    lines = ["| library | first test loss | last | plain loop | accuracy | plain loop | largest weight difference |"]
    lines.append("|---|--:|--:|--:|--:|--:|--:|")
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            results = in_byzmesh(CASES[name], Path(folder), options.transport)
            state, shards = results.state_dict(), RunFolder(Path(folder) / "run").read_shards()
        model = plain_loop(CASES[name], shards)
        apart = max((tensor - state[key]).abs().max().item() for key, tensor in model.state_dict().items())
        loss, accuracy = scores(CASES[name], model)
        first, last = results.metrics[0], results.metrics[-1]
        losses = f"{first['test_loss']:.4f} | {last['test_loss']:.4f} | {loss:.4f}"
        lines.append(f"| {name} | {losses} | {last['test_accuracy']:.1%} | {accuracy:.1%} | {apart:.0e} |")
        sound &= max(apart, abs(loss - last["test_loss"])) <= TOLERANCE
    print("\n".join(lines))
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
