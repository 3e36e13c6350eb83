"""`launch report`, for the folder of a run or of a sweep."""

from pathlib import Path
from typing import Any

from byzmesh.core import BadInput, user_path
from launcher.api import runs
from launcher.api.staging import writing_out
from launcher.results import Results, Study
from launcher.terminal.display import Display


def report(
    folder: str | Path,
    *,
    data_dir: str | Path | None = None,
    dataset: Any = None,
    trust: bool = False,
    quiet: bool = False,
    json: bool = False,
) -> Results | Study:
    """Evaluate a run, while it is going or afterwards, and write its summary, tables and report.

    `dataset` and `trust` are as for `resume`. A run that is fully evaluated needs neither.

    For an unfinished sweep, it writes the tables, plots and report of the finished cells, and returns a `Study`.
    """
    if not (user_path(folder) / "study.json").is_file():
        return runs.report(folder, data_dir=data_dir, dataset=dataset, trust=trust, quiet=quiet, json=json)
    if json or data_dir or dataset is not None:
        raise BadInput(f"{folder} holds a study, and --json, --data-dir and --dataset are for a run. Leave them out.")
    return _of_a_sweep(user_path(folder).absolute(), Display(quiet))


def _of_a_sweep(folder: Path, display: Display) -> Study:
    from launcher.studies import unfinished
    from launcher.studies.sweep_outputs import publish

    if found := unfinished.so_far(folder):
        with writing_out("write to", folder / unfinished.FOLDER):
            return publish(*found, folder / unfinished.FOLDER, display)
    if not (folder / "report.html").is_file():
        raise unfinished.without_results(folder)
    if unfinished.is_marked(folder):
        display.warn(unfinished.OUTDATED)
    display.say("A study writes its own report when it ends. To make that anew, run the study's command again.")
    display.show([], f"Report: {folder / 'report.html'}")
    return Study(folder, [])
