"""`netloupe run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.options import PATH, file_argument, input_option, key_option, named_paths, open_model, weights_option
from netloupe.cli.terminal import STATISTICS_HEADINGS, ensure_kernels, say, statistics_cells, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Graph
    from netloupe.engine.arrays import Array


@click.command()
@file_argument
@weights_option
@key_option
@input_option
@click.option("--out", type=PATH, help="Save the results as .npz, or a single one as .npy.")
@click.option("--all", "keep_all", is_flag=True, help="Keep every node's output, not only the graph's.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the random values of inputs that are not given.")
@click.option("--supply", multiple=True, metavar="VALUE=PATH", help="Use a file as a node's output, and skip the node.")
@click.option("--threads", type=click.IntRange(1), help="By default, every core.")
@click.option("--exact", is_flag=True, help="Use direct convolutions only, never Winograd's.")
def run(
    file: Path,
    weights: Path | None,
    key: str | None,
    inputs: tuple[str, ...],
    out: Path | None,
    keep_all: bool,
    seed: int,
    supply: tuple[str, ...],
    threads: int | None,
    exact: bool,
) -> None:
    """Run a model forward, and summarise its outputs.

    \b
    Examples:
      netloupe run unet.onnx --input scan.nii.gz --out mask.npz
      netloupe run pair.json --input left=a.npy --input right=b.npy --all --out values.npz
    """
    from netloupe.engine import Session
    from netloupe.io import save_arrays

    if out and out.suffix.lower() not in (".npz", ".npy"):
        raise click.BadParameter("it should end in .npz or .npy.", param_hint="--out")
    model = open_model(file, weights, key)
    session = Session(model, threads, exact=exact)
    graph = model.graph
    assert graph is not None  # A session refuses a model without one.
    feeds = _read(graph, "--input", inputs, graph.inputs) | _read(graph, "--supply", supply, (*graph.producers,))
    feeds |= _made_up(graph, [name for name in graph.inputs if name not in feeds], seed)
    wanted = list(dict.fromkeys((*graph.producers, *graph.outputs))) if keep_all else None
    ensure_kernels()
    results = with_progress(lambda control: session.run(feeds, wanted, control=control))
    _print(results)
    if out:
        save_arrays(results, out)
        say(f"Saved {out}")


def _read(graph: "Graph", option: str, texts: tuple[str, ...], names: tuple[str, ...]) -> "dict[str, Array]":
    from netloupe.engine import InputError
    from netloupe.engine.model.fitting import suggestion
    from netloupe.io import load_input
    from netloupe.io.errors import listed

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


def _made_up(graph: "Graph", names: list[str], seed: int) -> "dict[str, Array]":
    from netloupe.engine import InputError, ValueType
    from netloupe.engine.arrays import shape_text
    from netloupe.io import random_input

    arrays = {}
    for name in names:
        try:
            arrays[name] = random_input(graph.types.get(name, ValueType()), seed + graph.inputs.index(name)).array
        except InputError as error:
            raise InputError(f"The input '{name}' was not given. {error}") from error
        say(
            f"The input '{name}' was not given: using random values ({shape_text(arrays[name].shape)}, seed {seed}).",
            aside=True,
        )
    return arrays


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
