"""What cells read from outside their settings, such as their data, and holding them all to one state of it."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.files import checksum
from byzmesh.core.plugins import split_spec, store
from byzmesh.core.plugins.registry import forget_plugins
from byzmesh.core.settings import (
    GraphSettings,
    HardwareSettings,
    MachineSettings,
    RecordSettings,
    RunSettings,
    ThreatSettings,
)
from byzmesh.data.collating import arrays_in
from byzmesh.data.dataset import FEW, Dataset
from byzmesh.data.datasets.loading import forget_loaded
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.data.partitions.registry import PARTITIONS
from byzmesh.runlog.records import Plan
from launcher.planning.data import keep_data
from launcher.planning.draft import Draft, draw_plan
from launcher.studies.cells import Cell, Reading
from topologies.registry import TOPOLOGIES

DATA = "data"
LAZY = "data's lazy samples"
_NO_BEARING = {"rule", "tolerance", "knowledge", "beta", "lr", "l2", "momentum", "schedule", "batch_size", "compress"}
_NO_BEARING |= {"local_steps", "clip_norm", "sync", "compute", "eval_interval"}
_NO_BEARING |= {*RecordSettings.model_fields, *MachineSettings.model_fields, *HardwareSettings.model_fields}
_ON_THE_GRAPH = {*GraphSettings.model_fields, *ThreatSettings.model_fields, "algorithm", "rounds", "duration"}


class Changed(BadInput):
    """Something that a study reads is no longer what it was when the study began."""

    @classmethod
    def of(cls, what: str) -> "Changed":
        """The error that names it."""
        return cls(
            f"The {what} changed while the study ran. Run the same command again once it stays the same. A plug-in "
            "must draw only from the seed that it is given, and every Dask worker needs the same files."
        )


def draft_of(cell: Cell) -> Draft:
    """A cell's plan. Cells with the same data share one read of it, which lasts until `forget_loaded`."""
    with store.pinned(cell.plugins):
        keep_data(cell.given)
        return draw_plan(cell.experiment(), None)


def reading_of(draft: Draft) -> Reading:
    """Of what was really loaded, so that it holds for files, folders, caches and whatever a plug-in opens."""
    plan, data = draft.plan, draft.plan.data
    reading = {
        DATA: data.fingerprint,
        "data's description": _digest(data.task, data.class_names, data.site_names),
        **lazy_reading(draft.dataset),
    }
    if _has_own_graph(plan.settings):
        reading["graph"] = _graph_digest(plan)
    if _has_own_partition(plan.settings):
        reading["partition"] = _digest(*(hashlib.sha256(shard.tobytes()).digest() for shard in draft.shards))
    if isinstance(plan.settings.init, Path):
        reading["starting model"] = str(checksum(draft.start or {}))
    return reading


def lazy_reading(dataset: Dataset | None) -> Reading:
    """A plan's fingerprint covers only a few lazy samples, so this draws them all. Empty for other data."""
    if not (dataset and dataset.train.drawer):
        return {}
    digest = hashlib.sha256()
    for part in (dataset.train, dataset.test):
        for start in range(0, len(part), FEW):
            batch = part[start : start + FEW].loaded()
            for array in (*arrays_in(batch.x), batch.y):
                digest.update(array.tobytes())
    return {LAZY: digest.hexdigest()}


def difference(reading: Mapping[str, str], wanted: Mapping[str, str]) -> str:
    """The first part of `reading` that is not as wanted, if any. An earlier byzmesh recorded fewer parts."""
    return next((part for part, digest in reading.items() if wanted.get(part) != digest), "")


def refuse_changed(reading: Reading, wanted: Reading | None) -> None:
    """Raise `Changed` unless it is as wanted. None wants nothing."""
    if wanted is not None and (part := difference(reading, wanted)):
        raise Changed.of(part)


def bearing(settings: RunSettings) -> str:
    """The settings on which a reading may hang. Cells that agree in them need only one look at their inputs."""
    name = split_spec(str(settings.dataset))[0]
    is_sized_by_agents = settings.samples and (name == "synthetic" or DATASETS.is_plugin(name))
    unused = _NO_BEARING if is_sized_by_agents or _has_own_graph(settings) else _NO_BEARING | _ON_THE_GRAPH
    if _has_own_partition(settings):
        unused = _NO_BEARING - {"beta"}
    may_be_standardized = settings.lr is None
    return f"{settings.model_dump_json(exclude=unused)} {may_be_standardized}"


def _has_own_graph(settings: RunSettings) -> bool:
    return split_spec(settings.topology)[0] not in TOPOLOGIES.functions or isinstance(settings.weights, Path)


def _has_own_partition(settings: RunSettings) -> bool:
    return settings.partition is not None and PARTITIONS.is_plugin(split_spec(settings.partition)[0])


def _graph_digest(plan: Plan) -> str:
    later = plan.rewiring.graphs if plan.rewiring else []
    return _digest(plan.edges, later, plan.byzantine, [agent.weights for agent in plan.agents], plan.mixing)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


class Inputs:
    """Looks at each input when it is first needed, and remembers what it saw."""

    def __init__(self) -> None:
        forget_plugins()  # a loader may have read its data as it was imported, for an earlier study
        self._readings: dict[str, Reading] = {}
        """By the `bearing` of a cell's settings."""
        self._codes: dict[str, str] = {}
        self._first: Cell | None = None
        self._confirmed = 0

    def reading(self, cell: Cell) -> Reading:
        """What this cell must have read. It is empty if the cell cannot be planned, and then fits no outcome."""
        key = bearing(cell.given)
        if key not in self._readings and (reading := _read(cell)):
            self._readings[key] = reading
            self._first = self._first or cell
        return self._readings.get(key, {})

    def confirm(self, cells: Iterable[Cell]) -> None:
        """Look at the inputs of these cells. Raises `Changed` unless all looks so far saw one state."""
        for cell in cells:
            self.reading(cell)
            for file, code in cell.plugins.items():
                if self._codes.setdefault(file, code) != code:
                    raise Changed.of(f"plug-in {file}")
        if self._first and self._confirmed < len(self._readings):
            forget_loaded()
            refuse_changed(self.reading(self._first), _read(self._first))
            self._confirmed = len(self._readings)


def _read(cell: Cell) -> Reading:
    try:
        return reading_of(draft_of(cell))
    except (BadInput, PluginFailed):  # the cell's own run will say why
        return {}
