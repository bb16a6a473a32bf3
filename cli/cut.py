"""`netloupe cut`."""

from pathlib import Path
from typing import Any

import click

from netloupe.cli.models import open_model
from netloupe.cli.options import (
    PATH,
    Choices,
    chosen_precision,
    file_argument,
    ignore_settings_option,
    input_options,
    overwrite_option,
    precision_option,
    tolerance_option,
    weights_options,
)
from netloupe.cli.terminal import ensure_kernels, note, say, with_progress


@click.command()
@file_argument
@weights_options
@click.option("--from", "starts", multiple=True, metavar="VALUE", help="An input of the part. By default the model's.")
@click.option("--to", "ends", multiple=True, metavar="VALUE", help="An output of the part. By default the model's.")
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="Cut out these nodes instead.")
@click.option(
    "--against",
    metavar="onnxruntime|FILE",
    help="Find the smallest part that differs from the installed runtime, another model, or an .npz of its values.",
)
@precision_option
@tolerance_option
@input_options
@ignore_settings_option
@click.option(
    "--anonymous", is_flag=True, help="Replace the weights, the names and the inputs, so that it can be shared."
)
@click.option("--out", type=PATH, required=True, metavar="PART.onnx", help="Where to save.")
@overwrite_option
def cut(
    file: Path,
    starts: tuple[str, ...],
    ends: tuple[str, ...],
    nodes: tuple[str, ...],
    against: str | None,
    precisions: tuple[str, ...],
    tolerance: float | None,
    inputs: tuple[str, ...],
    choices: Choices,
    anonymous: bool,
    out: Path,
    overwrite: bool,
    **opening: Any,
) -> None:
    """Cut a part out of a model, as a small ONNX file with only its own weights.

    Given inputs, it also writes the values that enter and leave the part, as PART.inputs.npz and PART.outputs.npz.
    With --against or --precision it finds the part itself, and the outputs are those of the reference.

    \b
    Examples:
      netloupe cut unet.onnx --from encoder.0.act1 --to encoder.0.act2 --input scan.nii.gz --out part.onnx
      netloupe cut unet.onnx --node head.conv --input scan.nii.gz --anonymous --out shared.onnx
      netloupe cut unet.onnx --precision float16 --tolerance 0.0001 --input scan.nii.gz --out rounding.onnx
    """
    from netloupe.cli.feeds import chosen_feeds, fed_arrays
    from netloupe.engine import Criteria, InputError, Session
    from netloupe.engine.comparing.sides import dumped_inputs, is_dump
    from netloupe.engine.running.program import graph_of
    from netloupe.io.comparing.references import Reference, compare_with
    from netloupe.io.cutting import Part, save_part, smallest_part
    from netloupe.io.cutting.wording import after_replacing, faults, summary
    from netloupe.io.cutting.writing import check_destination
    from netloupe.io.inputs.remembering import files_of
    from netloupe.io.saving.overwriting import files_read

    searches = bool(against or precisions)
    if [bool(starts or ends), bool(nodes), searches].count(True) != 1:
        raise click.UsageError(
            "Say what to cut in one way: by --from and --to, by --node, or by --against or --precision."
        )
    model = open_model(file, **opening)
    read, arrays, reference = files_read(model), {}, Reference.of_precision("float32")
    if against == "onnxruntime":
        reference = Reference.of_onnxruntime()
    elif against:
        other = open_model(Path(against), None)
        reference, read = Reference.of_model(Path(against).name, lambda: other), read + files_read(other)
        brings_inputs = not (inputs or choices or other.graph) and is_dump(other, model)
        if brings_inputs and not (arrays := dumped_inputs(graph_of(model), other.tensors)):
            raise click.UsageError(f"{against} holds values, but not the inputs that gave them. Add --input.")
    if is_fed := bool(inputs or choices or searches):
        read += files_of(feeds := chosen_feeds(model, inputs, choices))
        arrays = arrays or fed_arrays(model, feeds)[0]
    check_destination(out, read, overwrite)
    if is_fed:
        ensure_kernels()
    run = Session(model).start(arrays) if is_fed else None
    if run and searches:
        precision = chosen_precision(precisions) if precisions else None
        found = with_progress(
            lambda control: compare_with(run, reference, Criteria(tolerance), control, None, precision)
        )
        if found.verdict == "agree":
            raise InputError(f"There is no divergence to cut out: {found.a.title} agrees with {found.b.title}.")
        part = with_progress(lambda control: smallest_part(found, reference, control))
    elif nodes:
        part = with_progress(lambda control: Part.of_nodes(model, nodes, run, control))
    else:
        part = with_progress(lambda control: Part.between(model, starts, ends or graph_of(model).outputs, run, control))
    saved = with_progress(
        lambda control: save_part(part, out, anonymous=anonymous, overwrite=overwrite, inputs=read, control=control)
    )
    say(" ".join([summary(saved), *faults(part, saved)]))
    for text in saved.part.notes:
        (say if searches else note)(text)
    if anonymous and searches:
        say(with_progress(lambda control: after_replacing(saved, found, reference, control)))
    say(f"Saved {', '.join(map(str, saved.files))}")
