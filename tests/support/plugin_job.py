"""Uses the operator and the format of tests/plugin, which must be installed. It writes to the current folder."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from netloupe.engine import Objective, Session, infer_types
from netloupe.io import load, save

x, y = helper.make_tensor_value_info("x", TensorProto.DOUBLE, [3]), helper.make_empty_tensor_value_info("y")
nodes = [
    helper.make_node("Mul", ["x", "w"], ["a"]),
    helper.make_node("Snake", ["a"], ["y"], domain="com.acme", alpha=2.0),
]
graph = helper.make_graph(nodes, "snake", [x], [y], [numpy_helper.from_array(np.ones(3), "w")])
opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.acme", 1)]
onnx.save(helper.make_model(graph, opset_imports=opsets), "snake.onnx")
Path("weights.acme").write_bytes(b'ACME\n{"w": [0.5, -1, 2]}')

weights = load("weights.acme")
weights.edit("w", 3.0, index=2)
save(weights, "edited.acme")
assert Path("edited.acme").read_bytes() == b'ACME\n{"w": [0.5, -1.0, 3.0]}'

session, x, target = Session(load("snake.onnx", "edited.acme")), np.array([0.3, 0.7, -1.1]), np.array([1.0, -2.0, 0.5])
assert infer_types(session.model)["y"].shape == (3,)
a = x * [0.5, -1, 3]
np.testing.assert_allclose(session.run({"x": x})["y"], a + (1 - np.cos(4 * a)) / 4)


def loss(x):
    return np.mean((session.run({"x": x})["y"] - target) ** 2)


differences = [(loss(x + step) - loss(x - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
np.testing.assert_allclose(session.gradients({"x": x}, [Objective("y", "mse", target)])["x"], differences, rtol=1e-5)
