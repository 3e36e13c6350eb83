"""Under torchrun every rank is one agent. Rank 0 draws the plan first, and hands out the bundles."""

from __future__ import annotations

import itertools
import json
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from agent.bundle import Bundle, Home
from agent.catalogue import TOPOLOGIES
from agent.errors import BadInput
from agent.learning.devices import gpus
from agent.storage import read_record, replacing
from launcher.bundles import Bundler
from launcher.children import Children, ServerLost
from launcher.components import choose, is_path
from launcher.console import Display
from launcher.experiment import Experiment
from launcher.results import Results
from runlog.folder import RunFolder
from runlog.journals import Journals
from runlog.plan import Plan

CHUNK = 4 * 2**20
"""torch's store takes no value above 8 MB."""
PLAN_SECONDS = 2 * 3600
"""Rank 0 may have to download CIFAR-10 first."""
_RUNS = itertools.count()  # a script may run several experiments in turn


def rank() -> int | None:
    """None unless torchrun started this process."""
    return int(os.environ["RANK"]) if "TORCHELASTIC_RUN_ID" in os.environ else None


def fitted(experiment: Experiment) -> Experiment:
    """One agent per rank, unless the experiment says how many."""
    from_file = is_path(TOPOLOGIES, choose(TOPOLOGIES, experiment.topology).name)
    return experiment if experiment.agents or from_file else experiment.replace(agents=_world())


def on_one_node() -> bool:
    return int(os.environ["LOCAL_WORLD_SIZE"]) == _world()


def check(plan: Plan) -> None:
    for key in ("device", "eval_device"):
        gpus(plan.settings[key])
    if plan.settings["transport"] not in ("gloo", "nccl"):
        raise BadInput("Under torchrun, give --transport gloo or --transport nccl.")
    if len(plan.seats) != _world():
        raise BadInput(f"torchrun started {_world()} ranks for {len(plan.seats)} agents. Start one rank per agent.")


def lead(folder: RunFolder, plan: Plan, first_round: int, display: Display) -> list[int]:
    """Rank 0's part. Returns the agents whose folders lie on other machines' disks."""
    store, bundler = _store(), Bundler(plan, first_round)
    bundler.write(folder)
    files = [*(f"shard/{path.name}" for path in folder.home(plan.honest[0]).shard.iterdir()), "bundle.json"]
    news = {"folder": str(folder.path), "run": bundler.run, "present": plan.present, "files": files}
    store.set("run", json.dumps(news | {"resumed": folder.home(plan.honest[0]).journal.exists()}))
    remote = [n for n in plan.present if n and store.get(f"lacks/{n}") == b"1"]
    for n in remote:
        for name in files:
            _put(store, f"{n}/{name}", (folder.home(n).path / name).read_bytes())
    with _watching(folder, plan, display):
        if 0 in plan.present:
            _take_part(folder.home(0), store)
        store.wait([f"done/{n}" for n in plan.present if n], timedelta(days=365))  # torchrun ends us if one dies
    return remote


def follow(n: int) -> Results:
    """Any other rank's part. Rank 0 speaks for the run."""
    store = _store()
    news = json.loads(store.get("run"))
    home = RunFolder(news["folder"]).home(n)
    if n in news["present"]:
        lacks = not _holds(home, news["run"])
        if lacks and home.journal.exists() and not news["resumed"]:
            raise BadInput(f"On rank {n}'s node, {home.path} holds an earlier run. Choose another --out.")
        store.set(f"lacks/{n}", str(int(lacks)))
        for name in news["files"] * lacks:
            (home.path / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(home.path / name) as file:
                file.writelines(_take(store, f"{n}/{name}"))
        _take_part(home, store)
        store.set(f"done/{n}", "")
    return Results(Path(news["folder"]), {"status": "finished", "rank": n}, [], [], {})


def _take_part(home: Home, store: Any) -> None:
    from agent.process import run_bundle
    from agent.transport.distributed import join_group

    bundle = replace(read_record(home.bundle, Bundle), slot=int(os.environ["LOCAL_RANK"]))
    if bundle.network.transport == "nccl" and int(os.environ["LOCAL_WORLD_SIZE"]) > len(gpus(bundle.training.device)):
        raise BadInput("nccl needs a GPU per rank. Start fewer ranks per node, or use --transport gloo.")
    run_bundle(bundle, home, lambda bundle, home, model: join_group(bundle, model, store))


@contextmanager
def _watching(folder: RunFolder, plan: Plan, display: Display) -> Iterator[None]:
    """A live reader in its own process, and a thread that shows what it finds."""
    over, journals = threading.Event(), Journals(folder, plan)

    def show() -> None:
        while not over.wait(0.5):
            journals.refresh()
            display.advance(folder, journals)

    with closing(Children()) as children:
        with suppress(ServerLost):
            children.start("follow", "follow", folder.path, folder.gather_log)
        (thread := threading.Thread(target=show, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            thread.join(5)


def _holds(home: Home, run: str) -> bool:
    """Whether this rank sees rank 0's disk."""
    try:
        return read_record(home.bundle, Bundle).run == run
    except BadInput:
        return False


def _put(store: Any, key: str, content: bytes) -> None:
    starts = range(0, len(content), CHUNK)
    for index, start in enumerate(starts):
        store.set(f"{key}/{index}", content[start : start + CHUNK])
    store.set(key, str(len(starts)))


def _take(store: Any, key: str) -> Iterator[bytes]:
    for index in range(int(store.get(key))):
        yield store.get(f"{key}/{index}")
        store.delete_key(f"{key}/{index}")


def _store() -> Any:
    import torch.distributed as dist

    store = next(dist.rendezvous("env://", timeout=timedelta(seconds=PLAN_SECONDS)))[0]
    return dist.PrefixStore(f"byzmesh/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_RUNS)}", store)


def _world() -> int:
    return int(os.environ["WORLD_SIZE"])
