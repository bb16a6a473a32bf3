"""`netloupe convert`."""

from pathlib import Path

import click

from netloupe.cli.options import PATH, file_argument, open_model, out_weights_option, save_model, weights_option


@click.command()
@file_argument
@click.argument("out", type=PATH)
@weights_option
@out_weights_option
def convert(file: Path, out: Path, weights: Path | None, out_weights: Path | None) -> None:
    """Save a model in the format that OUT's suffix names.

    \b
    Examples:
      netloupe convert unet.json unet.sqlite --weights unet.ckpt
      netloupe convert project.sqlite edited.onnx
    """
    save_model(open_model(file, weights), out, out_weights)
