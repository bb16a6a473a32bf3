"""`netloupe diff`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.options import (
    PATH,
    Choices,
    chosen_precision,
    fed_arrays,
    ignore_settings_option,
    input_options,
    open_model,
    precision_option,
    saved_run,
    weights_options,
)
from netloupe.cli.terminal import ensure_kernels, say, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Comparison, Difference, Pair
    from netloupe.engine.comparing.pairs import Pairing

MOST_LISTED = 8


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@weights_options
@click.option("--weights-b", type=PATH, help="The same as --weights, for B.")
@click.option("--key-b", metavar="KEY", help="The same as --key, for B.")
@input_options
@ignore_settings_option
@precision_option
@click.option("--run", "run_name", metavar="NAME", help="Take this saved run of B, or else of A, as the reference.")
@click.option("--tolerance", type=click.FloatRange(0), help="The share of a value's magnitude that counts as noise.")
@click.option("--all", "list_all", is_flag=True, help="List the pairs that agree too, and all that have no partner.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
def diff(
    a: Path,
    b: Path | None,
    weights: Path | None,
    key: str | None,
    partial: bool,
    weights_b: Path | None,
    key_b: str | None,
    inputs: tuple[str, ...],
    choices: Choices,
    ignore_settings: bool,
    precisions: tuple[str, ...],
    run_name: str | None,
    tolerance: float | None,
    list_all: bool,
    as_json: bool,
) -> None:
    """Compare the tensors of A with those of the reference B and, given inputs, their values.

    B is a model or checkpoint of any format, or an .npz of values dumped elsewhere. With --precision, A is run in that
    precision, and without B against itself in float32. The exit status is 1 if they differ.

    \b
    Examples:
      netloupe diff epoch9.safetensors epoch10.safetensors
      netloupe diff source.onnx model.mnn --seed 0
      netloupe diff unet.onnx --precision float16 --input scan.nii.gz
      netloupe diff unet.onnx phone.npz --input scan.nii.gz --json
    """
    from netloupe.engine import Precision, Session, Side, compare
    from netloupe.engine.comparing.sides import dumped_inputs, is_dump
    from netloupe.engine.running.program import graph_of

    if not (b or precisions or run_name):
        raise click.UsageError("Give a second file, or --precision or --run.")
    ours = open_model(a, weights, key, partial, ignore_settings)
    theirs = open_model(b, weights_b, key_b, partial) if b else ours
    reference = Side.of_saved_run(saved_run(theirs, run_name)) if run_name else None
    if not reference and ours.graph and not theirs.graph and is_dump(theirs, ours.graph):
        dump = Side(Side.of_model(theirs).title, stored=theirs.tensors)
        reference = dump if dumped_inputs(ours.graph, dump.stored) else None
    if inputs or choices or precisions or reference:
        stored = reference.stored if reference and not (inputs or choices) else {}
        arrays = dumped_inputs(graph_of(ours), stored) or fed_arrays(ours, inputs, choices)[0]
        ensure_kernels()
        run = Session(ours, precision=chosen_precision(precisions)).start(arrays)
        side_a = Side.of_run(run, f"{a.name} in {run.alterations.precision}" if precisions else None)
        run.alter(Precision())  # A has its own twin by now, and B is to run in float32.
        side_b = reference or (Side.beside(run, theirs) if b else Side.of_run(run))
    else:
        side_a, side_b = Side.of_model(ours), Side.of_model(theirs)
    found = with_progress(lambda control: compare(side_a, side_b, tolerance=tolerance, control=control))
    first = found.first_divergence
    own = with_progress(lambda control: found.own_error(first, control)) if first and first.difference else None
    if as_json:
        click.echo(json.dumps(_as_json(found, own), indent=1, allow_nan=False))
    else:
        _print(found, own, list_all)
    raise SystemExit(int(found.differs))


def _print(found: "Comparison", own: "Difference | None", list_all: bool) -> None:
    for text in found.notes:
        say(f"Note: {text}", aside=True)
    say(f"A: {found.a.title}")
    say(f"B: {found.b.title}")
    if found.a.tensors is not None and found.b.tensors is not None:
        _print_pairing("Tensors", found.tensors, list_all)
    if found.values.pairs:
        _print_pairing("Values", found.values, list_all)
    say()
    if first := found.first_divergence:
        say(found.account(first, own))
    elif found.values.pairs:
        say(f"No divergence: every value that has a partner is within {found.tolerance:g} of its magnitude.")
        if found.changed:
            say(f"But '{found.changed[0]}' has changed. A smaller --tolerance or another input may show its effect.")
    elif found.a.graph and not found.b.graph and not found.tensors.pairs:
        say("They have no tensor in common. If B holds dumped values, add the --input that gave them.")
    elif found.a.graph and found.b.graph:
        say("Only tensors were compared. To run both and compare their values, add --input PATH or --seed 0.")
    else:
        say("They differ." if found.differs else "They agree.")


def _print_pairing(title: str, pairing: "Pairing", list_all: bool) -> None:
    say()
    say(f"{title}: {pairing}")
    if listed := [pair for pair in pairing.pairs if list_all or pair.differs]:
        headings = ("A", "B", "paired by", "verdict", "largest error", "relative", "cosine", "SNR")
        table(
            headings,
            ((pair.a, "=" if pair.a == pair.b else pair.b, pair.how, pair.verdict, *_cells(pair)) for pair in listed),
        )
    for side, names in (("A", pairing.only_a), ("B", pairing.only_b)):
        shown = names if list_all else names[:MOST_LISTED]
        if names:
            say(f"Only in {side}: {', '.join(shown)}{f', and {len(names) - len(shown)} more' * (shown != names)}")


def _cells(pair: "Pair") -> list[str]:
    if not (found := pair.difference):
        return ["other size", "-", "-", "-"]
    largest = f"{found.faults} NaN/Inf" if found.faults else f"{found.largest:.3g}"
    return [largest, f"{found.relative:.3g}", f"{found.cosine:.6f}", f"{found.snr:.1f} dB"]


def _as_json(found: "Comparison", own: "Difference | None") -> dict[str, Any]:
    def pairing(each: "Pairing") -> dict[str, Any]:
        return {"pairs": list(map(_pair_as_json, each.pairs)), "only_in_a": each.only_a, "only_in_b": each.only_b}

    first = found.first_divergence
    details = first and _pair_as_json(first) | {"suspects": found.suspects(first), "own_error": own and _figures(own)}
    return {
        "differs": found.differs,
        "changed": found.changed,
        "first_divergence": first and first.node,
        "divergence": details,
        "tolerance": found.tolerance,
        "notes": found.notes,
        "tensors": pairing(found.tensors),
        "values": pairing(found.values),
    }


def _pair_as_json(pair: "Pair") -> dict[str, Any]:
    names = {"a": pair.a, "b": pair.b, "node": pair.node, "paired_by": pair.how, "transposed": pair.axes}
    return names | {"verdict": pair.verdict} | (_figures(pair.difference) if pair.difference else {})


def _figures(found: "Difference") -> dict[str, Any]:
    """JSON has no infinity, so a figure without bound is null."""
    figures = {
        "largest_error": found.largest,
        "relative_error": found.relative,
        "cosine": found.cosine,
        "snr_db": found.snr,
    }
    finite = {name: figure if math.isfinite(figure) else None for name, figure in figures.items()}
    return finite | {"unequal": found.unequal, "nan_or_inf": found.faults, "element": found.element}
