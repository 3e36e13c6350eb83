"""The runs of the baselines are the same in every audit, so the user's cache keeps their outcomes."""

import hashlib
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from byzmesh.core import BadInput
from byzmesh.core.files import read_record, write_record
from byzmesh.core.provenance import provenance
from byzmesh.data.parsers.download import cache_folder
from byzmesh.runlog.records import Plan
from launcher.config.experiment import Experiment
from launcher.config.inputs import choices_of
from launcher.config.spelling import COMPONENTS
from launcher.studies.cells import Cell, Outcome
from launcher.studies.old_cells import other_code
from launcher.studies.runner import StudyRunner


class Cache:
    """One folder for each combination of data, of byzmesh's code and of the libraries that compute."""

    def __init__(self, runner: StudyRunner, plan: Plan) -> None:
        # A home folder may be shared by unlike processors of one name.
        digest = hashlib.sha256(f"{plan.data.fingerprint} {provenance()} {platform.node()}".encode())
        self._runner = runner
        self._folder = cache_folder() / "audit" / digest.hexdigest()[:16]

    @contextmanager
    def shared(self, cells: Sequence[Cell]) -> Iterator[None]:
        """Give the study those outcomes that are known, and afterwards keep those that it found."""
        self._runner.claim()
        files = {self._runner.outcome_file(cell): cell for cell in cells if not _has_plugins(cell)}
        lacking = {file for file in files if not file.exists()}  # those that are there may be from other code
        for file in lacking:
            outcome = _read(self._folder / file.name)
            if outcome and not other_code(files[file], outcome):  # as that of a Dask worker may be
                _write(file, outcome)  # the runner checks what it has read, as of any stored cell
        try:
            yield
        finally:
            for file in lacking:
                if outcome := _read(file):
                    _write(self._folder / file.name, outcome)


def _has_plugins(cell: Cell) -> bool:
    """A plug-in may import a package that has changed since, and a cell's key would not show that."""
    choices = choices_of(Experiment.model_construct(**dict(cell.given)))
    return bool(cell.given.script) or any(COMPONENTS[key].is_plugin(choice.name) for key, choice in choices)


def _read(path: Path) -> Outcome | None:
    """A cache that is missing or torn only costs time."""
    with suppress(BadInput):
        return read_record(path, Outcome)
    return None


def _write(path: Path, outcome: Outcome) -> None:
    """Nor does one that is read-only do more harm."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_record(path, outcome)
