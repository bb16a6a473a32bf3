"""`netloupe [FILE]`."""

from pathlib import Path

import click

from netloupe.cli.options import (
    ACTIVATION_FLAG,
    PATH,
    Choices,
    choice_options,
    input_options,
    named_paths,
    weights_options,
)


@click.command("open")
@click.argument("file", type=PATH, required=False)
@weights_options
@input_options
@click.option(
    "--target", "targets", multiple=True, metavar="[NAME=]PATH", help="What an output should be, for the loss."
)
@choice_options({"loss": ("LOSS", "By default mse, or cross_entropy for a target of class indices.")} | ACTIVATION_FLAG)
@click.pass_context
def window(
    context: click.Context,
    file: Path | None,
    weights: Path | None,
    key: str | None,
    partial: bool,
    inputs: tuple[str, ...],
    targets: tuple[str, ...],
    choices: Choices,
) -> None:
    """Open the window. The word 'open' may be left out.

    \b
    Examples:
      netloupe unet.onnx --input scan.nii.gz --target lesions.nii.gz
      netloupe unet.json --weights unet.ckpt
    """
    if file is None and (weights or key or inputs or targets or choices):
        raise click.UsageError("--weights, --key, --input, --target and the other flags need a FILE to go with.")
    samples, goals = named_paths("--input", inputs), named_paths("--target", targets)

    from netloupe.gui import launch

    context.exit(launch(file, weights, samples, goals, key, choices, partial=partial))
