"""What the commands and the Python API do with one run."""
