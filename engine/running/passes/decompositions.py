"""What PyTorch's decompositions take apart, put together again so that the other passes see it."""

from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.passes.rewriting import Rewriter, either_way
from netloupe.engine.running.steps import Call


def prelu(r: Rewriter, _: Call, choice: Primitive) -> str | None:
    """x where it is positive, and else a multiple of it."""
    if choice.op != "Where" or (shape := r.facts.floats(choice.outputs[0])) != r.shape(x := choice.inputs[1]):
        return None
    test, product = r.producer(choice.inputs[0], "Greater"), r.inner(choice.inputs[2], "Mul")
    if not (shape and test and product and test.inputs[0] == x and r.number(test.inputs[1]) == 0):
        return None
    return next((r.emit("PRelu", [x, slope], shape) for a, slope in either_way(product) if a == x != slope), None)


def batched_product(r: Rewriter, _: Call, back: Primitive) -> str | None:
    """`addmm` and `bmm` take their operands' leading axes as one, which a reshape then parts again."""
    if back.op != "Reshape" or len(shape := r.facts.floats(back.outputs[0]) or ()) < 3:
        return None
    total = r.inner(flat := back.inputs[0], "Add")
    product = r.inner(total.inputs[0] if total else flat, "MatMul")
    if not product or r.shape(flat)[-1:] != shape[-1:] or (total and r.shape(total.inputs[1]) != shape[-1:]):
        return None
    left, right = product.inputs
    if r.shape(product.outputs[0]) != r.shape(flat):
        return None
    if min(len(r.shape(left)), len(r.shape(right))) < 2:
        return None
    if len(r.shape(right)) > 2:
        if not (r.shape(left)[:-2] == r.shape(right)[:-2] and r.shape(left)[-2] == shape[-2]):
            return None
        right = r.reshaped(right, (*shape[:-2], *r.shape(right)[-2:]))
    y = r.emit("MatMul", [r.reshaped(left, (*shape[:-1], r.shape(left)[-1])), right], shape)
    return r.emit("Add", [y, total.inputs[1]], shape) if total else y


PATTERNS = (prelu, batched_product)
