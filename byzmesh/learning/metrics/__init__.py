"""Metrics. Each file holds one function of the same name: `metric(output, target)`.

It returns the batch's mean, or one value per sample. A built-in one gets the output as the task's loss does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Better = Literal["higher", "lower"]


@dataclass(frozen=True)
class Metric:
    """A decorator by which a metric declares how it is read and computed."""

    better: Better | None = None
    """Whether `higher` or `lower` is better. Tuning, a table's bold figures and the choice of the worst site use it."""
    whole_set: bool | None = None
    """Whether the metric needs all samples in one call. For a plug-in the default is yes, except for language tasks."""
    tasks: tuple[str, ...] = ()
    """The tasks for which it has a meaning, if not for all."""
    finish: Callable[[Any], Any] | None = None
    """A function that is applied to the mean over the whole set, such as the exponential of `perplexity`."""

    def __call__(self, metric: Function) -> Function:
        metric.__dict__["metric"] = self
        return metric

    @classmethod
    def of(cls, metric: Callable[..., Any]) -> "Metric":
        """What a metric declares, or else the defaults."""
        declared = getattr(metric, "metric", None)
        return declared if isinstance(declared, cls) else cls()
