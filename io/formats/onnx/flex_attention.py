"""FlexAttention with bodies that modify its scores or probabilities. Each is run as a Scan of one turn."""

import numpy as np
from onnx import TensorProto, helper

from netloupe.engine.model.graph import Primitive
from netloupe.io.lowering.bodies import Body
from netloupe.io.lowering.builder import CannotLower, Lowering


def flex_attention(whole: Primitive, emit: Lowering) -> tuple[Primitive, ...]:
    """`whole` has a `Body`, and does not capture yet."""
    attributes = whole.attributes
    if stray := attributes.keys() - {"scale", "softmax_precision", "score_mod", "prob_mod"}:
        raise CannotLower(f"its attribute '{min(stray)}' is not implemented")
    if (len(whole.inputs), len(whole.outputs)) != (3, 1):
        raise CannotLower("it needs three inputs and one output")
    body = next(each.graph for each in attributes.values() if isinstance(each, Body))
    declared = next((body.types[name].dtype for name in body.inputs[:1] if name in body.types), None)
    to = attributes.get("softmax_precision") or helper.np_dtype_to_tensor_dtype(declared or np.dtype(np.float32))
    q, k, v = (emit("Cast", each, to=to) for each in whole.inputs)
    first, heads = emit.integers([0]), emit.size(q, 1)
    places = emit("Range", emit.constant(0, np.int64), emit("Squeeze", heads), emit.constant(1, np.int64))
    shared = emit("Div", emit("Mul", places, emit.size(k, 1)), heads)
    k, v = (emit("Gather", each, shared, axis=1) for each in (k, v))
    if "scale" in attributes:
        scale = emit.constant(attributes["scale"], np.float32)
    else:
        scale = emit("Reciprocal", emit("Sqrt", emit("Cast", emit.size(q, 3), to=TensorProto.DOUBLE)))

    def modified(x: str, name: str) -> str:
        if name not in attributes:
            return x
        return emit(
            "Squeeze", emit("Scan", emit("Unsqueeze", x, first), num_scan_inputs=1, body=attributes[name]), first
        )

    scores = emit("Mul", emit("MatMul", q, emit("Transpose", k, perm=(0, 1, 3, 2))), emit("Cast", scale, to=to))
    weights = modified(emit("Softmax", modified(scores, "score_mod"), axis=-1), "prob_mod")
    return emit.finish([emit("CastLike", emit("MatMul", weights, v), whole.inputs[2])], whole.outputs)
