"""`netloupe edit`."""

import functools
import re
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.models import open_model, save_model
from netloupe.cli.options import (
    PATH,
    codec_option,
    file_argument,
    input_option,
    out_weights_option,
    overwrite_option,
    weights_options,
)
from netloupe.cli.surgery import OPTIONS, graph_edit, surgery_options
from netloupe.cli.terminal import ensure_kernels, note, say, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Model
    from netloupe.engine.debugging.outcomes import OutputChange

SURGERY = (*OPTIONS, "drop_unused")
STEPS = ("set", "script", *SURGERY, "declare_input", "snapshot", "restore", "delete_snapshot")


class InOrder(click.Command):
    """Click gathers each option's values apart, but a snapshot's place among the edits matters."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        order = self.make_parser(ctx).parse_args(list(args))[2]
        rest = super().parse_args(ctx, args)
        values = {name: iter(ctx.params.pop(name)) for name in STEPS}
        ctx.params["steps"] = [(each.name, next(values[each.name])) for each in order if each.name in values]
        return rest


@click.command(cls=InOrder)
@file_argument
@weights_options
@click.option(
    "--set",
    multiple=True,
    metavar="'NAME[SLICE] = VALUE'",
    help="An edit. NAME may be a pattern, and the slice is optional. VALUE is an operation, or an expression in x, "
    'the selection, where t("name") is another tensor.',
)
@click.option("--script", multiple=True, metavar="FILE", help="Edits, one on each line. - is standard input.")
@surgery_options
@click.option(
    "--declare-input",
    multiple=True,
    metavar="NAME=TYPE:AXES",
    help="Say what an input of a TorchScript model is, or add an optional one: mask=bool:2.",
)
@click.option("--snapshot", multiple=True, metavar="NAME", help="Keep the model as it is at this point.")
@click.option("--restore", multiple=True, metavar="NAME", help="Go back to a snapshot.")
@click.option("--delete-snapshot", multiple=True, metavar="NAME", help="Take a snapshot out of the project.")
@click.option("--snapshots", "listing", is_flag=True, help="List the snapshots.")
@input_option
@click.option("--out", type=PATH, help="Where to save. It may be FILE itself.")
@out_weights_option
@codec_option
@overwrite_option
def edit(
    file: Path,
    steps: list[tuple[str, str]],
    listing: bool,
    inputs: tuple[str, ...],
    out: Path | None,
    out_weights: Path | None,
    codec: str | None,
    overwrite: bool,
    **opening: Any,
) -> None:
    """Change tensors or the graph, in the order given, and save the model. If one edit is refused, nothing is written.

    Given --input, it says how far the outputs moved.

    \b
    Operations:
      zero()  scale(0.5)  clamp(-1, 1)  replace_nan(0)  noise(0.01, seed=1)  reinitialise("he_normal")
      prune(0.3)  prune_channels(0.25, axis=0)  quantise(4, per="channel")  round_to("float16")
      load("values.csv")  blend("other.ckpt", share=0.5)  revert()
    In a bare checkpoint also:
      cast("float16")  rename("new.name")  delete()  create([64, 3], type="float32")

    \b
    Examples:
      netloupe edit unet.onnx --set 'encoder.0.conv1.weight[0:4] = x * 0.5' --out unet.onnx
      netloupe edit unet.ckpt --set 'head.conv.weight = where(isnan(x), 0, x)' --out mended.ckpt
      netloupe edit unet.onnx --snapshot dense --set '*.weight = prune(0.3)' --out unet.sqlite
      netloupe edit unet.onnx --set-dim scan:0=batch --rename-value scan=volume --out batched.onnx
    """
    if not (steps or listing):
        raise click.UsageError(
            "Nothing to do. Give --set, --script, an edit of the graph, --snapshot, --restore or --snapshots."
        )
    if steps and not out:
        raise click.UsageError("Missing option '--out'.")
    model = open_model(file, **opening)
    scripts = [Path(text) for kind, text in steps if kind == "script"]
    if steps and out:
        _check_snapshots_kept(model, steps, out, out_weights)
    moved = _compare_outputs_later(model, inputs) if inputs and steps else list
    for kind, alike in groupby(steps, lambda step: step[0]):
        if kind in SURGERY:
            _edit_graph(model, kind, [text for _, text in alike])
        else:
            for _, text in alike:
                _apply_step(model, kind, text, overwrite)
    if steps and out:
        _say_changes(model)
        for line in moved():
            say(line)
        save_model(model, out, out_weights, codec=codec, overwrite=overwrite, inputs=scripts)
    if listing:
        _list_snapshots(model)


def _check_snapshots_kept(model: "Model", steps: list[tuple[str, str]], out: Path, weights: Path | None) -> None:
    """What the destination holds is judged on saving, once the edits have settled which tensors there are."""
    from netloupe.engine import InputError
    from netloupe.io.saving import keeps_project

    taken = [text.strip() for kind, text in steps if kind == "snapshot"]
    used = {text for kind, text in steps if kind in ("restore", "delete_snapshot")}
    if not keeps_project(model, out, weights) and (lost := [name for name in taken if name not in used]):
        raise InputError(f"{out} cannot hold the snapshot '{lost[0]}'. Save as a project, with the suffix .sqlite.")


def _edit_graph(model: "Model", option: str, texts: list[str]) -> None:
    """Sizes that are set one after another are judged together, since inputs may have to agree."""
    from netloupe.engine.model.graph_edits import graph_to_edit
    from netloupe.engine.surgery.applying import apply_together, held_size

    for batch in [texts] if option == "set_dim" else [[text] for text in texts]:
        apply_together(model, edits := [graph_edit(graph_to_edit(model), option, text) for text in batch])
        if any(each.frees for each in edits) and (held := held_size(model)):
            note(held)


def _compare_outputs_later(model: "Model", inputs: tuple[str, ...]) -> Callable[[], list[str]]:
    """Runs the model now. What it gives runs it again, and says what has become of each output."""
    from netloupe.cli.feeds import chosen_feeds, fed_arrays
    from netloupe.engine import Session
    from netloupe.engine.debugging.outcomes import OutputChange
    from netloupe.engine.running.program import graph_of

    arrays = fed_arrays(model, chosen_feeds(model, inputs, {}))[0]
    ensure_kernels()
    old, before = graph_of(model), Session(model).run(arrays)

    def moved() -> list[str]:
        names = (graph := graph_of(model)).names_from(old)
        fed, were = ({names.get(name, name): each for name, each in part.items()} for part in (arrays, before))
        after = Session(model).run({name: each for name, each in fed.items() if name in graph.inputs})
        return [
            _change_text(OutputChange.of(model, name, were[name], each)) for name, each in after.items() if name in were
        ]

    return moved


def _change_text(change: "OutputChange") -> str:
    from netloupe.engine.arrays import shape_text

    output, found = f"The output '{change.name}'", change.difference
    if change.shapes:
        return f"{output} is now {shape_text(change.shapes[1])}, not {shape_text(change.shapes[0])}"
    if found and found.faults:
        return f"{output} {'is finite again' if change.is_finite else 'holds NaN or Inf'}"
    if found and found.unequal:
        return f"{output} changed by up to {found.largest:.3g}"
    return f"{output} {'did not change' if found else 'was computed again'}"


def _apply_step(model: "Model", kind: str, text: str, overwrite: bool) -> None:
    from netloupe.engine import Restore
    from netloupe.engine.editing import DeclareInput, parse_edit
    from netloupe.io import DataLoss
    from netloupe.io.editing import OPERATIONS, read_script

    if kind == "snapshot":
        if text.strip() in model.snapshots and not overwrite:
            raise DataLoss(f"it has a snapshot '{text.strip()}' already. Choose another name", model.path)
        model.take_snapshot(text, overwrite=True)
    elif kind == "restore":
        Restore(model.snapshot(text)).apply(model)
    elif kind == "declare_input":
        if not (parts := re.fullmatch(r"(.+)=(\w+):(\d{1,9})", text)):
            raise click.UsageError(f"--declare-input is written NAME=TYPE:AXES, unlike '{text}'.")
        DeclareInput(parts[1], parts[2], int(parts[3])).apply(model)
    elif kind == "delete_snapshot":
        model.delete_snapshot(model.snapshot(text).name)
    else:
        for statement in read_script(text) if kind == "script" else [text]:
            parsed = parse_edit(model, statement, OPERATIONS)
            if not with_progress(functools.partial(parsed.apply, model)):
                say(f"{parsed.label} changes nothing")


def _say_changes(model: "Model") -> None:
    from netloupe.engine.editing.preview import ChangeCounts
    from netloupe.engine.editing.selections import sharing

    saved = model.saved.tensors
    if model.graph and (before := model.saved.graph):
        for each in (each for each in model.graph.edits if each not in before.edits):
            say(str(each))
    gone = {tensor: name for name, tensor in saved.items() if name not in model.tensors}
    for name in model.edited:
        tensor = model.tensors[name]
        if name not in saved:
            say(f"{name}: renamed from {gone.pop(tensor)}" if tensor in gone else f"{name}: added")
            continue
        tally = ChangeCounts.of(saved[name], tensor)
        retyped = f", now {tensor.dtype}" if tensor.dtype != saved[name].dtype else ""
        broken = f"; it holds {tally.nans} NaN and {tally.infinities} Inf" if tally.nans or tally.infinities else ""
        say(f"{name}: {tally.changed:,} of {tensor.size:,} values changed{retyped}{broken}")
        if shared := sharing(model.graph, name):
            note(f"'{name}': {shared}.")
    for name in gone.values():
        say(f"{name}: deleted")


def _list_snapshots(model: "Model") -> None:
    if not model.snapshots:
        say("There are no snapshots.")
        return
    rows = (
        (each.name, f"{each.created.astimezone():%Y-%m-%d %H:%M}", each.differing(model.tensors))
        for each in model.snapshots.values()
    )
    table(("snapshot", "taken", "tensors that differ"), rows)
