"""A Loop of a small recurrent cell beside ONNX Runtime, and how its time grows with the turns."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser
from timing import best_times

from netloupe.engine import Objective, Session
from netloupe.io import load

CELL = """<ir_version: 8, opset_import: ["" : 18]> g (float[1, N] x, int64 n) => (float[T, 1, N] y) {
    last, y = Loop (n, "", x) <body = b (int64 i, bool go, float[1, N] h) => (bool on, float[1, N] h2, float[1, N] o) {
        on = Identity (go)
        m = MatMul (h, w)
        a = Add (m, x)
        h2 = Tanh (a)
        o = Identity (h2)
    }>
}"""


def race(path, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime, session = onnxruntime.InferenceSession(path, options), Session(load(path), 1)
    contenders = {
        "theirs": lambda: runtime.run(None, feeds)[0],
        "ours": lambda: session.run(feeds)["y"],
        "gradients": lambda: session.gradients(feeds, [Objective("y", "sum")]),
    }
    np.testing.assert_allclose(contenders["ours"](), contenders["theirs"](), atol=1e-4)
    return best_times(contenders)


def report(folder, sizes=((64, 100), (64, 2000), (512, 200))):
    print(
        "\n| Hidden | Turns | A turn | ONNX Runtime's time over ours | Gradients over forward |\n|---|---|---|---|---|"
    )
    generator, path = np.random.default_rng(0), str(folder / "loop.onnx")
    for hidden, turns in sizes:
        model, weight = parser.parse_model(CELL), generator.uniform(-1, 1, (hidden, hidden)) / hidden**0.5
        model.graph.initializer.append(numpy_helper.from_array(np.float32(weight), "w"))
        onnx.save(model, path)
        feeds = {"x": generator.standard_normal((1, hidden), np.float32), "n": np.array(turns)}
        theirs, ours, gradients = race(path, feeds).values()
        print(f"| {hidden} | {turns:,} | {ours / turns * 1e6:.0f} µs | {theirs / ours:.2f} | {gradients / ours:.1f} |")
