"""`netloupe convert`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from netloupe.cli.options import PATH, file_argument, noted, open_model, out_weights_option, save_model, weights_option

if TYPE_CHECKING:
    from netloupe.engine import Model


@click.command()
@file_argument
@click.argument("out", type=PATH)
@weights_option
@click.option(
    "--key", metavar="KEY", help="Pick this model from the weights, and write a checkpoint's as __KEY__[name]."
)
@click.option("--codec", metavar="CODEC", help="For a checkpoint: zip, a palette (q4p, q5p, q6p, q7p, q8p), or plain.")
@out_weights_option
def convert(
    file: Path, out: Path, weights: Path | None, key: str | None, codec: str | None, out_weights: Path | None
) -> None:
    """Save a model in the format that OUT's suffix names.

    \b
    Examples:
      netloupe convert unet.json unet.sqlite --weights unet.ckpt
      netloupe convert unet.sqlite unet-copy.onnx
      netloupe convert unet.safetensors unet.ckpt --key unet --codec q6p
    """
    from netloupe.io.formats import FORMATS

    suffix = (out_weights or out).suffix.lower()
    if key and any(format.has_keys and suffix in format.suffixes for format in FORMATS):
        save_model(noted(_picked_if_there(file, weights, key)), out, out_weights, key, codec)
    else:
        save_model(open_model(file, weights, key), out, out_weights, "" if key else None, codec)


def _picked_if_there(file: Path, weights: Path | None, key: str) -> "Model":
    """The key is to be written, so the source need not have it."""
    from netloupe.io import load
    from netloupe.io.keys import NoSuchKey, split_key

    try:
        model = load(file, weights, key)
    except NoSuchKey:
        return load(file, weights)
    if model.graph or weights:
        return model
    # With nothing to bind to, a dotted prefix that happens to equal the key is a part of the names.
    whole = load(file)
    return model if any(split_key(name)[0] == key for name in whole.tensors) else whole
