"""`netloupe info`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.json_output import print_json
from netloupe.cli.models import how_to_run, noted
from netloupe.cli.options import file_argument, json_option, weights_options
from netloupe.cli.terminal import STATISTICS_HEADINGS, say, statistics_cells, table, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Control, Model, NetloupeError, Tensor, ValueType
    from netloupe.engine.model.statistics import Statistics

PROBLEMS_SHOWN, DETAILS_SHOWN = 10, 40


@click.command()
@file_argument
@weights_options
@json_option
@click.option("--stats", is_flag=True, help="Read every tensor: range, mean, deviation, NaN and Inf.")
def info(file: Path, weights: Path | None, key: str | None, partial: bool, as_json: bool, stats: bool) -> None:
    """Summarise a model or a checkpoint.

    \b
    Examples:
      netloupe info unet.onnx
      netloupe info unet.json --weights unet.ckpt --stats --json
    """
    from netloupe.io import load

    model = load(file, weights, key, partial=partial)
    statistics, failures = with_progress(lambda control: _measure(model, control)) if stats else (None, [])
    if not failures:  # The notes would say again what the error says.
        noted(model)
    if as_json:
        print_json(_summary(model, statistics))
    else:
        _print(model, statistics)
    if failures:
        raise failures[0]


def _measure(model: "Model", control: "Control") -> "tuple[dict[str, Statistics], list[NetloupeError]]":
    """A tensor that cannot be read does not keep the others from being shown."""
    from netloupe.engine import NetloupeError
    from netloupe.engine.model.statistics import tensor_statistics

    measured, failures = {}, []
    for done, (name, tensor) in enumerate(model.tensors.items()):
        control.report(done, len(model.tensors), name)
        try:
            with control.part(done, len(model.tensors)):
                measured[name] = tensor_statistics(tensor, control)
        except NetloupeError as error:
            failures.append(error)
    return measured, failures


def _inputs_and_outputs(model: "Model") -> "dict[str, dict[str, ValueType]]":
    from netloupe.engine import infer_types
    from netloupe.engine.model.graph import UNKNOWN

    if (graph := model.graph) is None:
        return {"inputs": {}, "outputs": {}}
    # An edit drops the declared types of what follows it. Inferring them loads the operators, so only then is it done.
    types = infer_types(model) if graph.edits and {*graph.outputs.values()} - graph.types.keys() else graph.types
    return {
        "inputs": {name: graph.types.get(name, UNKNOWN) for name in graph.inputs},
        "outputs": {name: types.get(value, UNKNOWN) for name, value in graph.outputs.items()},
    }


def _summary(model: "Model", statistics: "dict[str, Statistics] | None") -> dict[str, Any]:
    from netloupe.engine.model.layers import layers_of

    def typed(name: str, value: "ValueType | Tensor") -> dict[str, Any]:
        return {"name": name, "shape": value.shape, "dtype": None if value.dtype is None else value.dtype.name}

    def described(name: str, tensor: "Tensor") -> dict[str, Any]:
        entry = typed(name, tensor) | {"encoding": tensor.encoding, "stored_bytes": tensor.stored_bytes}
        if name in layers:
            entry["layer"] = ".".join(layers[name])
        if statistics and name in statistics:
            entry["stats"] = asdict(statistics[name])
        return entry

    nodes, layers = model.graph.nodes if model.graph else (), layers_of(model.graph)
    return {
        "format": model.format,
        "nodes": len(nodes),
        "operators": dict(Counter(node.op for node in nodes).most_common()),
        **{end: [typed(*item) for item in types.items()] for end, types in _inputs_and_outputs(model).items()},
        "problems": _problems(model),
        "missing_weights": model.missing_weights,
        "notes": model.notes,
        "details": dict(model.details),
        "tensors": [described(*item) for item in model.tensors.items()],
    }


def _problems(model: "Model") -> dict[str, str]:
    """The nodes that cannot run."""
    from netloupe.engine.operators.obstacles import obstacles

    return {node.name: why for node, why in obstacles(model.graph)} if model.graph else {}


def _print(model: "Model", statistics: "dict[str, Statistics] | None") -> None:
    from netloupe.engine.arrays import shape_text
    from netloupe.engine.model.layers import in_layer_order, layers_of
    from netloupe.io.loading.state_dicts import detail_rows

    def cells(name: str, tensor: "Tensor") -> list[str]:
        stored = "" if tensor.encoding == "plain" else f" ({tensor.encoding}, {tensor.stored_bytes:,} bytes)"
        figures = [] if statistics is None else statistics_cells(statistics.get(name))
        layer = [".".join(layers.get(name, ()))] if layers else []
        return [name, shape_text(tensor.shape), f"{tensor.dtype}{stored}", *figures, *layer]

    nodes, tensors, layers = model.graph.nodes if model.graph else (), model.tensors, layers_of(model.graph)
    operators = ", ".join(f"{count} {op}" for op, count in Counter(node.op for node in nodes).most_common())
    values = sum(tensor.size for tensor in tensors.values())
    say(f"format    {model.format}")
    say(f"nodes     {len(nodes):,}{f' ({operators})' if nodes else ''}" if model.graph else "nodes     no graph")
    for end, types in _inputs_and_outputs(model).items():
        for name, value_type in types.items():
            say(f"{end.removesuffix('s'):<10}{name}: {value_type}")
    say(f"tensors   {len(tensors):,} ({values:,} values)")
    if model.training:
        say(f"training  {model.training.steps:,} steps of {model.training.minimizer.get('name')}")
    problems = _problems(model)
    stuck = [node for node in nodes if node.name in problems]
    for node in stuck[:PROBLEMS_SHOWN]:
        say(f"Node '{node.name}' ({node.op}): {problems[node.name].rstrip('.')}.")
    if len(stuck) > PROBLEMS_SHOWN:
        say(f"{len(stuck) - PROBLEMS_SHOWN} more nodes cannot run.")
    if details := detail_rows(model):
        say()
        table(("name", "value"), details[:DETAILS_SHOWN])
        if len(details) > DETAILS_SHOWN:
            say(f"{len(details) - DETAILS_SHOWN:,} more are shown with --json.")
    if tensors:
        say()
        headings = "tensor", "shape", "type", *(() if statistics is None else STATISTICS_HEADINGS)
        rows = (cells(name, tensors[name]) for name in in_layer_order(tensors, layers))
        table((*headings, "layer") if layers else headings, rows)
    if model.format == "pytorch" and (lines := how_to_run(model)):
        for line in ("", *lines):
            say(line, aside=True)
