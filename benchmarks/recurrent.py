"""Recurrent layers beside ONNX Runtime. A ratio is its time over ours, and should be a half or more."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from timing import best_times

from netloupe.engine import Session
from netloupe.io import load

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOTH, LINEAR = {"direction": "bidirectional"}, {"linear_before_reset": 1}
LAYERS = (
    # The operator, its steps, batch, inputs and hidden units, and its attributes.
    ("LSTM", 1, 1, 128, 128, {}),
    ("LSTM", 20, 1, 128, 128, {}),
    ("LSTM", 4000, 1, 16, 32, {}),
    ("LSTM", 1000, 1, 80, 128, {}),
    ("LSTM", 500, 1, 256, 256, {}),
    ("LSTM", 200, 1, 640, 256, BOTH),
    ("LSTM", 200, 1, 512, 512, {}),
    ("LSTM", 50, 4, 1024, 1024, {}),
    ("LSTM", 100, 8, 100, 200, BOTH),
    ("LSTM", 100, 64, 128, 256, {}),
    ("GRU", 2000, 1, 40, 64, LINEAR),
    ("GRU", 200, 2, 256, 512, {}),
    ("GRU", 100, 32, 128, 128, BOTH | LINEAR),
    ("RNN", 1000, 4, 64, 128, {}),
)


def write(path, op, x, hidden, attributes, generator):
    directions, width = 2 if "direction" in attributes else 1, GATES[op] * hidden
    shapes = {"w": (directions, width, x.shape[2]), "r": (directions, width, hidden), "b": (directions, 2 * width)}
    weights = [
        numpy_helper.from_array(np.float32(generator.uniform(-1, 1, shape) / hidden**0.5), name)
        for name, shape in shapes.items()
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x", x.shape), ("y", None))
    ]
    layer = helper.make_node(op, ["x", *shapes], ["y"], hidden_size=hidden, **attributes)
    graph = helper.make_graph([layer], op, *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def race(path, x, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    runtime, session = onnxruntime.InferenceSession(path, options), Session(load(path), threads)
    contenders = {"theirs": lambda: runtime.run(None, {"x": x})[0], "ours": lambda: session.run({"x": x})["y"]}
    np.testing.assert_allclose(contenders["ours"](), contenders["theirs"](), atol=1e-4)
    return best_times(contenders)


def report(folder, threads):
    print("\n| Recurrent layer | Steps | Batch | Inputs | Hidden | Time | Ratio |\n|---|---|---|---|---|---|---|")
    generator, path = np.random.default_rng(0), str(folder / "recurrent.onnx")
    for op, steps, batch, inputs, hidden, attributes in LAYERS:
        x = generator.standard_normal((steps, batch, inputs), np.float32)
        write(path, op, x, hidden, attributes, generator)
        times, name = race(path, x, threads), f"{op}, both directions" if "direction" in attributes else op
        figures = f"{times['ours'] * 1e3:.2f} ms | {times['theirs'] / times['ours']:.2f}"
        print(f"| {name} | {steps} | {batch} | {inputs} | {hidden} | {figures} |", flush=True)
