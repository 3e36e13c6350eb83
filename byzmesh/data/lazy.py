"""A torch Dataset whose samples are drawn when they are needed, and not held."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice, blamed, own_random_state, seed_globals
from byzmesh.data.collating import Collation, padded, tokens_beside
from byzmesh.data.forms import Form
from byzmesh.data.generators import generators_in, seed_all
from byzmesh.data.inputs import fields_of, input_beside
from byzmesh.data.items import has_spare_items, split_sample
from byzmesh.data.targets import Targets


@dataclass(frozen=True)
class Recipe:
    """How another process gets the same samples: by running the plug-in that gave them."""

    choice: Choice
    folder: str | None
    seed: int
    wanted: int
    targets: Targets | None = None
    form: Form | None = None
    digest: str = ""
    """Of a few samples, by which that process knows that it has the same ones."""
    several_inputs: bool = False
    """The model is the user's, and so may take those."""


@dataclass(frozen=True)
class Drawer:
    """The user's training and test Datasets, end to end."""

    parts: Sequence[Any]
    recipe: Recipe
    collations: Sequence[Collation] = ()
    """One for each part, if a DataLoader has a `collate_fn` of its own."""
    remarks: set[str] = field(default_factory=set)
    """What the user should know about the samples that were drawn so far."""

    @cached_property
    def starts(self) -> list[int]:
        """The first row of each part, and then the number of all rows."""
        return [0, *accumulate(map(len, self.parts))]

    @cached_property
    def generators(self) -> list[Any]:
        """Those that the Datasets keep for themselves."""
        return generators_in([*self.parts, *(each.function for each in self.collations)])

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Meanwhile every random transform follows from the seed."""
        with own_random_state():
            seed_globals(seed)
            seed_all(self.generators, seed)
            yield

    @property
    def where(self) -> str:
        """The name that errors use."""
        return f"the dataset {self.recipe.choice.name}"

    def sample(self, row: int) -> tuple[list[NDArray[Any]], NDArray[Any], Any]:
        """Its features, its target, and its site or None. It draws from the generators as they are.

        The features are one array or record. Under a `collate_fn` they are the arrays that it makes of this sample.
        """
        sample = self._item(row)
        site = sample.get("site") if isinstance(sample, Mapping) else None
        if self.collations:
            return *self.collations[self._part(row)].alone(sample), site
        if has_spare_items(sample):
            self.remarks.add(f"Of each sample of {self.where}, only the first two items are used: features and target.")
        x, y = split_sample(sample, self.recipe.several_inputs, self.where)
        return [x], y, site

    def draw(self, rows: NDArray[Any], seed: int) -> tuple[Any, NDArray[Any]]:
        """A batch whose random transforms follow from the seed: in the form of the recipe, or as it was collated."""
        form, encoder = self.recipe.form, self.recipe.targets
        with blamed("dataset", self.recipe.choice.name), self.seeded(seed):
            if self.collations:  # the test set's own function is for batches of nothing but its rows
                x, y = self.collations[self._part(int(rows.min()))].batch(list(map(self._item, rows.tolist())))
            else:
                features, targets, _ = zip(*map(self.sample, rows.tolist()), strict=True)
                x, y = self.stacked([each[0] for each in features]), self.stacked(targets)
                x = form.stored(x) if form else x
        return x, encoder.encode(y, self.where) if encoder else y

    def first(self, rows: NDArray[Any], shape: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        """One input of each of these samples and its target of this `shape`, from which the task is told."""
        if not self.collations:
            x, y = self.draw(rows, 0)
            return input_beside(x, y), y
        with blamed("dataset", self.recipe.choice.name), self.seeded(0):
            features, targets, _ = zip(*map(self.sample, rows.tolist()), strict=True)
        length = shape[0] if shape else 0
        found = (tokens_beside(arrays, target, length) for arrays, target in zip(features, targets, strict=True))
        tokens = [each for each in found if each is not None]
        x = np.stack(tokens) if len(tokens) == len(rows) else np.zeros((len(rows), 1))
        return x, self.stacked(padded(targets, length))

    def stacked(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Along a new first axis."""
        if len(layouts := list(dict.fromkeys(map(_layout, arrays)))) > 1:
            if self.collations:
                found = f"The batches of {self.where} have targets of the shapes {layouts[0]} and {layouts[1]}."
                raise BadInput(f"{found} Let every collate_fn keep each sample's own target, and not mix them.")
            advice = "Resize or pad them to one shape in __getitem__, or give a DataLoader whose collate_fn does."
            raise BadInput(f"The samples of {self.where} have the shapes {layouts[0]} and {layouts[1]}. {advice}")
        return np.stack(arrays)

    def _part(self, row: int) -> int:
        return bisect_right(self.starts, row) - 1

    def _item(self, row: int) -> Any:
        part = self._part(row)
        return self.parts[part][row - self.starts[part]]


def _layout(array: NDArray[Any]) -> str:
    return ", ".join(f"{name} {field.shape}".strip() for name, field in fields_of(array).items())
