"""`launch compare`: several runs in one report."""

from collections.abc import Sequence
from pathlib import Path

from byzmesh.core import BadInput, user_path
from byzmesh.core.plugins.trust import takes_trust
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.results.outputs import read_outputs
from launcher.api.staging import new_file
from launcher.terminal.display import Display
from launcher.terminal.tables import table_of

MOST_RUNS = 28
"""As many as have a colour and a dash of their own."""


@takes_trust
def compare(
    folders: Sequence[str | Path], out: str | Path | None = None, *, trust: bool = False, quiet: bool = False
) -> Path:
    """Overlay the curves of runs, and tabulate what differs between them. Returns the report's path."""
    from byzmesh.runlog.reports.comparison import Comparison

    names = [folders] if isinstance(folders, str | Path) else folders
    runs = {folder.path.resolve(): folder for folder in map(RunFolder, names)}
    if not 2 <= len(runs) <= MOST_RUNS:
        raise BadInput(f"Name from 2 to {MOST_RUNS} different run folders, not {len(runs)}. For more, use a sweep.")
    outputs = {path: read_outputs(folder) for path, folder in runs.items()}
    if len({each.plan.script is None for each in outputs.values()}) > 1:
        raise BadInput("A script's columns mean other things than the built-in loop's. Compare runs of one kind.")
    if empty := [path for path, each in outputs.items() if not each.metrics]:
        raise BadInput(f"No round of {empty[0]} has been evaluated. Run `launch report` on it first.")
    comparison, display = Comparison(outputs), Display(quiet)
    with new_file(None if out is None else user_path(out), "compare", ".html") as (path, file):
        file.write(comparison.page().encode(errors="backslashreplace"))
    for note in comparison.notes:
        display.warn(note)
    tables = [table_of(title, rows, "the report") for title, rows in comparison.headlines().items()]
    display.show(tables, f"Report: {path}")
    return path
