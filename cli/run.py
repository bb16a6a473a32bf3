"""`netloupe run`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.models import open_model
from netloupe.cli.options import (
    PATH,
    Choices,
    chosen_precision,
    file_argument,
    ignore_settings_option,
    input_options,
    named_paths,
    overwrite_option,
    precision_option,
    threads_option,
    weights_options,
)
from netloupe.cli.runs import keep_run, project_for_run
from netloupe.cli.terminal import STATISTICS_HEADINGS, ensure_kernels, say, statistics_cells, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Breakpoint, Control, Graph, Run
    from netloupe.engine.arrays import Array
    from netloupe.engine.debugging.session import DebugSession


@click.command()
@file_argument
@weights_options
@input_options
@ignore_settings_option
@click.option("--out", type=PATH, help="Save the results as .npz, or a single one as .npy.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="Print the K likeliest classes or next tokens.")
@click.option("--labels", type=PATH, help="Name the classes: a file with a name on each line, or JSON.")
@click.option("--all", "keep_all", is_flag=True, help="Keep every node's output, not only the graph's.")
@click.option("--break-on-nan", is_flag=True, help="Stop at the first node that yields NaN or Inf, and exit with 1.")
@click.option(
    "--break-if",
    multiple=True,
    metavar="EXPRESSION",
    help="Stop at the first node whose result x meets this condition: 'abs(x).max() > 1e4'.",
)
@click.option(
    "--break-at", multiple=True, metavar="NODE", help="Stop before this node, which may be inside a loop or a branch."
)
@click.option("--turn", type=click.IntRange(0), help="Stop only in this iteration of a loop, counted from 0.")
@precision_option
@click.option("--supply", multiple=True, metavar="VALUE=PATH", help="Use a file as a node's output, and skip the node.")
@click.option("--save", "project", type=PATH, metavar="PROJECT", help="Keep the run in a project, made if need be.")
@click.option("--name", help="What to call the saved run.")
@overwrite_option
@click.option("--profile", "show_profile", is_flag=True, help="Show the time, FLOPs and memory of each operator.")
@threads_option
@click.option("--exact", is_flag=True, help="Use direct convolutions only, never Winograd's.")
def run(
    file: Path,
    inputs: tuple[str, ...],
    choices: Choices,
    out: Path | None,
    top: int | None,
    labels: Path | None,
    keep_all: bool,
    break_on_nan: bool,
    break_if: tuple[str, ...],
    break_at: tuple[str, ...],
    turn: int | None,
    precisions: tuple[str, ...],
    supply: tuple[str, ...],
    project: Path | None,
    name: str | None,
    overwrite: bool,
    show_profile: bool,
    threads: int | None,
    exact: bool,
    **opening: Any,
) -> None:
    """Run a model forward, and summarise its outputs.

    \b
    Examples:
      netloupe run unet.onnx --input scan.nii.gz --out mask.npz
      netloupe run unet.onnx --input scan.nii.gz --precision float16 --break-on-nan
      netloupe run net.onnx --input photo.jpg --fit cover --normalise imagenet
      netloupe run distilgpt2 --text "The capital of France is" --top 5
      netloupe run bert.onnx --generate ids=integers:30000 --generate mask=ones --dim sequence=128
      netloupe run pair.onnx --input left=a.npy --input right=b.npy --all --save pair.sqlite
    """
    from netloupe.cli.feeds import chosen_feeds, fed_arrays
    from netloupe.cli.top import print_top
    from netloupe.engine import Breakpoint, SavedRun, Session
    from netloupe.engine.debugging.session import DebugSession
    from netloupe.engine.running.program import graph_of
    from netloupe.io.inputs.remembering import files_of, remember
    from netloupe.io.inputs.writing import check_results_file, save_arrays
    from netloupe.io.processors.classes import name_classes
    from netloupe.io.saving.overwriting import files_read

    if out and out.suffix.lower() not in (".npz", ".npy"):
        raise click.BadParameter("it should end in .npz or .npy.", param_hint="--out")
    if name is not None and not project:
        raise click.UsageError("--name is for a run that is saved. Add --save PROJECT.")
    breakpoints = [Breakpoint("nan")] * break_on_nan + [Breakpoint("expression", expression=each) for each in break_if]
    breakpoints = [replace(each, turn=turn) for each in (*breakpoints, *(Breakpoint(node=each) for each in break_at))]
    if turn is not None and not breakpoints:
        raise click.UsageError("--turn is for a breakpoint. Add --break-at, --break-if or --break-on-nan.")
    model = open_model(file, **opening)
    if labels:
        name_classes(model, labels)
    feeds, graph = chosen_feeds(model, inputs, choices), graph_of(model)
    for each in breakpoints:
        each.check(graph)
    session = Session(model, threads, exact=exact, precision=chosen_precision(precisions))
    arrays, advising = fed_arrays(model, feeds)
    arrays |= _supplied(graph, supply)
    read = [*files_read(model), *files_of(feeds), *named_paths("--supply", supply, graph.producers).values()]
    read += [labels] if labels else []
    if out:
        check_results_file(out, read, overwrite)
    if project:
        remember(model, feeds)
        project_for_run(model, project, name, overwrite)
    wanted = list(dict.fromkeys((*(graph.producers if keep_all else ()), *graph.outputs)))
    if out and out.suffix.lower() == ".npy" and len(wanted) > 1:
        raise click.BadParameter(
            f"an .npy file holds one result, and there are {len(wanted)}. Use .npz.", param_hint="--out"
        )
    debugging = DebugSession(session)
    stepped = debugging.start(arrays) if breakpoints or project or show_profile else None
    ensure_kernels()
    with advising:
        if stepped:
            results, pause = with_progress(
                lambda control: _run_to_break(debugging, breakpoints, wanted, show_profile, control)
            )
        else:  # Stepping fuses nothing, and keeps every value.
            results, pause = with_progress(lambda control: session.run(arrays, wanted, control=control)), ""
    if results:
        _print(results)
    if top and not pause:
        print_top(model, results, feeds, top)
    if stepped and show_profile:
        _print_profile(stepped)
    if out and results:
        save_arrays(results, out, read, overwrite)
        say(f"Saved {out}")
    if stepped and project:
        about = {"model": file.name, "inputs": feeds.summary(graph)}
        saved = SavedRun.of(stepped, name or "run", None if keep_all else (), settings=about)
        say(f"The run is called '{keep_run(saved, model, project, name, overwrite)}'.")
    if pause:
        _print_turn(debugging)
        say(pause)
        raise SystemExit(1)


def _run_to_break(
    session: "DebugSession", breakpoints: "list[Breakpoint]", wanted: list[str], warm: bool, control: "Control"
) -> tuple[dict[str, Any], str]:
    """The wanted values that were reached, and why the run stopped if it did."""
    from netloupe.engine import Key
    from netloupe.engine.debugging.watching import Break

    outcome = session.move(lambda run: len(run.steps), breakpoints, control)
    run, graph, pause = session.run, session.graph, outcome if isinstance(outcome, Break) else None
    assert run
    if warm and not pause:
        run.restart()  # The first pass has paid for loading the kernels and packing the weights.
        run.finish(control=control)
    return {name: run.value(name) for name in wanted if run.reached(Key(graph.resolve(name)))}, str(pause or "")


def _supplied(graph: "Graph", texts: tuple[str, ...]) -> "dict[str, Array]":
    from netloupe.engine import InputError
    from netloupe.engine.wording import suggestion
    from netloupe.io import load_input
    from netloupe.io.errors import listed

    option, names = "--supply", tuple(graph.producers)
    paths = named_paths(option, texts, names)
    if "" in paths:
        if len(names) != 1 or len(paths) > 1:
            raise InputError(f"Say which value {paths['']} is for, with {option} NAME=PATH: {listed(list(names))}.")
        paths = {names[0]: paths[""]}
    for name in paths:
        if name not in names:
            raise InputError(
                f"{option} takes {listed(list(names)) or 'nothing'}, not '{name}'.{suggestion(name, names)}"
            )
    return {name: load_input(path, name, graph.types.get(name)).array for name, path in paths.items()}


def _print(results: Mapping[str, Any]) -> None:
    import numpy as np

    from netloupe.engine import statistics
    from netloupe.engine.arrays import shape_text

    rows = [
        (name, shape_text(value.shape), value.dtype, *statistics_cells(statistics(value)))
        if isinstance(value, np.ndarray)
        else (name, "-", "none" if value is None else "sequence", *statistics_cells(None))
        for name, value in results.items()
    ]
    table(("value", "shape", "type", *STATISTICS_HEADINGS), rows)


def _print_turn(session: "DebugSession") -> None:
    """What the body that the run has paused in was given, and what its latest step made."""
    if (frame := session.stack[-1]).places:
        latest = frame.run.steps[: frame.run.cursor][-1:]
        names = (*frame.graph.inputs, *(key.name for step in latest for key in step.results))
        say(f"In {frame.places[-1]}:")
        _print({name: frame.run.value(name) for name in names})


def _print_profile(run: "Run") -> None:
    from netloupe.engine import infer_types, node_costs, profile
    from netloupe.engine.debugging.profile import by_operator
    from netloupe.engine.model.declaring import types_of

    types = infer_types(run.model, types_of(run.given))
    rows = [
        (
            each.op,
            each.nodes,
            f"{each.forward * 1e3:.2f}",
            "-" if each.flops is None else f"{each.flops / 1e6:,.1f}",
            f"{each.flops_a_second / 1e9:.1f}" if each.flops_a_second else "-",
            f"{each.nbytes / 1e6:,.1f}",
            ", ".join(each.kernels),
        )
        for each in sorted(by_operator(profile(run, node_costs(run.model, types))), key=lambda each: -each.forward)
    ]
    say()
    table(("operator", "nodes", "ms", "MFLOPs", "GFLOP/s", "MB", "kernels"), rows)
