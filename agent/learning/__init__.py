"""Data sets, partitions, models, step sizes and the local step."""
