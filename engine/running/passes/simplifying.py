"""Shape arithmetic becomes constants, what does nothing goes, and what has a plainer spelling gets it."""

from collections.abc import Sequence
from dataclasses import replace

from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.forward import primitive_call
from netloupe.engine.running.passes.facts import Facts
from netloupe.engine.running.passes.rewriting import Rewriter, either_way
from netloupe.engine.running.steps import Call, varying


def fold_shape_arithmetic(calls: Sequence[Call], facts: Facts) -> list[Call]:
    folded, changing = list[Call](), varying(calls, facts.given)
    for call in calls:
        if call.reads and all(facts.inference.is_worked_out(key.name) for key in call.writes):
            constants = (
                Primitive("Constant", (), (key.name,), {"value": facts.inference.value(key.name)})
                for key in call.writes
            )
            folded += [primitive_call(call.name, call.op, each) for each in constants]
        else:
            folded.append(call)
    measured = [key for call in calls if call.traits.measures for key in call.reads if key in changing]
    left = {key for call in facts.pruned(folded) for key in call.writes}
    facts.measured += [key for key in dict.fromkeys(measured) if key not in left and key not in facts.given]
    return folded


def nothing_done(r: Rewriter, call: Call, primitive: Primitive) -> str | None:
    if not primitive.inputs:
        return None
    x, y = primitive.inputs[0], primitive.outputs[0]
    candidates = [x] if call.traits.reshapes or primitive.op in ("CastLike", "Expand", "Tile") else []
    if primitive.op == "Pad" and _pads(r, primitive) == [0] * 2 * len(r.shape(x)):
        candidates = [x]
    if primitive.op in ("Concat", "Sum") and len(primitive.inputs) == 1:
        candidates = [x]
    if primitive.op == "Mul":
        candidates = [a for a, b in either_way(primitive) if r.number(b) == 1]
    return next((each for each in candidates if (r.shape(each), r.dtype(each)) == (r.shape(y), r.dtype(y))), None)


def one_reshape(r: Rewriter, call: Call, primitive: Primitive) -> str | None:
    """All kinds of reshaping become a Reshape to a fixed shape, and two in a row become one."""
    if not (call.traits.reshapes and call.traits.view):
        return None
    x = before.inputs[0] if (before := r.producer(primitive.inputs[0], "Reshape")) else primitive.inputs[0]
    return r.reshaped(x, r.shape(primitive.outputs[0])) if before or "shape" not in primitive.attributes else None


def moved_axis(r: Rewriter, _: Call, move: Primitive) -> str | None:
    """Now that the rank is known, it is a Transpose like any other."""
    if move.op != "MoveAxis":
        return None
    from netloupe.engine.operators.layouts import moved

    return r.transposed(move.inputs[0], moved([*range(len(r.shape(move.inputs[0])))], **move.attributes))


def _pads(r: Rewriter, pad: Primitive) -> list[int] | None:
    if any(pad.inputs[3:]):
        return None
    pads = r.facts.inference.value(pad.inputs[1]) if len(pad.inputs) > 1 else pad.attributes.get("pads")
    return None if pads is None else [int(each) for each in pads]


def padded_convolution(r: Rewriter, _: Call, conv: Primitive) -> str | None:
    """TensorFlow's exports pad in a node of their own."""
    if conv.op != "Conv" or not (pad := r.inner(conv.inputs[0], "Pad")) or not (pads := _pads(r, pad)):
        return None
    value = r.number(pad.inputs[2]) if any(pad.inputs[2:]) else pad.attributes.get("value", 0)
    rank, is_plain = len(pads) // 2, conv.attributes.get("auto_pad", "NOTSET") == "NOTSET"
    if not is_plain or value != 0 or pad.attributes.get("mode", "constant") != "constant":
        return None
    if min(pads) < 0 or any(pads[:2]) or any(pads[rank : rank + 2]):
        return None
    more = [*pads[2:rank], *pads[rank + 2 :]]
    total = tuple(a + b for a, b in zip(more, conv.attributes.get("pads") or [0] * len(more), strict=True))
    padded = replace(conv, inputs=(pad.inputs[0], *conv.inputs[1:]), attributes={**conv.attributes, "pads": total})
    return r.add(padded, r.shape(conv.outputs[0]))


def cropped_deconvolution(r: Rewriter, _: Call, pad: Primitive) -> str | None:
    """A format that gives a transposed convolution's shape at run time cuts the result to that."""
    if pad.op != "Pad" or not (conv := r.inner(pad.inputs[0], "ConvTranspose")) or not (pads := _pads(r, pad)):
        return None
    rank, own = len(pads) // 2, conv.attributes
    is_plain = own.get("auto_pad", "NOTSET") == "NOTSET" and "output_shape" not in own and not any(own.get("pads", ()))
    if not is_plain or max(pads) > 0 or any(pads[:2]) or any(pads[rank : rank + 2]):
        return None
    cuts = tuple(-each for each in (*pads[2:rank], *pads[rank + 2 :]))
    return r.add(replace(conv, attributes={**own, "pads": cuts}), r.shape(pad.outputs[0]))


def einsum_as_product(r: Rewriter, _: Call, einsum: Primitive) -> str | None:
    """If it sums over one letter, and each operand has one letter of its own."""
    if einsum.op != "Einsum" or len(einsum.inputs) != 2 or r.facts.floats(einsum.outputs[0]) is None:
        return None
    operands, _arrow, result = einsum.attributes["equation"].replace(" ", "").partition("->")
    a, _comma, b = operands.partition(",")
    batch, summed = [each for each in result if each in a and each in b], [each for each in a if each not in result]
    rows, columns = [each for each in a if each not in b], [each for each in b if each not in a]
    left, right, product = [*batch, *rows, *summed], [*batch, *summed, *columns], [*batch, *rows, *columns]
    pairs = (left, a), (right, b), (product, result)
    if not len(rows) == len(summed) == len(columns) == 1 or any(
        sorted(set(x)) != sorted(y) or len(x) != len(y) for x, y in pairs
    ):
        return None
    factors = [
        r.transposed(name, [*map(own.index, order)]) for name, (order, own) in zip(einsum.inputs, pairs, strict=False)
    ]
    if r.shape(factors[0])[-1] != r.shape(factors[1])[-2]:
        return None
    shape = tuple(r.shape(einsum.outputs[0])[result.index(each)] for each in product)
    return r.transposed(r.emit("MatMul", factors, shape), [*map(product.index, result)])


PATTERNS = (nothing_done, one_reshape, moved_axis, cropped_deconvolution, einsum_as_product)
PADDINGS = (padded_convolution,)
"""They come once no transpose stands between a Pad and its convolution."""
