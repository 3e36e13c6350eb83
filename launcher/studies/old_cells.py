"""Cells that other installed code made: how a study tells of them, and sets them aside."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from byzmesh.core import BadInput, unknown
from byzmesh.core.files import read_record
from byzmesh.core.migrations import upgraded_plan
from byzmesh.core.plugins import canonical
from byzmesh.core.provenance import Provenance, provenance
from byzmesh.runlog.records import Plan
from launcher.config.inputs import packages_of
from launcher.studies.cells import Cell, Outcome
from launcher.studies.folder import REPLACED, new_aside

CHOICES = ("keep", "redo")
MOST_SECONDS = 300
"""Redoing cells may take so long before a study asks."""
OFFER = (
    "`--old-cells redo` runs them again, and keeps the old ones in cells/replaced. `--old-cells keep` takes them as "
    "they are, and marks the tables. `launch plot` draws a stored sweep without either."
)


@dataclass(frozen=True)
class Share:
    """So many cells were made with these, in turn."""

    cells: int
    made_with: list[Provenance | None]


@dataclass(frozen=True)
class Provenances:
    """provenance.json: what made the cells behind a study's outputs."""

    shares: list[Share]

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Provenances":
        """A cell from before this was recorded has one None."""
        lists = [outcome.made_with or [None] for outcome in outcomes]
        counts = Counter(map(repr, lists))
        distinct = {repr(each): each for each in lists}
        return cls([Share(count, distinct[key]) for key, count in counts.items()])


def choice_of(given: str | None) -> str | None:
    """The value of `--old-cells`, checked."""
    if given is None:
        return None
    given = canonical(str(given))
    if given not in CHOICES:
        raise unknown("--old-cells", given, CHOICES)
    return given


def other_code(cell: Cell, record: Outcome | Plan) -> str:
    """The code that made a cell, unless that is just what is installed now."""
    now = provenance(packages=packages_of(cell.given)).software
    names = (each.software if each else "an earlier byzmesh" for each in record.made_with or [None])
    return " and ".join(dict.fromkeys(name for name in names if name != now))


def note(others: Iterable[str]) -> str:
    """Of cells with this other code. It is empty if none has any."""
    counts = Counter(filter(None, others))
    if not counts:
        return ""
    parts = "; ".join(f"{count:,} by {name}" for name, count in counts.most_common(3))
    return f"{counts.total():,} cell(s) were made by other code than {provenance().software}: {parts}."


def mixture(outcomes: Iterable[Outcome]) -> str:
    """A sentence for a table whose cells were not all made by the same code. Empty otherwise."""
    versions = defaultdict[str, set[str]](set)
    for outcome in outcomes:
        for each in outcome.made_with or [None]:
            versions["byzmesh"].add(f"{each.byzmesh} ({each.code})" if each else "unknown")
            libraries = {"torch": each.torch, "NumPy": each.numpy, "Python": each.python} if each else {}
            for name, version in (libraries | (each.packages if each else {})).items():
                versions[name].add(version)
    mixed = [name for name, found in versions.items() if len(found) > 1]
    return f"Mixes runs of different versions of {', '.join(mixed)}." if mixed else ""


def was_begun_by_other_code(cell: Cell, folder: Path) -> bool:
    """Whether a cell that is not done would go on from such a checkpoint."""
    with suppress(BadInput):
        return bool(other_code(cell, read_record(folder / "plan.json", Plan, upgraded_plan)))
    return False


def set_aside(paths: Iterable[Path], store: Path) -> None:
    """Nothing is deleted: a paper may have quoted these cells."""
    folder = new_aside(store / REPLACED)
    for path in filter(Path.exists, paths):
        folder.mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
