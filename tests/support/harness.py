"""Running the product as a user would."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import warm

from byzmesh import Experiment, replay, resume, run
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.records.journals import records_of
from launcher.planning.draft import draw_plan

ROOT = Path(__file__).parents[2]
EXAMPLES, STORED, CASES = ROOT / "examples", ROOT / "tests" / "stored", Path(__file__).parent / "cases"
LAUNCH = str(Path(sys.executable).with_name("launch"))
BLOBS = {"dataset": str(CASES / "blobs.npz"), "lr": 0.2, "rounds": 40, "eval_every": 20}
EIGHT = {"topology": str(CASES / "eight.edges"), "byz_ids": "2,5"}
SMALL = {"agents": 4, "p": 1, "byz": 1, "rounds": 10}
MAIN_JOB = ["--topology", "er", "--p", "0.7", "--byz", "2"]
ENDLESS = 10**7
SECONDS = 150


def blobs(**settings):
    return Experiment(**{**BLOBS, "quiet": True, "no_report": True, **settings})


def run_blobs(**settings):
    return run(blobs(**settings))


def sha(**settings):
    return run_blobs(**{"transport": "inproc", **settings}).summary["model_sha256"]


def run_inproc(**settings):
    return run_blobs(transport="inproc", **settings)


def run_three(**settings):
    """Three agents on a complete graph, with the default step size."""
    return run_inproc(**{"agents": 3, "topology": "complete", "lr": None, **settings})


def planned(**settings):
    return draw_plan(blobs(**{"agents": 3, "topology": "complete", "lr": None, **settings}), None).plan


def extended(results, rounds):
    """The run, resumed from its last checkpoint."""
    longer = resume(results.folder, rounds=rounds, quiet=True, no_report=True)
    assert first_rounds(results.folder)[-1] == results.summary["round"]
    return longer


def cut_back_and_resumed(results):
    """The run, as if it had been killed just before its last checkpoint, and then resumed."""
    last = f"{results.summary['round']:07}"
    for path in [*results.folder.glob(f"agents/*/*/{last}.*"), results.folder / f"gathered/{last}.json"]:
        path.unlink()
    again = resume(results.folder, quiet=True, no_report=True)
    assert 0 < first_rounds(results.folder)[-1] < results.summary["round"]
    return again


def first_rounds(folder):
    return [record["round"] for record in journal(folder, 0) if record["event"] == "start"]


def final_models(results, key="model"):
    snapshots = RunFolder(results.folder).read_snapshots(results.summary["round"], results.summary["covers"])
    return {n: snapshots[n][key] for n in results.summary["covers"]}


def csv_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def plugin(source, name="mine"):
    """Writes a file that holds one component, and gives the text that chooses it."""
    Path(f"{name}.py").write_text(f"import numpy as np\nimport torch\n{textwrap.dedent(source)}")
    return f"{name}.py:{name}"


def installed(package, entry_points, example):
    """The environment in which a package is installed that holds this example as its one module."""
    site, (name, version) = Path("site").absolute(), package.split("-")
    (info := site / f"{package}.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name.replace('_', '-')}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(entry_points)
    shutil.copy(EXAMPLES / example, site / f"{name}.py")
    return os.environ | {"PYTHONPATH": str(site)}


def flags(report=False, **settings):
    pairs = {**BLOBS, **settings}.items()
    given = [part for key, value in pairs for part in (f"--{key.replace('_', '-')}", str(value))]
    return given if report else [*given, "--no-report"]


def launch(*arguments, env=None):
    return completed([LAUNCH, *map(str, arguments)], env)


def completed(command, env=None):
    """Runs `launch` or `python -m` to its end."""
    if not warm.is_wanted():
        return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, env=env)
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        process = warm.launch(command, out, err, env=env)
        try:
            return subprocess.CompletedProcess(command, process.wait(SECONDS), out.read_text(), err.read_text())
        finally:
            if alive(process):
                process.kill()


def wide_data(path, features):
    """Data whose model is as large as a test needs."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(120, features)).astype(np.float32) / features**0.5, np.arange(120) % 4
    np.savez(path, x_train=x[:80], y_train=y[:80], x_test=x[80:], y_test=y[80:])
    return str(path)


def until(condition, seconds=SECONDS):
    """Looks less often as the journals grow, since reading them takes time from the run."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(min(0.05, 0.01 + 9 * (time.thread_time() - began)))


def alive(process):
    try:
        # A zombie's other threads may still be exiting, and until then its files stay locked.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def journal(folder, agent):
    return [record for _, record, _ in records_of(RunFolder(folder), [agent])]


def honest(summary):
    return [agent for agent in summary["agents"] if agent["role"] == "honest"]


class Launched:
    """A `launch` in the background. Faults are scripted by what its journals say."""

    def __init__(self, parent, number, arguments, out=True, **options):
        self.folder, self._log = parent / f"run{number}", parent / f"output{number}"
        command = [LAUNCH, *map(str, arguments), *(["--out", str(self.folder)] if out else [])]
        with self._log.open("w") as log:
            if warm.is_wanted():
                self.process = warm.launch(command, self._log, self._log, **options)
            else:
                self.process = psutil.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)

    @property
    def output(self):
        return self._log.read_text()

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    def latest(self, agent):
        return next((record for record in reversed(journal(self.folder, agent)) if "tally" in record), {"round": -1})

    def when(self, condition):
        def check():
            running = alive(self.process)
            value = condition()
            assert value or running, self.output
            return value

        return until(check)

    def await_round(self, k, agent=0):
        self.when(lambda: self.latest(agent)["round"] >= k)
        return self.latest(agent)

    def agent(self, n):
        return psutil.Process([record["pid"] for record in journal(self.folder, n) if record["event"] == "start"][-1])

    def family(self):
        return self.process.children(recursive=True)

    def wait(self):
        return self.process.wait(SECONDS)

    def end(self):
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.family()]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.wait()


def replayed(folder):
    """Raises `ReplayDiffers`, or fails, unless the replay gives the run's hash and metrics."""
    again, before = replay(folder, quiet=True, no_report=True), json.loads((Path(folder) / "summary.json").read_text())
    assert before["model_sha256"] is not None
    assert (again.summary["model_sha256"], again.status) == (before["model_sha256"], before["status"])
    assert csv_rows(again.folder / "metrics.csv") == csv_rows(Path(folder) / "metrics.csv")
    return again


def untimed(rows):
    """Metrics, or the metrics.csv of a run folder, without the one column that is measured."""
    rows = csv_rows(rows / "metrics.csv") if isinstance(rows, Path) else rows
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]
