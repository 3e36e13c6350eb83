"""What the figures of a run say about it: that it has blown up, left agents behind, or learned nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median

from byzmesh.learning.metrics import Better
from byzmesh.runlog.records.metrics import PERSONAL, Values, show
from byzmesh.runlog.results.describe import agents_named
from byzmesh.runlog.results.headline import words

BLOWN_UP = 1000
DROWNED = 3
FAR_BEHIND = 0.2
AHEAD = 0.05
"""By this much on the whole test set, a personal model shows that its agent only has the broader task."""
_LOSSES = ("train_loss", "test_loss", "local_train_loss", "local_test_loss")


@dataclass(frozen=True)
class Health:
    """A run at its last evaluation."""

    start: Values
    """The figures of round 0. Empty if that was not evaluated."""
    last: Values
    own: Mapping[int, Values]
    """Each honest agent's figures at the last evaluation."""
    directions: Mapping[str, Better | None]
    personal: Mapping[str, Better | None] = field(default_factory=dict)
    """Likewise for the personal measures, if the models are personal. Those need not do well on others' data."""

    @property
    def diverged(self) -> bool:
        """Whether the loss of the average model or of any agent's own is not finite, or has blown up."""
        is_finite = all(self.last[name] is not None for name in _LOSSES)
        models = self.own.values() if self.personal else [self.last, *self.own.values()]
        return not is_finite or any(map(self._has_blown_up, models))

    @property
    def left_behind(self) -> list[int]:
        """The agents whose own model is far worse than the median agent's, which a mean would hide."""
        values = self._judged()
        if not values:
            return []
        typical = median(values.values())
        if (self.personal or self.directions)[self._measure] == "higher":
            least = typical - FAR_BEHIND * max(1, abs(typical))
            behind = [n for n, value in values.items() if value < least]
        else:
            # Twice the median. Near 0 that is no distance, so it must also be a part of the way that the run has come.
            most = typical + max(abs(typical), abs(self.start.get(self._measure) or 0) / 100)
            behind = [n for n, value in values.items() if value > most]
        ahead = self._ahead_on_the_whole() if self.personal else []
        return [n for n in behind if n not in ahead]

    def notes(self) -> Iterator[str]:
        """What the user should know, and no single figure shows."""
        if self.diverged:
            yield from self._divergence()
        elif behind := self.left_behind:
            name, values = self._measure, self._judged()
            middle = median(values.values())
            farthest = max((values[n] for n in behind), key=lambda value: abs(value - middle))
            worst, typical = show(name, farthest), show(name, middle)
            yield (
                f"{_own_model(behind)} is far behind: its {words(name)} is as bad as {worst}, "
                f"and the median agent's is {typical}."
            )
        if self.personal and not self.diverged and self.last[self._measure] is None:
            yield (
                f"There is no {words(self._measure)}. It takes test samples of every class or site that an honest "
                "agent holds, also under --eval-samples, and a loss or a metric that is a mean over samples."
            )

    def unlearned(self) -> Iterator[str]:
        """For a run that is over. A regression's loss has units, so it does not show that nothing was learned."""
        r2 = self.last.get(f"{PERSONAL}test_r2" if self.personal else "local_test_r2")
        if r2 is not None and r2 < 0 and not self.diverged:
            yield (
                f"The agents' own models predict worse than the targets' mean would (their test r2 is {show('', r2)}). "
                "Unless an attack or the agents' unlike data did that, change --lr or raise --rounds."
            )

    def drowned(self) -> Iterator[str]:
        """For a private run that is over. A step size that suits a run without noise may be far too large."""
        start, end = self.start.get("test_loss"), self.last.get("local_test_loss")
        if start and end and end > DROWNED * abs(start) and not (self.diverged or self.personal):
            yield (
                f"The test loss of the agents' own models rose from {show('', start)} to {show('', end)}. Unless an "
                "attack did that, the step size is too large for the noise of --privacy. Lower --lr, or tune it."
            )

    @property
    def _measure(self) -> str:
        """The first metric that says which way is better, or else the loss."""
        if self.personal:
            loss = f"{PERSONAL}test_loss"
            return next((name for name, better in self.personal.items() if better and name != loss), loss)
        directed = [name for name, better in self.directions.items() if better and name.startswith("test_")]
        return next((name for name in directed if name != "test_loss"), "test_loss")

    def _judged(self) -> dict[int, float]:
        return {n: value for n, own in self.own.items() if (value := own.get(self._measure)) is not None}

    def _ahead_on_the_whole(self) -> list[int]:
        """An agent with many classes scores lower on its own mix than one with few, and higher on everybody's."""
        name = self._measure.removeprefix(PERSONAL)
        values = {n: value for n, own in self.own.items() if (value := own.get(name)) is not None}
        if not values:
            return []
        typical = median(values.values())
        if self.directions[name] == "higher":
            return [n for n, value in values.items() if value > typical + AHEAD * max(1, abs(typical))]
        return [n for n, value in values.items() if value < typical - AHEAD * abs(typical)]

    def _has_blown_up(self, model: Values) -> bool:
        """A trained start may have a loss near 0, so a model must also be far worse than one that knows nothing.

        Such a model has the targets' variance as its squared error, and any other loss is taken to be about 1.
        """
        start, loss, r2 = self.start.get("test_loss"), model.get("test_loss"), model.get("test_r2")
        if start is None or loss is None:
            return False
        if self.personal:
            own_start, own_loss = (each.get(f"{PERSONAL}test_loss") for each in (self.start, model))
            if own_start is not None and own_loss is not None and own_loss <= BLOWN_UP * abs(own_start):
                return False
        against_knowing_nothing = loss if r2 is None else 1 - r2
        return loss > BLOWN_UP * abs(start) and against_knowing_nothing > BLOWN_UP

    def _divergence(self) -> Iterator[str]:
        """Where no agent has a loss, the figures say it all."""
        lost = [n for n, own in self.own.items() if None in (own["train_loss"], own["test_loss"])]
        if 0 < len(lost) < len(self.own):
            yield f"{_own_model(lost)} has a loss that is not finite."
        blown = {n: own["test_loss"] or 0 for n, own in self.own.items() if self._has_blown_up(own)}
        start = show("", self.start.get("test_loss"))
        if blown:
            end = show("", max(blown.values()))
            yield f"{_own_model(list(blown))} has blown up: its test loss rose from {start} to {end}."
        elif not self.personal and self._has_blown_up(self.last):
            end = show("", self.last["test_loss"])
            yield f"The average model has blown up: its test loss rose from {start} to {end}."


def _own_model(ids: list[int]) -> str:
    return f"The own model of {'each of ' * (len(ids) > 1)}{agents_named(ids)}"
