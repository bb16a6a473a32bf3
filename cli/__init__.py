"""The `netloupe` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from netloupe.cli.address_space import fit_address_space
from netloupe.cli.group import main

__all__ = ["main"]

main.callback = fit_address_space
