"""Who talks to whom: graph families, graph files and Byzantine placement."""

from byzmesh.core import BadInput


class GraphError(BadInput):
    """A graph cannot be read or used. The message names the cause and the fix."""
