"""`netloupe render`."""

from pathlib import Path
from typing import Any

import click

from netloupe.cli.models import open_model
from netloupe.cli.options import PATH, file_argument, weights_options
from netloupe.cli.terminal import say


@click.command()
@file_argument
@click.argument("out", type=PATH)
@weights_options
@click.option("--stack", is_flag=True, help="Draw identical blocks as one box.")
@click.option("--expand", is_flag=True, help="Open every group.")
@click.option("--constants", is_flag=True, help="Also show the nodes that compute on constants or shapes alone.")
def render(file: Path, out: Path, expand: bool, constants: bool, stack: bool, **opening: Any) -> None:
    """Draw the graph as a .png or .svg file. It needs no display.

    \b
    Examples:
      netloupe render unet.onnx unet.svg --expand
    """
    model = open_model(file, **opening)

    from netloupe.gui import render_graph

    render_graph(model, out, expand=expand, constants=constants, stack=stack)
    say(f"Saved {out}")
