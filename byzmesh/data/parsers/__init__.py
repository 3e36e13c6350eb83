"""Parsers of data files, and the download of public ones."""
