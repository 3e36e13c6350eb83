import os

# Before NumPy and torch are loaded: a thread that spins takes a core from the other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

import gc
import pickle
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
import warm
from harness import Launched
from hypothesis import settings
from pretend_gpus import pretend_gpus

from byzmesh.core.libc import keep_freed_memory
from launcher.studies import executors
from launcher.studies.cell_runs import run_cell

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
keep_freed_memory()  # as the command does; most tests call `run` as a script would
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # --deterministic sets it too late once cuBLAS has run
OWN_DATA = os.environ.get("BYZMESH_DATA")
if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4e9:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")  # thousands of run folders, each with an fsync per agent


@pytest.fixture(autouse=True, scope="session")
def no_outside_data(tmp_path_factory):
    """No test downloads anything, or sees the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BYZMESH_OFFLINE", "1")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("BYZMESH_DATA", "BYZMESH_MIRROR"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True, scope="session")
def lasting_fork_server():
    """Importing torch anew after every pause between runs would take longer than most tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("launcher.engines.children.SPARE_SECONDS", 600)
        yield


def pytest_collection():
    gc.disable()


def pytest_collection_modifyitems(items):
    """Spread each folder's files over the whole run. Tests that wait on sockets then leave no core idle."""
    files = list(dict.fromkeys(item.path for item in items))
    places = {}
    for file in files:
        siblings = [each for each in files if each.parent == file.parent]
        places[file] = siblings.index(file) / len(siblings), file
    items.sort(key=lambda item: places[item.path])


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects would otherwise be walked again and again
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def cold_start(request, monkeypatch):
    monkeypatch.setattr(warm, "COLD", request.node.get_closest_marker("cold") is not None)


@pytest.fixture(scope="session")
def real_data():
    """Finds a file or folder of real data, or skips."""

    def find(name):
        for folder in filter(None, (OWN_DATA, Path(__file__).parents[2] / "shared" / "data")):
            if (path := Path(__file__).parents[1] / folder / name).exists():
                return path.resolve()
        return pytest.skip(f"needs real data: set BYZMESH_DATA to a folder that holds {name}")

    return find


@pytest.fixture
def start(tmp_path):
    """Starts `launch` in the background, and ends it whatever the test does."""
    started = []

    def start(*flags, **options):
        started.append(Launched(tmp_path, len(started), flags, **options))
        return started[-1]

    yield start
    for launched in started:
        launched.end()


@pytest.fixture
def cells_here(monkeypatch):
    """A study's cells run in this process, from a copy such as a Dask worker gets. Gives those that were run."""
    cells = []

    def locally(todo, store, jobs):
        for cell in todo:
            cells.append(cell)
            yield cell, run_cell(pickle.loads(pickle.dumps(cell)), store / cell.key)

    monkeypatch.setattr(executors, "locally", locally)
    return cells


@pytest.fixture
def unpainted(monkeypatch):
    """For tests that look at no picture: every figure is built, but matplotlib saves it blank, which is far quicker."""
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda figure, renderer: None)


@pytest.fixture
def gpus():
    """The machine's own, or else three pretend ones."""
    with nullcontext() if torch.cuda.device_count() else pretend_gpus(3):
        yield


@pytest.fixture
def hardware():
    """For what pretend GPUs cannot show, or would take too long to."""
    if not torch.cuda.device_count():
        pytest.skip("needs a GPU")


@pytest.fixture
def pretend():
    """Three pretend GPUs, whatever the machine has."""
    with pretend_gpus(3) as machine:
        yield machine


@pytest.fixture
def pictures(tmp_path):
    """Small colour images, channels last, whose class is the brightest channel."""
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    x = (rng.integers(150, size=(150, 8, 8, 3)) + 100 * np.eye(3)[y][:, None, None]).astype(np.uint8)
    np.savez(tmp_path / "pictures.npz", x_train=x[:120], y_train=y[:120], x_test=x[120:], y_test=y[120:])
    return {"dataset": "pictures.npz", "model": "cnn:norm=batch", "agents": 6, "p": 1, "partition": "iid", "lr": 0.05}
