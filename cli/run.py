"""`netloupe run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.options import (
    PATH,
    Choices,
    chosen_feeds,
    file_argument,
    input_options,
    key_option,
    named_paths,
    naming_flags,
    open_model,
    weights_option,
)
from netloupe.cli.terminal import STATISTICS_HEADINGS, ensure_kernels, say, statistics_cells, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Graph
    from netloupe.engine.arrays import Array
    from netloupe.io import Sample
    from netloupe.io.samples.feeds import Feeds


@click.command()
@file_argument
@weights_option
@key_option
@input_options
@click.option("--out", type=PATH, help="Save the results as .npz, or a single one as .npy.")
@click.option("--all", "keep_all", is_flag=True, help="Keep every node's output, not only the graph's.")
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
    choices: Choices,
    supply: tuple[str, ...],
    threads: int | None,
    exact: bool,
) -> None:
    """Run a model forward, and summarise its outputs.

    \b
    Examples:
      netloupe run unet.onnx --input scan.nii.gz --out mask.npz
      netloupe run net.onnx --input photo.jpg --fit cover --normalise imagenet
      netloupe run bert.onnx --generate ids=integers:30000 --generate mask=ones --dim sequence=128
      netloupe run pair.json --input left=a.npy --input right=b.npy --all --out values.npz
    """
    from netloupe.engine import InputError, NodeError, Session
    from netloupe.io import save_arrays
    from netloupe.io.samples.choices import flags_of

    if out and out.suffix.lower() not in (".npz", ".npy"):
        raise click.BadParameter("it should end in .npz or .npy.", param_hint="--out")
    model = open_model(file, weights, key)
    session = Session(model, threads, exact=exact)
    graph = model.graph
    assert graph is not None  # A session refuses a model without one.
    feeds = chosen_feeds(model, inputs, choices)
    with naming_flags(feeds.preparations):
        samples = feeds.samples(graph)
    _announce(graph, feeds, samples)
    arrays = {name: sample.array for name, sample in samples.items()} | _supplied(graph, supply)
    wanted = list(dict.fromkeys((*graph.producers, *graph.outputs))) if keep_all else None
    ensure_kernels()
    try:
        results = with_progress(lambda control: session.run(arrays, wanted, control=control))
    except NodeError as error:
        if not (likely := feeds.likely_multiple(graph, samples, error.op)):
            raise
        flag = flags_of({"multiple": dict.fromkeys(likely[0], str(likely[1]))})
        raise InputError(f"{error} If the model halves and doubles its sizes, pad the input with {flag}.") from error
    _print(results)
    if out:
        save_arrays(results, out)
        say(f"Saved {out}")


def _supplied(graph: "Graph", texts: tuple[str, ...]) -> "dict[str, Array]":
    from netloupe.engine import InputError
    from netloupe.engine.model.fitting import suggestion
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


def _announce(graph: "Graph", feeds: "Feeds", samples: "Mapping[str, Sample]") -> None:
    from netloupe.engine.arrays import shape_text

    for name, sample in samples.items():
        source, shape = feeds.source(graph, name), shape_text(sample.array.shape)
        if not source.path and source.generator == "random":
            say(f"The input '{name}' was not given: using random values ({shape}, seed {source.seed}).", aside=True)
        elif source.path and name in feeds.preparations:
            say(f"The input '{name}' is {source} as {shape}: {source.preparation}.", aside=True)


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
