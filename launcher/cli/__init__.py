"""The `launch` command."""

from launcher.cli.commands import main

__all__ = ["main"]
