"""Data sets, the parsers of users' files, and partitions."""
