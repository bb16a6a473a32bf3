"""Small models for the engine's tests, and onnxruntime's answers for them."""

from itertools import pairwise
from unittest import mock

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from netloupe.engine import ArrayTensor, Graph, Model, Node, ValueType
from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.protos import node_proto, type_proto
from netloupe.engine.running.executor import Executor

onnxruntime.set_default_logger_severity(4)


def node(op, inputs, outputs, opset=21, domain="", **attributes):
    """Names are given as words; a dash leaves an operand out. The node is called after its first output."""
    inputs, outputs = (tuple("" if name == "-" else name for name in names.split()) for names in (inputs, outputs))
    primitive = Primitive(op, inputs, outputs, attributes, opset, domain)
    return Node(f"{outputs[0]}_node", op, inputs, outputs, attributes, (primitive,))


def model_of(nodes, inputs="x", outputs="y", types=None, fixed=(), **weights):
    names = {name: name for name in outputs.split()}
    graph = Graph(tuple(nodes), tuple(inputs.split()), names, tuple(weights), frozenset(fixed), types or {})
    return Model(graph, {name: ArrayTensor.of(np.asarray(array)) for name, array in weights.items()})


def chain(*ops):
    names = ["x", *(f"v{at}" for at in range(1, len(ops))), "y"]
    return model_of([node(op, *pair) for op, pair in zip(ops, pairwise(names), strict=True)])


def calls_made_by(work):
    with mock.patch.object(Executor, "compute", autospec=True, side_effect=Executor.compute) as compute:
        work()
    return [each.args[1] for each in compute.call_args_list]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def by_onnxruntime(model, feeds):
    primitives = [primitive for each in model.graph.nodes for primitive in each.lowering]
    graph = helper.make_graph(
        [node_proto(primitive) for primitive in primitives],
        "oracle",
        [helper.make_value_info(name, type_proto(ValueType(x.dtype, x.shape))) for name, x in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in model.graph.outputs],
        [numpy_helper.from_array(tensor.read(), name) for name, tensor in model.tensors.items()],
    )
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", primitives[0].opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)
    return dict(zip(model.graph.outputs, results, strict=True))


def assert_close(got, want, tolerance=1e-5, name=""):
    """Within `tolerance` of the range, with NaN and Inf in the same places."""
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    assert got.shape == want.shape, name
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale + 1e-12, err_msg=name)
