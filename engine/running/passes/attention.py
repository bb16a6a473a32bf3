"""Attention from its spelled-out forms: a product, scaled and masked, a softmax, and another product."""

import math
from typing import NamedTuple

from netloupe.engine.arrays import Shape
from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.registry import OWN_DOMAIN
from netloupe.engine.running.passes.rewriting import Rewriter, either_way
from netloupe.engine.running.steps import Call

MOST_TERMS, DEEPEST = 2, 8


class _Term(NamedTuple):
    name: str
    scores: Shape
    """Their shape where it meets them. Windows are often split off the batch for a mask."""
    fill: float | None = None
    negated: bool = False


def _unscaled(r: Rewriter, name: str, shared: bool = False) -> tuple[str, float]:
    if scaling := (r.producer if shared else r.inner)(name, "Mul", "Div"):
        for x, factor in either_way(scaling) if scaling.op == "Mul" else [scaling.inputs]:
            if (number := r.number(factor)) and 1e-6 < abs(number) < 1e6 and r.shape(x) == r.shape(name):
                return x, number if scaling.op == "Mul" else 1 / number
    return name, 1.0


def _scores(
    r: Rewriter, name: str, depth: int = DEEPEST, shared: bool = False
) -> tuple[Primitive, float, list[_Term]] | None:
    """The product that they come from, its scale, and then the terms in order. If `shared`, others read them too."""
    (unscaled, scale), source = _unscaled(r, name, shared), r.producer if shared else r.inner
    if product := source(unscaled, "MatMul"):
        return product, scale, []
    if not depth or not (step := source(name, "Reshape", "Add", "Where")):
        return None
    shape, ways = r.shape(name), list[tuple[str, list[_Term]]]()
    if step.op == "Reshape" and r.shape(step.inputs[0])[-2:] == shape[-2:]:
        ways = [(step.inputs[0], [])]
    elif step.op == "Add":
        ways = [(x, [_Term(term, shape)]) for x, term in either_way(step)]
    elif step.op == "Where":
        mask, a, b = step.inputs
        fills = (b, r.number(a), False), (a, r.number(b), True)
        ways = [(x, [_Term(mask, shape, fill, negated)]) for x, fill, negated in fills if fill is not None]
    for x, terms in ways:
        if (not terms or r.shape(x) == shape) and (found := _scores(r, x, depth - 1)):
            return found[0], found[1], found[2] + terms
    return None


def _unzeroed(r: Rewriter, name: str) -> tuple[Primitive | None, int]:
    """The softmax, and which of its rows become zeros: PyTorch does that to those that are masked whole."""
    from netloupe.engine.kernels.products.attention import HIDDEN_ROWS, NAN_ROWS, NO_ROWS

    if not (choice := r.inner(name, "Where")):
        return r.inner(name, "Softmax"), NO_ROWS
    test, zeros, weights = choice.inputs
    spread, softmax = r.producer(zeros, "Expand"), r.producer(weights, "Softmax")
    if softmax and r.number(spread.inputs[0] if spread else zeros) == 0 and r.shape(weights) == r.shape(name):
        if (nans := r.producer(test, "IsNaN")) and nans.inputs[0] == weights:
            return softmax, NAN_ROWS
        if _hidden_rows_of(r, test) == softmax.inputs[0]:
            return softmax, HIDDEN_ROWS
    return None, NO_ROWS


def _hidden_rows_of(r: Rewriter, name: str) -> str | None:
    """The x of `not any(not x == −∞)`, along the last axis."""
    steps = []
    for op in ("Not", "Greater", "ReduceSum", "Cast", "Not", "Equal"):
        if not (step := r.producer(name, op)):
            return None
        steps.append(step)
        name = step.inputs[0]
    _, some, count, _, _, equal = steps
    is_by_row = r.shape(count.inputs[0]) == r.shape(name) and r.shape(count.outputs[0]) == (*r.shape(name)[:-1], 1)
    return name if is_by_row and r.is_all(some.inputs[1], 0) and r.number(equal.inputs[1]) == -math.inf else None


def _fits(term: Shape, scores: Shape, batched: Shape) -> bool:
    """Whether a term that broadcasts to `scores` does the same once they are reshaped to `batched`."""
    varying = next((len(term) - place for place, size in enumerate(term) if size > 1), 0)
    return scores == batched or (
        len(term) <= len(batched) and scores[len(scores) - varying :] == batched[len(batched) - varying :]
    )


def attention(r: Rewriter, _: Call, root: Primitive) -> str | None:
    if root.op != "MatMul" or not (shape := r.facts.floats(root.outputs[0])) or not all(shape):
        return None
    weights, v = root.inputs
    (softmax, zeroed), rank = _unzeroed(r, weights), len(r.shape(weights))
    if not softmax or softmax.attributes.get("axis", -1 if softmax.opset >= 13 else 1) not in (-1, rank - 1):
        return None
    if not (found := _scores(r, softmax.inputs[0], shared=bool(zeroed))) or len(found[2]) > MOST_TERMS:
        return None
    product, scale, terms = found
    (q, q_scale), (turned, k_scale) = (_unscaled(r, each) for each in product.inputs)
    if min(len(r.shape(each)) for each in (q, turned, v)) < 2 or not all((*r.shape(q), *r.shape(v))):
        return None
    if r.shape(q)[-1] != r.shape(turned)[-2] or r.shape(weights)[-1] != r.shape(v)[-2]:
        return None
    all_shapes = [r.shape(product.outputs[0]), *(term.scores for term in terms), r.shape(weights)]
    batched = next((each for each in all_shapes if all(_fits(r.shape(t.name), t.scores, each) for t in terms)), None)
    if batched is None:
        return None
    count = len(r.shape(turned))
    operands = [q, r.transposed(turned, [*range(count - 2), count - 1, count - 2]), v]
    if len(set(all_shapes)) > 1 or shape[:-2] != batched[:-2]:
        if any(math.prod(r.shape(each)[:-2]) != math.prod(batched[:-2]) for each in (*operands, root.outputs[0])):
            return None
        operands = [r.reshaped(each, (*batched[:-2], *r.shape(each)[-2:])) for each in operands]
    operands += [r.emit("Not", [term.name], r.shape(term.name)) if term.negated else term.name for term in terms]
    attributes = {
        "scale": scale * q_scale * k_scale,
        "fills": tuple(term.fill for term in terms),
        "zeroed": zeroed,
    }
    return r.reshaped(
        r.add(Primitive("Attend", tuple(operands), (), attributes, 1, OWN_DOMAIN), (*batched[:-2], *shape[-2:])), shape
    )


PATTERNS = (attention,)
