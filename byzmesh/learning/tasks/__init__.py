"""Tasks. A task is a loss and its metrics."""
