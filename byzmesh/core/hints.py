"""Types from the heavy libraries, for annotations. At run time they are `Any`, so that `--help` imports none."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from networkx import Graph
    from numpy.random import Generator
    from torch import Tensor
    from torch.nn import Module
else:
    Generator = Graph = Module = Tensor = Any

__all__ = ["Generator", "Graph", "Module", "Tensor"]
