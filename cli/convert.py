"""`netloupe convert`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from netloupe.cli.models import noted, open_model, save_model
from netloupe.cli.options import (
    PATH,
    codec_option,
    file_argument,
    out_weights_option,
    overwrite_option,
    partial_option,
    weights_option,
)

if TYPE_CHECKING:
    from netloupe.engine import Model


@click.command()
@file_argument
@click.argument("out", type=PATH)
@weights_option
@click.option(
    "--key", metavar="KEY", help="Pick this model from the weights, and write a checkpoint's as __KEY__[name]."
)
@codec_option
@partial_option
@out_weights_option
@overwrite_option
def convert(
    file: Path,
    out: Path,
    weights: Path | None,
    key: str | None,
    codec: str | None,
    partial: bool,
    out_weights: Path | None,
    overwrite: bool,
) -> None:
    """Save a model in the format that OUT's suffix names.

    \b
    Examples:
      netloupe convert unet.json unet.sqlite --weights unet.ckpt
      netloupe convert unet.sqlite unet-copy.onnx
      netloupe convert unet.safetensors small.ckpt --key unet --codec q6p
    """
    from netloupe.io.formats.registry import formats

    suffix = (out_weights or out).suffix.lower()
    if key and any(format.has_keys and suffix in format.suffixes for format in formats()):
        model = noted(_picked_if_there(file, weights, key, partial))
    else:
        model, key = open_model(file, weights, key, partial), "" if key else None
    save_model(model, out, out_weights, key=key, codec=codec, overwrite=overwrite)


def _picked_if_there(file: Path, weights: Path | None, key: str, partial: bool) -> "Model":
    """The key is to be written, so the source need not have it."""
    from netloupe.io import load
    from netloupe.io.loading.keys import NoSuchKey, split_key

    try:
        model = load(file, weights, key, partial=partial)
    except NoSuchKey:
        return load(file, weights, partial=partial)
    if model.graph or weights:
        return model
    # With nothing to bind to, a dotted prefix that happens to equal the key is a part of the names.
    whole = load(file)
    return model if any(split_key(name)[0] == key for name in whole.tensors) else whole
