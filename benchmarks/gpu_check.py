"""All that needs real GPUs, in under eight minutes and with no network. Writes a Markdown table.

python benchmarks/gpu_check.py [--out gpu-check.md] [--only tests,transports,rules,rounds] [--tiny]

Exits with 1 if a test or a run fails, or if `nccl` does not give the bits of `zmq`. A missed target is only shown.
"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from byzmesh import Experiment, run
from byzmesh.core import Logbook
from byzmesh.core.plugins import choose
from byzmesh.learning.models.registry import MODELS
from byzmesh.rules.blocks import BlockContext, Member
from byzmesh.rules.registry import RULES

ROOT = Path(__file__).parents[1]
AGENTS, DEGREE, B, IMAGE, CLASSES = 10, 7, 2, (3, 32, 32), 10
RULE_TARGET, ROUND_TARGET, MOST_SECONDS, TEST_SECONDS = 3, 1.25, 480, 240


@dataclass(frozen=True)
class Size:
    model: str
    batch: int
    repeats: int
    tests: str
    """What pytest's -k selects."""


FULL, TINY = Size("resnet18", 32, 20, ""), Size("mlp:hidden=4", 2, 2, "planted")


class Row(NamedTuple):
    work: str
    measured: str
    result: str
    target: str
    met: bool
    vital: bool = False
    """Missing it is a fault, and not only slow."""

    def __str__(self) -> str:
        return f"| {self.work} | {self.measured} | {self.result} | {self.target} | {'yes' if self.met else '**no**'} |"


def tests(size: Size) -> Iterator[Row]:
    files = sorted(ROOT.glob("tests/*/test_*gpu*.py"))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", size.tests, *files]
    command += [ROOT / "tests/contract/test_amp.py", ROOT / "tests/unit/test_attacks_in_blocks.py"]
    command += ["-n", "0" if size.tests else str(min(6, os.cpu_count() or 1))]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, start_new_session=True) as pytest:
        try:
            output = output_of(pytest)
        except BaseException:
            os.killpg(pytest.pid, signal.SIGKILL)  # its workers too
            raise
    print(output, file=sys.stderr)
    verdict = output.strip().rpartition("\n")[2]
    yield Row("the GPU tests", "", verdict, "all pass", pytest.returncode == 0, vital=True)


def output_of(pytest: subprocess.Popen[str]) -> str:
    """Tests that take too long are interrupted, so that pytest still tells of the failures until then."""
    try:
        return pytest.communicate(timeout=TEST_SECONDS)[0]
    except subprocess.TimeoutExpired:
        os.killpg(pytest.pid, signal.SIGINT)
        return pytest.communicate(timeout=20)[0]


def transports(size: Size) -> Iterator[Row]:
    job = {"model": "cnn:norm=batch", "attack": "alie", "rounds": size.repeats, "deterministic": True, "device": "cuda"}
    zmq, nccl = (summary_of(size, transport=name, **job)["model_sha256"] for name in ("zmq", "nccl"))
    work = f"ten agents, two of them attackers, on `nccl` over {torch.cuda.device_count()} GPU(s)"
    same = nccl == zmq
    yield Row(work, f"{nccl[:12]} against {zmq[:12]}", "same" if same else "differs", "`zmq`'s hash", same, vital=True)


def rules(size: Size) -> Iterator[Row]:
    entries = sum(parameter.numel() for parameter in module_of(size).parameters())
    own = torch.randn(entries, device="cuda")
    given = own + torch.randn(DEGREE, entries, device="cuda") * torch.arange(1, DEGREE + 1, device="cuda")[:, None] / 20
    inbox = given.clone()
    refill = partial(inbox.copy_, given)  # a rule may overwrite its inbox
    one_pass = milliseconds(lambda: inbox.sum(dim=0).add_(own), size.repeats, refill)
    for name in (name for name in RULES.functions if name != "none"):
        member = Member(0, Logbook(), lambda model, k: 0.0)
        context = BlockContext.of_one(member, own, [1 / (DEGREE + 1)] * DEGREE, B)
        ours = milliseconds(partial(RULES.function(name), own[None], inbox[None], context), size.repeats, refill)
        yield ratio(f"`{name}` on {DEGREE} vectors of {entries:,} floats", ours, one_pass, "one pass", RULE_TARGET)


def rounds(size: Size) -> Iterator[Row]:
    job = {"model": size.model, "attack": "label-flip", "rounds": 10 * size.repeats}  # these attackers train too
    for how, settings in {
        "`inproc` on one GPU": {"transport": "inproc", "device": "cuda:0", "amp": False},
        "`inproc` on one GPU with `--amp`": {"transport": "inproc", "device": "cuda:0", "amp": True},
        f"`nccl` on {torch.cuda.device_count()} GPU(s)": {"transport": "nccl", "device": "cuda", "amp": False},
    }.items():
        # The host sets the pace of such small steps, and its speed drifts.
        before = plain_steps(size, settings["amp"])
        ours = summary_of(size, **job, **settings)["ms_per_round"]
        after = plain_steps(size, settings["amp"])
        work = f"a round of ten `{size.model}` agents under `ios`, {how}"
        yield ratio(work, ours, (before + after) / 2, "ten plain steps", ROUND_TARGET)


def plain_steps(size: Size, amp: bool) -> float:
    """Milliseconds for a step of each of ten models on one GPU, on a batch that is there already."""
    modules = [module_of(size).cuda() for _ in range(AGENTS)]
    optimizers = [torch.optim.SGD(module.parameters(), lr=0.015, weight_decay=5e-4) for module in modules]
    x, y = torch.rand(size.batch, *IMAGE, device="cuda"), torch.randint(CLASSES, (size.batch,), device="cuda")

    def steps() -> None:
        for module, optimizer in zip(modules, optimizers, strict=True):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=amp):
                loss = cross_entropy(module(x), y)
            loss.backward()
            optimizer.step()

    return milliseconds(steps, size.repeats)


def module_of(size: Size) -> torch.nn.Module:
    return MODELS.bind(choose(MODELS, size.model))(list(IMAGE), CLASSES)


def summary_of(size: Size, **settings: Any) -> dict[str, Any]:
    """Of a run on noise in CIFAR-10's shape."""
    count = AGENTS * size.batch * 4
    x, y = np.random.default_rng(0).integers(256, size=(count, *IMAGE), dtype=np.uint8), np.arange(count) % CLASSES
    job = {"agents": AGENTS, "byz": B, "rule": "ios", "partition": "iid", "batch_size": size.batch}
    job |= {"eval_every": settings["rounds"], "checkpoint_every": 0, "quiet": True, "no_report": True}
    with tempfile.TemporaryDirectory() as folder:
        results = run(Experiment(dataset=(x, y, x[:50], y[:50]), out=Path(folder) / "run", **job, **settings))
    if results.status != "finished":
        raise RuntimeError(f"The run on {settings['transport']} ended as {results.status}.")
    return results.summary


def milliseconds(job: Callable[[], object], repeats: int, prepare: Callable[[], object] = tuple) -> float:
    """The median, after two calls to warm up."""
    times = []
    for _ in range(2 + repeats):
        prepare()
        torch.cuda.synchronize()
        began = time.perf_counter()
        job()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - began))
    return median(times[2:])


def ratio(work: str, ours: float, theirs: float, baseline: str, target: float) -> Row:
    measured, figure = f"{ours:,.2f} ms against {theirs:,.2f}", ours / theirs
    return Row(work, measured, f"{figure:.3g} × {baseline}", f"≤ {target:g}", figure <= target)


def rows_of(groups: list[Callable[[Size], Iterator[Row]]], size: Size) -> Iterator[Row]:
    """A group that fails leaves the others their turn, since time on a GPU is scarce."""
    began = time.perf_counter()
    for group in groups:
        try:
            yield from group(size)
        except Exception as error:
            traceback.print_exc()
            yield Row(group.__name__, "", type(error).__name__, "runs", met=False, vital=True)
        torch.cuda.empty_cache()
    seconds = time.perf_counter() - began
    yield Row("this check", "", f"{seconds:.0f} s", f"≤ {MOST_SECONDS}", seconds <= MOST_SECONDS)


def main() -> None:
    groups = {group.__name__: group for group in (tests, transports, rules, rounds)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--only", default=",".join(groups))
    parser.add_argument("--tiny", action="store_true", help="only try this script: its times then mean nothing")
    options = parser.parse_args()
    if strays := set(names := options.only.split(",")) - groups.keys():
        parser.error(f"--only takes {', '.join(groups)}, and not {min(strays)}.")
    if not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} sees no GPU.")
    cards = ", ".join(torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count()))
    faults = 0
    with options.out.open("w", encoding="utf-8") as table:

        def show(text: object) -> None:
            for file in (table, sys.stdout):
                print(text, file=file, flush=True)

        show(f"On {cards}, with torch {torch.__version__}" + ", at a tiny size" * options.tiny + ":\n")
        show("| work | measured | result | target | met |\n|---|---|--:|--:|---|")
        for row in rows_of([groups[name] for name in names], TINY if options.tiny else FULL):
            show(row)
            faults += row.vital and not row.met
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
