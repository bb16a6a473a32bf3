"""`netloupe [FILE]`."""

from pathlib import Path

import click

from netloupe.cli.options import PATH, input_option, key_option, named_paths, weights_option


@click.command("open")
@click.argument("file", type=PATH, required=False)
@weights_option
@key_option
@input_option
@click.option(
    "--target", "targets", multiple=True, metavar="[NAME=]PATH", help="What an output should be, for the loss."
)
@click.pass_context
def window(
    context: click.Context,
    file: Path | None,
    weights: Path | None,
    key: str | None,
    inputs: tuple[str, ...],
    targets: tuple[str, ...],
) -> None:
    """Open the window. The word 'open' may be left out."""
    if file is None and (weights or key or inputs or targets):
        raise click.UsageError("--weights, --key, --input and --target need a FILE to go with.")
    samples, goals = named_paths("--input", inputs), named_paths("--target", targets)

    from netloupe.gui import launch

    context.exit(launch(file, weights, samples, goals, key))
