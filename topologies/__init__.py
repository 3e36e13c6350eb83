"""Who talks to whom: graph families, graph files and Byzantine placement."""

from byzmesh.core import BadInput

GraphError = BadInput
