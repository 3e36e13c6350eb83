"""Where cells run: in forks on this machine, or on a Dask cluster. Both yield outcomes as they come."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path

from byzmesh.core.devices import gpus, pick_device
from byzmesh.core.files import read_record, write_record
from byzmesh.core.plugins import store as plugins
from launcher.engines.children import ServerLost, warm_children
from launcher.planning.graph import DEFAULT_AGENTS
from launcher.planning.resources import cores
from launcher.results import RunFailed
from launcher.studies.cell_runs import run_on_dask
from launcher.studies.cells import Cell, Outcome
from launcher.studies.clusters import Cluster

Outcomes = Generator[tuple[Cell, Outcome] | None, None, None]
"""None is yielded about once a second while nothing ends, so that the caller can redraw."""


def default_jobs(cells: Sequence[Cell]) -> int:
    """One per GPU if the cells use GPUs, and otherwise one per core. A script's cell has a process for every agent."""
    if any(cell.given.script for cell in cells) and all(cell.given.device == "cpu" for cell in cells):
        return max(1, cores() // max(cell.given.agents or DEFAULT_AGENTS for cell in cells))
    return max((len(gpus(device)) for device in {cell.given.device for cell in cells}), default=0) or cores()


def locally(cells: Sequence[Cell], store: Path, jobs: int | None) -> Outcomes:
    """The cells for the CPU first, and then those for GPUs, each with their own number at a time."""
    plugins.save({code for cell in cells for code in cell.plugins.values()}, store / plugins.FOLDER)
    for on_gpu in (False, True):
        if some := [cell for cell in cells if (cell.given.device != "cpu") == on_gpu]:
            yield from _forked(some, store, jobs or default_jobs(some))


def _forked(cells: Sequence[Cell], store: Path, jobs: int) -> Outcomes:
    """A fork per cell: one that crashes takes no other with it, and none outlives this process."""
    waiting = deque(cells)
    free = list(range(jobs))
    running = dict[str, tuple[Cell, int]]()
    with warm_children() as children:
        try:
            while waiting or running:
                while waiting and free:
                    cell = waiting.popleft()
                    slot = free.pop(0)
                    running[cell.key] = cell, slot
                    folder = store / cell.key
                    folder.mkdir(exist_ok=True)
                    write_record(folder / "task.json", _on_gpu(cell, slot))
                    children.start(cell.key, "launcher.studies.cell_runs:prepare", folder / "task.json", folder / "log")
                yield None
                for key, code in children.poll(1.0).items():
                    cell, slot = running.pop(key)
                    free.append(slot)
                    yield cell, _outcome(store / key, code)
            children.forget_data()
        except ServerLost:
            raise RunFailed(
                "The process that starts the study's cells died. Run the same command again to go on."
            ) from None


def on_dask(cells: Sequence[Cell], cluster: Cluster) -> Outcomes:
    """Dask gives the cell of a Dask worker that dies to another."""
    try:
        yield from _gathered(cells, cluster)
    except (CancelledError, OSError):
        raise RunFailed(
            f"{cluster.name} is gone, or has cancelled the cells. Those that finished are kept. Run the same command "
            "again to go on."
        ) from None


def _gathered(cells: Sequence[Cell], cluster: Cluster) -> Outcomes:
    import distributed

    client = cluster.client
    futures = {client.submit(run_on_dask, cell, _codes(cell), pure=False): cell for cell in cells}
    idle = 0
    while futures:
        try:
            distributed.wait(list(futures), timeout=1, return_when="FIRST_COMPLETED")
        except distributed.TimeoutError:
            idle = 0 if client.status == "running" and client.nthreads() else idle + 1
            if reason := cluster.hopeless(idle):
                raise RunFailed(reason) from None
            yield None
        for future in [future for future in futures if future.done()]:
            error = future.exception() if future.status == "error" else None
            yield futures.pop(future), Outcome("failed", repr(error)) if error else future.result()


def _codes(cell: Cell) -> dict[str, bytes]:
    return {code: plugins.content(code) for code in cell.plugins.values()}


def _on_gpu(cell: Cell, slot: int) -> Cell:
    if (device := cell.given.device) == "cpu":
        return cell
    return replace(cell, settings=cell.settings | {"device": pick_device(device, slot)})


def _outcome(folder: Path, code: int) -> Outcome:
    if code:
        return Outcome("failed", f"its process ended with code {code}; see {folder / 'log'}")
    return read_record(folder / "outcome.json", Outcome)
