"""A user's torch Datasets and DataLoaders."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byzmesh.core import BadInput
from byzmesh.core.plugins import own_random_state
from byzmesh.data.class_names import matched_by_name
from byzmesh.data.collating import Collation, padded
from byzmesh.data.generators import state_of
from byzmesh.data.inputs import array_of, fields_of
from byzmesh.data.items import spread
from byzmesh.data.lazy import Drawer, Recipe
from byzmesh.data.loaders import batch_size_of, collate_functions, dataset_of, is_loader, on_the_order
from byzmesh.data.raw import Part, Raw

SMALL = 2**26
"""A Dataset of so many bytes that draws nothing at random is read once, which is faster and gives the same run."""


def is_torch_data(thing: Any) -> bool:
    """Whether it is a Dataset or a DataLoader. This does not import torch."""
    return any(kind.__name__ in ("Dataset", "DataLoader") for kind in type(thing).__mro__)


def drawer_of(given: Sequence[Any], recipe: Recipe) -> Drawer:
    """It has looked at a few samples at most."""
    where = f"the dataset {recipe.choice.name}"
    parts = [dataset_of(part, where) for part in given]
    with own_random_state():
        parts, notes = matched_by_name(parts, where)
        collations = [
            Collation.found_on(function, [part[row] for row in spread(len(part))], where)
            for function, part in zip(collate_functions(given), parts, strict=False)
        ]
    return Drawer(parts, recipe, collations, set(notes))


def read_datasets(given: Sequence[Any], recipe: Recipe) -> Raw:
    """One Dataset, or one for training and one for testing."""
    drawer = drawer_of(given, recipe)
    if drawer.collations and not is_loader(given[-1]):
        _check_borrowed(drawer)
    raw = _in_memory(drawer) or _lazy(drawer)
    notes = [*on_the_order(given[0], drawer.where), *raw.notes, *sorted(drawer.remarks)]
    return replace(raw, notes=notes, batch_sizes=(batch_size_of(given[0]), batch_size_of(given[-1])))


def digest_of(drawer: Drawer) -> str:
    """Of the sizes, and of a few samples from all over. They are rounded, since CPUs differ in the last bits."""
    digest = hashlib.sha256(str(drawer.starts).encode())
    with drawer.seeded(0):
        for row in spread(drawer.starts[-1]):
            features, y, _ = drawer.sample(row)
            for x in (field for array in features for field in fields_of(array).values()):
                size = x.tolist() if x.dtype.kind == "U" else f"{np.abs(x, dtype=np.float64).sum():.3g}"
                digest.update(f"{size} {x.shape} {y.shape}".encode())
    return digest.hexdigest()


def _check_borrowed(drawer: Drawer) -> None:
    """A test Dataset takes the training loader's collate_fn, which must not augment it."""
    samples = [drawer.parts[-1][row] for row in spread(len(drawer.parts[-1]))]
    before = state_of(drawer.generators)
    drawer.collations[-1].batch(samples)
    if state_of(drawer.generators) != before:
        found = f"The test set of {drawer.where} has no DataLoader, and the training set's collate_fn draws at random."
        raise BadInput(f"{found} Give the test set a DataLoader with the collate_fn that it should have.")


def _in_memory(drawer: Drawer) -> Raw | None:
    """None if it must stay lazy."""
    if drawer.collations or not _is_small_and_fixed(drawer):
        return None
    parts, before = [], state_of(drawer.generators)
    for start, end in pairwise(drawer.starts):
        features, targets, sites = zip(*map(drawer.sample, range(start, end)), strict=True)
        parts.append(Part(drawer.stacked([each[0] for each in features]), drawer.stacked(targets), _sites(sites)))
    if before != state_of(drawer.generators):
        return None
    return Raw(drawer.where, parts[0], parts[1] if parts[1:] else None)


def _lazy(drawer: Drawer) -> Raw:
    spans = [np.arange(start, end) for start, end in pairwise(drawer.starts)]
    with drawer.seeded(drawer.recipe.seed):
        found = [_targets_and_sites(drawer, part, rows) for part, rows in zip(drawer.parts, spans, strict=True)]
    targets = [y for own, _ in found for y in own]
    stacked = drawer.stacked(padded(targets) if drawer.collations else targets)
    parts = [Part(rows, stacked[rows], sites) for rows, (_, sites) in zip(spans, found, strict=True)]
    notes = []
    digest = digest_of(drawer)
    if digest != digest_of(drawer):
        digest = ""
        notes.append(
            f"The samples of {drawer.where} differ when they are drawn again under one seed, so this run cannot "
            "be repeated bit for bit. Draw from the global generators of torch, NumPy or random."
        )
    drawer = replace(drawer, recipe=replace(drawer.recipe, digest=digest))
    raw = Raw(drawer.where, parts[0], parts[1] if parts[1:] else None, notes, drawer=drawer)
    return replace(raw, has_unequal_targets=any(y.shape != stacked.shape[1:] for y in targets))


def _is_small_and_fixed(drawer: Drawer) -> bool:
    from torch.utils import data

    before, rows = state_of(drawer.generators), spread(drawer.starts[-1])
    first, again = ([drawer.sample(row)[0][0].tobytes() for row in rows] for _ in range(2))
    in_memory = all(type(beneath_subsets(part)[0]) is data.TensorDataset for part in drawer.parts)
    fixed = before == state_of(drawer.generators) and first == again
    return fixed and (in_memory or len(first[0]) * drawer.starts[-1] <= SMALL)


def _targets_and_sites(drawer: Drawer, part: Any, rows: NDArray[Any]) -> tuple[Any, NDArray[Any] | None]:
    """From a list such as torchvision's `targets`, if samples bear it out. Otherwise by one pass that keeps no more."""
    whole, places = beneath_subsets(part)
    for listed in (array_of(getattr(whole, name, None)) for name in ("targets", "labels")):
        if listed.shape[:1] == (len(whole),) and listed.dtype != object:
            targets = listed[places]
            drawn = {place: drawer.sample(int(rows[place]))[1:] for place in spread(len(rows))}
            if all(np.array_equal(targets[place], y) and site is None for place, (y, site) in drawn.items()):
                return targets, None
    # A target may be a view that would keep its whole sample alive.
    found, sites = zip(*((y.copy(), site) for _, y, site in map(drawer.sample, rows.tolist())), strict=True)
    return found, _sites(sites)


def beneath_subsets(part: Any) -> tuple[Any, NDArray[Any]]:
    """The Dataset beneath any Subsets, and this part's rows in it."""
    from torch.utils import data

    rows = np.arange(len(part))
    while type(part) is data.Subset:
        part, rows = part.dataset, array_of(part.indices)[rows]
    return part, rows


def _sites(sites: Sequence[Any]) -> NDArray[Any] | None:
    return None if sites[0] is None else np.stack(list(map(array_of, sites)))
