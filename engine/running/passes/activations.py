"""GELU, SiLU and hard swish, however they are spelled: the arithmetic is multiplied out, and then compared."""

import itertools
import math
from collections import Counter

from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.passes.rewriting import Rewriter, is_near
from netloupe.engine.running.steps import Call

Polynomial = dict[tuple[str, ...], float]
"""By the values that are multiplied in a term, its factor."""
ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Pow")
DEEPEST, MOST_TERMS = 6, 3
ROOT = math.sqrt(2 / math.pi)


def _of_value(r: Rewriter, name: str, depth: int = DEEPEST) -> Polynomial:
    """An activation reads its input twice, so the multiplying out stops there."""
    if (number := r.number(name)) is not None:
        return {(): number}
    producer = r.inner(name, *ARITHMETIC) if depth else None
    return (producer and _of_primitive(r, producer, depth - 1)) or {(name,): 1.0}


def _of_primitive(r: Rewriter, primitive: Primitive, depth: int = DEEPEST) -> Polynomial | None:
    a, b = (_of_value(r, name, depth) for name in primitive.inputs)
    number = b[()] if b.keys() == {()} else None
    match primitive.op:
        case "Add" | "Sub":
            sign = 1 if primitive.op == "Add" else -1
            found = {term: a.get(term, 0) + sign * b.get(term, 0) for term in a | b}
        case "Mul":
            found = _product(a, b)
        case "Div" if number:
            found = _product(a, {(): 1 / number})
        case "Pow" if number == 2 or number == 3:
            found = _product(*[a] * int(number))
        case _:
            return None
    return found if len(found) <= MOST_TERMS else None


def _product(*factors: Polynomial) -> Polynomial:
    found: Polynomial = {}
    for picks in itertools.product(*(each.items() for each in factors)):
        term = tuple(sorted(name for names, _ in picks for name in names))
        found[term] = found.get(term, 0) + math.prod(factor for _, factor in picks)
    return found


def _equals(found: Polynomial, wanted: Polynomial) -> bool:
    return len(found) == len(wanted) and all(
        is_near(found.get(tuple(sorted(term))), each) for term, each in wanted.items()
    )


def gated(r: Rewriter, _: Call, root: Primitive) -> str | None:
    """x times a function of x."""
    shape = r.facts.floats(root.outputs[0])
    if root.op not in ARITHMETIC or shape is None or not (whole := _of_primitive(r, root)):
        return None
    names = Counter(name for term in whole for name in term)
    for x, gate in itertools.permutations(names, 2) if len(names) == 2 else ():
        function = r.producer(gate, "Erf", "Tanh", "Sigmoid", "HardSigmoid", "Clip")
        if not function or r.facts.floats(x) != shape:
            continue
        inside: Polynomial = {(x,): 1.0} if function.inputs[0] == x else _of_value(r, function.inputs[0])
        is_halved, is_plain = _equals(whole, {(x,): 0.5, (x, gate): 0.5}), _equals(whole, {(x, gate): 1})
        match function.op:
            case "Erf" if is_halved and _equals(inside, {(x,): math.sqrt(0.5)}):
                return r.emit("Gelu", [x], shape)
            case "Tanh" if is_halved and _equals(inside, {(x,): ROOT, (x, x, x): 0.044715 * ROOT}):
                return r.emit("Gelu", [x], shape, approximate="tanh")
            case "Sigmoid" if is_plain and inside.keys() == {(x,)}:
                return r.emit("Swish", [x], shape, alpha=inside[x,])
            case "HardSigmoid" if is_plain and inside == {(x,): 1} and _is_sixth(function):
                return r.emit("HardSwish", [x], shape)
            case "Clip" if _equals(whole, {(x, gate): 1 / 6}) and inside == {(x,): 1, (): 3} and _is_relu6(r, function):
                return r.emit("HardSwish", [x], shape)
    return None


def _is_sixth(hard_sigmoid: Primitive) -> bool:
    return is_near(hard_sigmoid.attributes.get("alpha"), 1 / 6) and hard_sigmoid.attributes.get("beta", 0.5) == 0.5


def _is_relu6(r: Rewriter, clip: Primitive) -> bool:
    return ([*map(r.number, clip.inputs[1:])] or [*map(clip.attributes.get, ("min", "max"))]) == [0, 6]


PATTERNS = (gated,)
