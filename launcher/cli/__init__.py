"""The `launch` command."""

from launcher.cli.commands import main as main
