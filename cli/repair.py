"""`netloupe repair`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.json_output import print_json, top1_agreement
from netloupe.cli.models import open_model, say_saved
from netloupe.cli.options import PATH, Choices, ignore_settings_option, input_options, json_option, threads_option
from netloupe.cli.terminal import ensure_kernels, note, say, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine.repairing.measuring import Mixture
    from netloupe.io import Repair

MOST_ROWS = 20


@click.command()
@click.argument("narrow", type=PATH)
@click.argument("wide", type=PATH, required=False)
@input_options
@ignore_settings_option
@click.option("--precision", type=click.Choice(["float16"]), help="Make the narrow model from the one that is given.")
@click.option("--restore", "count", type=click.IntRange(0), metavar="N", help="Restore the N layers that help most.")
@click.option("--snr", type=float, metavar="DB", help="Restore the fewest layers that bring the outputs to this.")
@click.option("--layer", "layers", multiple=True, metavar="NAME", help="Restore this layer. It may be repeated.")
@click.option("--out", type=PATH, metavar="OUT.onnx", help="Save the mixed model.")
@click.option("--overwrite", is_flag=True, help="Save even if that replaces a model or an input, or drops from a file.")
@threads_option
@click.option("--all", "list_all", is_flag=True, help="List every layer.")
@json_option
def repair(
    narrow: Path,
    wide: Path | None,
    inputs: tuple[str, ...],
    choices: Choices,
    ignore_settings: bool,
    precision: str | None,
    count: int | None,
    snr: float | None,
    layers: tuple[str, ...],
    out: Path | None,
    overwrite: bool,
    threads: int | None,
    list_all: bool,
    as_json: bool,
) -> None:
    """Find the layers that quantising or float16 hurt, and restore the worst.

    WIDE is the model that NARROW was made from. With --precision, give WIDE alone: by default the fewest nodes stay in
    float32 that bring the outputs to 40 dB. --input may name a folder of samples. The exit status is 1 if the mixed
    model misses that accuracy, or gives NaN or Inf where WIDE does not.

    \b
    Examples:
      netloupe repair minilm-int8.onnx minilm.onnx --input sentence.npz --restore 12 --out mixed.onnx
      netloupe repair minilm.onnx --precision float16 --input sentence.npz --out half.onnx
    """
    from netloupe.cli.feeds import chosen_feeds, fed_arrays, naming_flags
    from netloupe.engine.repairing.search import USUAL_SNR
    from netloupe.io import Repair
    from netloupe.io.inputs.many import many_samples
    from netloupe.io.inputs.remembering import files_of
    from netloupe.io.repairing import check_destination

    if bool(wide) == bool(precision):
        raise click.UsageError("Give the narrow model and then the wide one, or the wide one and --precision float16.")
    if (ways := (count is not None) + (snr is not None) + bool(layers)) > 1:
        raise click.UsageError("Choose the layers in one way: by --restore, by --snr or by --layer.")
    if out and not (ways or precision):
        raise click.UsageError("Say which layers to restore, with --restore, --snr or --layer.")
    if snr is not None and math.isnan(snr):
        raise click.BadParameter("it must be a number of decibels.", param_hint="--snr")
    snr = USUAL_SNR if precision and not ways else snr
    models = [open_model(each, None, ignore_settings=ignore_settings) for each in filter(None, (narrow, wide))]
    feeds = chosen_feeds(models[0], inputs, choices)
    if out:
        check_destination(out, models, files_of(feeds), overwrite=overwrite)
    with naming_flags(feeds.preparations):
        samples = many_samples(models[0], feeds) or fed_arrays(models[0], feeds)[0]
        ensure_kernels()
        found = with_progress(
            lambda control: Repair(precision or models[0], models[-1], samples, threads=threads, control=control)
        )
    mixed = found.narrow
    if layers:
        mixed = with_progress(lambda control: found.measure(layers, control))
    gains = with_progress(found.gains)
    if count is not None:
        mixed = with_progress(lambda control: found.best(count, control))
    elif snr is not None:
        mixed = with_progress(lambda control: found.fewest(snr, control))
    for text in found.notes:
        note(text)
    if count is not None and count > len(found.layers):
        note(f"There are only {len(found.layers):,} narrow layers.")
    if as_json:
        print_json(_as_json(found, gains, mixed))
    else:
        _print(found, gains, mixed, list_all)
    if is_short := snr is not None and mixed.accuracy.snr < snr:
        note(f"Even with every layer restored, the outputs do not reach {snr:g} dB.")
    if out:
        written = with_progress(
            lambda control: found.save(mixed, out, control, warn=note, overwrite=overwrite, inputs=files_of(feeds))
        )
        if not as_json:
            say_saved(written)
    raise SystemExit(int(is_short or mixed.accuracy.error == math.inf))


def _print(found: "Repair", gains: Mapping[str, float], mixed: "Mixture", list_all: bool) -> None:
    from netloupe.engine.repairing.account import added_text, gain_text, share_text, snr_text

    say(f"Narrow: {found.titles[0]}")
    say(f"Wide: {found.titles[1]}")
    say()
    say(f"{len(found.layers):,} narrow layers, the worst for the outputs first")
    ranked = enumerate(found.ranking)
    shown = [each for at, each in ranked if list_all or at < MOST_ROWS or each.layer.name in mixed.restored]
    rows = (
        (
            *("*" * (each.layer.name in mixed.restored), each.layer.name, each.layer.op),
            *(share_text(each), snr_text(each.snr), gain_text(gains.get(each.layer.name)), added_text(each)),
        )
        for each in shown
    )
    table(("", "layer", "operator", "share", "narrow alone", "restored alone", "size"), rows)
    if len(shown) < len(found.ranking):
        say(f"And {len(found.ranking) - len(shown):,} more, which --all lists.")
    say()
    say(found.account(found.narrow))
    if mixed.restored:
        say(f"{found.account(mixed)} A star marks those layers.")


def _as_json(found: "Repair", gains: Mapping[str, float], mixed: "Mixture") -> dict[str, Any]:
    from netloupe.engine.repairing.accuracy import decibels

    def described(each: "Mixture") -> dict[str, Any]:
        accuracy = each.accuracy
        samples = zip(found.samples.names, accuracy.errors, strict=True)
        return {
            "snr_db": accuracy.snr,
            "nan_or_inf": accuracy.error == math.inf,
            **top1_agreement(accuracy.top1),
            "bytes": each.size,
            "samples": {name: decibels(error) for name, error in samples},
        }

    layers = [
        {
            "name": each.layer.name,
            "nodes": each.layer.narrow_nodes,
            "share": each.share,
            "snr_db": each.snr,
            "nan_or_inf": each.snr == -math.inf,
            "gain_db": gains.get(each.layer.name),
            "added_bytes": each.added_bytes,
        }
        for each in found.ranking
    ]
    return {
        "account": found.account(mixed),
        "layers": layers,
        "restored": [each["name"] for each in layers if each["name"] in mixed.restored],
        "narrow": described(found.narrow),
        "mixed": described(mixed),
        "wide_bytes": found.wide_size,
        "notes": found.notes,
    }
