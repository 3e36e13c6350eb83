"""Who talks to whom: graph families, graph files, Byzantine placement and mixing weights."""


class GraphError(ValueError):
    """A graph cannot be read or used. The message names the cause and the fix."""
