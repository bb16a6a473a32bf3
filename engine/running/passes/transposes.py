"""A transpose is only a view, but it stands between operators that could be fused. So it is moved downstream."""

from dataclasses import replace

from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.passes.rewriting import Rewriter, inverse
from netloupe.engine.running.steps import Call


def one_transpose(r: Rewriter, _: Call, second: Primitive) -> str | None:
    if second.op != "Transpose" or not (first := r.producer(second.inputs[0], "Transpose")):
        return None
    return r.transposed(first.inputs[0], [r.order_of(first)[axis] for axis in r.order_of(second)])


def transpose_last(r: Rewriter, call: Call, primitive: Primitive) -> str | None:
    """f(Transpose(a), b) is Transpose(f(a, b turned back))."""
    if not (call.traits.elementwise and call.traits.computes):
        return None
    shape = r.shape(primitive.outputs[0])
    transposes = (r.producer(name, "Transpose") for name in primitive.inputs if name and r.shape(name) == shape)
    if not (transpose := next(filter(None, transposes), None)):
        return None
    back = inverse(r.order_of(transpose))

    def turned_back(name: str) -> str:
        if not name or not (own := r.shape(name)):
            return name
        return r.transposed(r.reshaped(name, (*[1] * (len(shape) - len(own)), *own)), back)

    moved = replace(primitive, inputs=tuple(map(turned_back, primitive.inputs)))
    result = r.add(moved, tuple(shape[axis] for axis in back), r.dtype(primitive.outputs[0]), skipping=transpose_last)
    return r.transposed(result, r.order_of(transpose))


PATTERNS = (one_transpose, transpose_last)
