"""Data sets, the readers of users' files, and partitions."""
