"""Models, tasks, step sizes and the local step."""
