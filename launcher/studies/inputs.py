"""One state of a study's inputs, to which all of its cells are held for as long as a command runs."""

from collections.abc import Iterable

from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import store
from byzmesh.core.plugins.registry import forget_plugins
from launcher.planning.draft import draw_plan
from launcher.studies.cells import Cell
from launcher.studies.readings import Changed, Reading, bearing, reading_of, refuse_changed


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
        if (key := bearing(cell.given)) not in self._readings and (reading := _read(cell)):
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
            refuse_changed(self.reading(self._first), _read(self._first))
            self._confirmed = len(self._readings)


def _read(cell: Cell) -> Reading:
    try:
        with store.pinned(cell.plugins):
            return reading_of(draw_plan(cell.experiment(), None))
    except (BadInput, PluginFailed):  # the cell's own run will say why
        return {}
