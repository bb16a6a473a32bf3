"""Counts of floating-point operations, from the shapes of the result and the operands, and the attributes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netloupe.engine.operators.attributes import Sizes

Flops = Callable[[Sizes, Sequence[Sizes], Mapping[str, Any]], int]


def convolution(result: Sizes, operands: Sequence[Sizes], _: Mapping[str, Any], filters: int = 1) -> int:
    return 2 * math.prod(result) * math.prod(operands[filters][1:])


def transposed_convolution(_: Sizes, operands: Sequence[Sizes], attributes: Mapping[str, Any]) -> int:
    return convolution(operands[0], operands, attributes)


def product(result: Sizes, operands: Sequence[Sizes], attributes: Mapping[str, Any]) -> int:
    return 2 * math.prod(result) * operands[0][0 if attributes.get("transA") else -1]


def einsum(_: Sizes, operands: Sequence[Sizes], attributes: Mapping[str, Any]) -> int:
    terms = attributes["equation"].replace(" ", "").partition("->")[0].split(",")
    sizes: dict[str | int, int] = {}
    for term, shape in zip(terms, operands, strict=True):
        front, _dots, back = term.partition("...")
        hidden = range(len(front) + len(back) - len(shape), 0)
        for label, size in zip([*front, *hidden, *back], shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 0))
    return len(terms) * math.prod(sizes.values())


def recurrent(_: Sizes, operands: Sequence[Sizes], __: Mapping[str, Any]) -> int:
    return 2 * math.prod(operands[0][:2]) * (math.prod(operands[1]) + math.prod(operands[2]))


def pooling(result: Sizes, _: Sequence[Sizes], attributes: Mapping[str, Any]) -> int:
    return math.prod(result) * int(math.prod(attributes["kernel_shape"]))


def one_per_result(result: Sizes, *_: object) -> int:
    return math.prod(result)
