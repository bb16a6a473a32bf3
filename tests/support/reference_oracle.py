"""The right answers to the trials of `reference_cases`."""

import numpy as np
import onnxruntime
from building import assert_close
from onnx import TensorProto, helper, inliner, numpy_helper

from netloupe.engine.operators.protos import node_proto

NEWEST = 28
"""The runtime's last opset. Of a later operator, it runs the function by which the standard defines it."""
LAST_KERNELS = {
    **dict.fromkeys(("DequantizeLinear", "Optional", "OptionalGetElement", "OptionalHasElement", "QuantizeLinear"), 27),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "RoiAlign"), 21),
}
"""The runtime lacks their later versions, which only add types."""
RANDOM = ("Bernoulli", "Dropout", "Random")


def type_of(value):
    if isinstance(value, list):
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def expected(trial):
    primitive = trial.primitive
    if trial.twin:
        found = trial.twin(*trial.inputs, **primitive.attributes)
        return found if isinstance(found, tuple) else (found,)
    given = {name: each for name, each in zip(primitive.inputs, trial.inputs, strict=True) if name}
    # The runtime's binding takes and gives only NumPy's own types, so the others go in stored and come out as floats.
    stored = {name: each for name, each in given.items() if not isinstance(each, list) and is_foreign(each.dtype)}
    feeds = {name: each for name, each in given.items() if name not in stored}
    nodes, outputs, narrow = [node_proto(primitive)], primitive.outputs, foreign_result(trial)
    if narrow:
        nodes, outputs = [*nodes, helper.make_node("Cast", outputs, ["wide"], to=TensorProto.FLOAT)], ["wide"]
    types = {name: type_of(each) for name, each in feeds.items()}
    if primitive.op.endswith("Element") and primitive.opset < 18:
        types = {name: helper.make_optional_type_proto(each) for name, each in types.items()}
    graph = helper.make_graph(
        nodes,
        "oracle",
        [helper.make_value_info(*each) for each in types.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(each, name) for name, each in stored.items()],
    )
    opsets = [helper.make_opsetid(*each) for each in ({"": 26} | {primitive.domain: primitive.opset}).items()]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    if primitive.opset > NEWEST or primitive.domain == "ai.onnx.preview":
        model = inliner.inline_selected_functions(
            model, [(primitive.domain, primitive.op)], inline_schema_functions=True
        )
    model.opset_import[0].version = min(model.opset_import[0].version, LAST_KERNELS.get(primitive.op, NEWEST))
    found = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return [found[0].astype(narrow)] if narrow else found


def is_foreign(dtype):
    return dtype.type.__module__ == "ml_dtypes"


def foreign_result(trial):
    op, attributes = trial.primitive.op, trial.primitive.attributes
    if op not in ("Cast", "CastLike", "QuantizeLinear"):
        return None
    stated = attributes.get("to") or attributes.get("output_dtype")
    dtype = helper.tensor_dtype_to_np_dtype(stated) if stated else trial.inputs[-1].dtype
    return dtype if is_foreign(dtype) else None


def check(trial, got):
    want = expected(trial)
    if trial.primitive.op.startswith(RANDOM):
        assert [(each.dtype, each.shape) for each in got] == [(each.dtype, each.shape) for each in want]
        got, want = ([np.quantile(np.float64(each), np.arange(1, 10) / 10) for each in side] for side in (got, want))
    assert_same(got, want, trial.tolerance)


def assert_same(got, want, tolerance):
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair, tolerance)
    elif want.dtype.kind == "O":
        assert (got.dtype, got.tolist()) == (want.dtype, want.tolist())
    else:
        assert got.dtype == want.dtype
        assert_close(got, want, tolerance if want.dtype.kind == "f" and not is_foreign(want.dtype) else 0)
