"""What a parser finds: a user's data as it is, before a task is known."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from byzmesh.data.columns import Columns
from byzmesh.data.lazy import Drawer


@dataclass(frozen=True)
class Part:
    """Samples along the first axis."""

    x: NDArray[Any]
    """Numbers, of any type and shape; or records of several inputs."""
    y: NDArray[Any]
    """Numbers or text."""
    site: NDArray[Any] | None = None
    """Each sample's site, as a number or as text."""


@dataclass(frozen=True)
class Raw:
    """Every parser gives this, so the same rows give the same run in every format."""

    where: str
    """The name that errors use."""
    train: Part
    test: Part | None = None
    """Without one, a fifth is held out."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""
    task: str | None = None
    """Where the format makes it plain."""
    names: list[str] = field(default_factory=list)
    """Of the classes or tokens 0, 1, ..., or of the columns of the targets."""
    columns: Columns | None = None
    """For a table. Then `x` may hold missing values and the numbers of categories, which these turn into features."""
    drawer: Drawer | None = None
    """For a lazy data set. Then `x` holds only the rows to ask it for."""
    feature_names: list[str] = field(default_factory=list)
    """If the features came as a frame."""
    has_classes: bool = False
    """The format says that whole numbers among its targets are classes."""
    batch_sizes: tuple[int | None, int | None] = (None, None)
    """Those of the DataLoaders for training and for testing."""
    has_unequal_targets: bool = False
    """They are sequences, which a `collate_fn` pads."""
