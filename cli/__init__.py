"""The `netloupe` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from netloupe.cli.group import main

__all__ = ["main"]
