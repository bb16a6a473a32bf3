"""`netloupe edit`."""

from pathlib import Path

import click

from netloupe.cli.options import (
    PATH,
    file_argument,
    key_option,
    open_model,
    out_weights_option,
    save_model,
    weights_option,
)
from netloupe.cli.terminal import say


@click.command()
@file_argument
@weights_option
@key_option
@click.option(
    "--set",
    "statements",
    multiple=True,
    required=True,
    metavar="'NAME[SLICE] = EXPRESSION'",
    help='An edit. The slice is optional; x is the selection, and t("name") another tensor.',
)
@click.option("--out", type=PATH, required=True, help="Where to save. It may be FILE itself.")
@out_weights_option
def edit(
    file: Path, weights: Path | None, key: str | None, statements: tuple[str, ...], out: Path, out_weights: Path | None
) -> None:
    """Change tensors and save the model. If one edit is refused, nothing is written.

    \b
    Examples:
      netloupe edit unet.onnx --set 'conv1.weight[0:4] = x * 0.5' --out unet.onnx
      netloupe edit unet.ckpt --set '__unet__[t-0-0] = where(isnan(x), 0, x)' --out mended.ckpt
    """
    from netloupe.engine import statistics
    from netloupe.engine.editing import apply_statement

    model = open_model(file, weights, key)
    for name in dict.fromkeys([apply_statement(model, statement) for statement in statements]):
        before, after = model.saved.tensors[name].read(), model.tensors[name].read()
        changed = ((before != after) & ((before == before) | (after == after))).sum()
        summary = statistics(after)
        broken = f"; it holds {summary.nans} NaN and {summary.infinities} Inf" if summary.finite < summary.count else ""
        say(f"{name}: {changed:,} of {after.size:,} values changed{broken}")
    save_model(model, out, out_weights)
