"""The run folder's format: the plan, the journals and the cached metrics."""
