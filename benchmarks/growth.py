"""How time grows with nodes, inputs, outputs, edits and a table's cells. Ten times as many may cost twelve times."""

import gc
import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from click.testing import CliRunner
from large_graph import transformer
from onnx import TensorProto, helper

from netloupe.cli import main
from netloupe.engine import ArrayTensor, Model, Objective, Session, Watch
from netloupe.engine.editing.pasting import pasted
from netloupe.engine.model.layers import in_layer_order, layers_of
from netloupe.engine.model.outline import outline_of
from netloupe.engine.model.repeats import repeats_of
from netloupe.engine.viewing.axes import Axes
from netloupe.gui.graph_layout.display import Detail, display_of
from netloupe.io import load, save
from netloupe.io.editing import edit
from netloupe.io.tables import pasted_table

FEW_VALUES, FEW_EDITS, FEW_ROWS, FEW_NODES, COLUMNS, ROUNDS = 400, 200, 500, 2000, 100, 5


def many_inputs(names):
    return [helper.make_node("Sum", names, ["y"])], names, ["y"]


def many_branches(names):
    return [helper.make_node("Relu", [name], [f"{name} out"]) for name in names], names, [f"{n} out" for n in names]


def many_outputs(names):
    copies = helper.make_node("Concat", ["x"] * len(names), ["all"], axis=0)
    return [copies, helper.make_node("Split", ["all"], names, num_outputs=len(names))], ["x"], names


MODELS = {"inputs of one node": many_inputs, "outputs of one node": many_outputs, "inputs and outputs": many_branches}


def command(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output or result.exception


def model_work(folder, make, count):
    nodes, inputs, outputs = make([f"v{number}" for number in range(count)])
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in each] for each in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "growth", *ends)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), path := folder / "model.onnx")
    np.savez(arrays := folder / "inputs.npz", **(feeds := dict.fromkeys(inputs, np.ones(4, np.float32))))
    model, goals, numbers = load(path), [Objective(name) for name in outputs], itertools.count()

    def step():
        run = Session(model, 1).start(feeds)
        run.plan(goals)
        Watch(run).finish()

    return {
        "load": lambda: load(path),
        "`netloupe run`, generated": lambda: command("run", path),
        "`netloupe run`, from an `.npz`": lambda: command("run", path, "--input", arrays),
        "`Session.run`": lambda: Session(model, 1).run(feeds),
        "`Session.gradients`": lambda: Session(model, 1).gradients(feeds, goals),
        "stepping both ways": step,
        "save as a project": lambda: save(load(path), folder / f"{next(numbers)}.sqlite"),
    }


def table_work(folder, shape):
    np.savetxt(path := folder / "table.csv", np.random.default_rng(0).standard_normal(shape), "%.6f", "\t")
    np.savez(weights := folder / "weights.npz", w=np.zeros(shape, np.float32))
    text, corner = path.read_text(), (range(1), range(1))
    return {
        "load": lambda: edit(load(weights), f'w = load("{path.as_posix()}")'),
        "paste": lambda: pasted("w", Axes.of(shape), corner, pasted_table(text)).apply(load(weights)),
    }


def history_work(folder, count):
    def edited(arrays, statements, with_snapshots=False):
        model = Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()})
        for number, statement in enumerate(statements):
            edit(model, statement)
            if with_snapshots:
                model.take_snapshot(str(number))
        return model

    table, many = {"w": np.ones((count, 64), np.float32)}, {f"t{n}": np.ones(8, np.float32) for n in range(count)}
    rows, numbers = np.random.default_rng(0).permutation(count), itertools.count()
    kept = edited(table, [f"w[{row}, {row % 64}] = 2" for row in rows], with_snapshots=True)
    return {
        "edit rows": lambda: edited(table, [f"w[{row}] = x * 2" for row in rows]),
        "edit one cell": lambda: edited(table, ["w[0, 0] = x + 1"] * count),
        "edit tensors": lambda: edited(many, [f"{name} = x * 2" for name in many]),
        "rename tensors": lambda: edited(many, [f'{name} = rename("new {name}")' for name in many]),
        "save a snapshot of each": lambda: save(kept, folder / f"{next(numbers)}.sqlite"),
    }


def outline_work(folder, count):
    model = load(transformer(folder / "model.onnx", count))
    graph, outline = model.graph, outline_of(model.graph)
    repeats = repeats_of(outline, graph, model.tensors)
    stacked = Detail(repeats.folded_to_stack(()), stacked=True)
    return {
        "group": lambda: outline_of(graph),
        "find identical blocks": lambda: repeats_of(outline, graph, model.tensors),
        "stack them": lambda: display_of(graph, outline, stacked, None, repeats),
        "list weights by layer": lambda: in_layer_order(model.tensors, layers_of(graph)),
    }


def processor_time(work):
    """The collector is held off: how often it makes a full pass depends on what else the process holds."""
    gc.collect()
    gc.disable()
    start = time.process_time()
    work()
    gc.enable()
    return time.process_time() - start


def compare(what, prepare):
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        few, many = prepare(Path(small), 1), prepare(Path(large), 10)
        for name in few:
            short, long = np.min([(processor_time(few[name]), processor_time(many[name])) for _ in range(ROUNDS)], 0)
            print(
                f"| {what} | {name} | {short * 1e3:,.1f} ms | {long * 1e3:,.0f} ms | {long / short:.1f} |", flush=True
            )


def report(few_values=FEW_VALUES):
    print("\n| Ten times the | Work | Before | After | Ratio, at most 12 |\n|---|---|---|---|---|")
    for what, make in MODELS.items():
        compare(what, lambda folder, times, make=make: model_work(folder, make, times * few_values))
    compare("nodes", lambda folder, times: outline_work(folder, times * FEW_NODES))
    compare("edits", lambda folder, times: history_work(folder, times * FEW_EDITS))
    compare("rows of a table", lambda folder, times: table_work(folder, (times * FEW_ROWS, COLUMNS)))
    compare("columns of a table", lambda folder, times: table_work(folder, (COLUMNS, times * FEW_ROWS)))


if __name__ == "__main__":
    report(*map(int, sys.argv[1:]))
