"""A model's outputs on a whole set, joined from those on its batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from byzmesh.core.nested import leaves, mapped
from byzmesh.learning.tensors import is_dense

Axes = list[tuple[int, int] | None]
"""For each leaf of an output: the axis along which the samples lie, and its entries per sample. None if it has none."""


def axes_of(two: Any, three: Any) -> Axes | None:
    """From the outputs on one sample twice and three times. None if batches of them cannot be joined."""
    first, second = list(leaves(two)), list(leaves(three))
    if len(first) != len(second):
        return None
    axes: Axes = []
    for a, b in zip(first, second, strict=True):
        if not isinstance(a, Tensor):
            if not isinstance(a, str | int | float | None) or a != b:
                return None
            axes.append(None)
            continue
        growing = [axis for axis, (m, n) in enumerate(zip(a.shape, b.shape, strict=False)) if m != n]
        if not is_dense(a) or len(growing) > 1 or any(3 * a.shape[axis] != 2 * b.shape[axis] for axis in growing):
            return None
        axes.append((growing[0], a.shape[growing[0]] // 2) if growing else None)
    return axes


def entries_in(output: Any) -> int:
    """Of all its tensors."""
    return sum(leaf.numel() for leaf in leaves(output) if isinstance(leaf, Tensor))


def moved_to(output: Any, device: Any) -> Any:
    """A copy of its tensors."""
    return mapped(lambda leaf: leaf.to(device, copy=True) if isinstance(leaf, Tensor) else leaf, output)


class Outputs:
    """Those of one model, with their targets, on the CPU."""

    def __init__(self, axes: Axes | None) -> None:
        self._axes = axes
        self._outputs: list[Any] = []
        self._targets: list[Tensor] = []

    def add(self, output: Any, target: Tensor) -> None:
        """Of the next batch."""
        self._outputs.append(moved_to(output, "cpu"))
        self._targets.append(target)

    @property
    def batches(self) -> list[tuple[Any, Tensor]]:
        """Each output with its target."""
        return list(zip(self._outputs, self._targets, strict=True))

    @property
    def are_joinable(self) -> bool:
        """Whether they make the whole set's output as they are."""
        return len(self._outputs) == 1 or bool(self._axes and self._fit(self._axes))

    def padded(self, ignored: float) -> "Outputs | None":
        """With every batch as wide as the widest, by zeros and `ignored` targets. None if that changes nothing."""
        if not self._axes or self._fit(self._axes) or len({len(list(leaves(each))) for each in self._outputs}) > 1:
            return None
        columns = zip(*map(leaves, self._outputs), strict=True)
        widened = [_widened(column, axis, 0) for column, axis in zip(columns, self._axes, strict=True)]
        new = Outputs(self._axes)
        new._outputs = list(map(_with_leaves, self._outputs, zip(*widened, strict=True)))
        new._targets = _widened(self._targets, (0, 1), ignored)
        return new

    def parts(self, most: int | None = None) -> list[tuple[Any, Tensor]]:
        """The whole set, or parts of at most so many samples that each span all of it.

        Outputs that do not fit together stay in their batches.
        """
        if len(self._outputs) == 1 or not (self._axes and self._fit(self._axes)):
            return self.batches
        sizes, target = torch.tensor([len(each) for each in self._targets]), torch.cat(self._targets)
        columns = zip(*map(leaves, self._outputs), strict=True)
        whole = [_joined(column, axis, sizes) for column, axis in zip(columns, self._axes, strict=True)]
        count, parts = -(-len(target) // (most or len(target))), []
        for rows in (slice(first, None, count) for first in range(count)):
            taken = [_rows_of(leaf, axis, rows) for leaf, axis in zip(whole, self._axes, strict=True)]
            parts.append((_with_leaves(self._outputs[0], taken), target[rows]))
        return parts

    def _fit(self, axes: Axes) -> bool:
        layouts = set()
        for output, target in zip(self._outputs, self._targets, strict=True):
            shapes = [list(getattr(leaf, "shape", ())) for leaf in leaves(output)]
            if len(shapes) != len(axes):
                return False
            for shape, axis in zip(shapes, axes, strict=True):
                if axis and (axis[0] >= len(shape) or shape.pop(axis[0]) != axis[1] * len(target)):
                    return False
            layouts.add(repr((shapes, target.shape[1:])))
        return len(layouts) == 1


def _joined(column: tuple[Any, ...], axis: tuple[int, int] | None, sizes: Tensor) -> Any:
    """What has no samples' axis, such as a penalty that the model returns, is averaged."""
    if axis:
        return torch.cat(column, dim=axis[0])
    if not (isinstance(column[0], Tensor) and column[0].is_floating_point()):
        return column[0]
    return (torch.stack(column, dim=-1).double() @ (sizes / sizes.sum()).double()).to(column[0].dtype)


def _widened(column: Sequence[Any], axis: tuple[int, int] | None, value: float) -> list[Any]:
    if not axis:
        return list(column)
    widths, widened = [max(sizes) for sizes in zip(*(each.shape for each in column), strict=False)], []
    for tensor in column:
        shape = [size if place == axis[0] else widths[place] for place, size in enumerate(tensor.shape)]
        widened.append(tensor.new_full(shape, value))
        widened[-1][tuple(map(slice, tensor.shape))] = tensor
    return widened


def _rows_of(leaf: Any, axis: tuple[int, int] | None, rows: slice) -> Any:
    if not axis:
        return leaf
    place, each = axis
    return leaf.unflatten(place, (-1, each))[(*[slice(None)] * place, rows)].flatten(place, place + 1).contiguous()


def _with_leaves(like: Any, new: Sequence[Any]) -> Any:
    remaining = iter(new)
    return mapped(lambda _: next(remaining), like)
