"""Stand-ins for float32 arrays. They note what NumPy is asked to do with them, which then becomes a `Program`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from netloupe.engine.arrays import Array, DType
from netloupe.engine.kernels.elementwise.instructions import NUMBERS, WIDTH

FLOAT, TRUTH = np.dtype(np.float32), np.dtype(bool)
MOST_ARRAYS = 8
"""A program's inputs and its output together."""


class Untraceable(Exception):
    """The interpreter has no instruction for it, so it is left to NumPy."""


class Traced(NDArrayOperatorsMixin):
    """An input, or the result of an instruction on others and on numbers."""

    itemsize = 4

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType = FLOAT,
        instruction: str = "",
        operands: Sequence["Traced | float"] = (),
    ) -> None:
        self.shape, self.dtype, self.instruction, self.operands = shape, dtype, instruction, operands

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "Traced":
        if method != "__call__" or options:
            raise Untraceable
        return traced(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Sequence[Any], options: Any) -> "Traced":
        if options or function not in (np.where, np.clip) or len(operands) != 3:
            raise Untraceable
        return traced(function.__name__, *operands)

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        if dtype != FLOAT:
            raise Untraceable
        return self if self.dtype == FLOAT else Traced(self.shape, FLOAT, "positive", [self])

    def __getattr__(self, name: str) -> NoReturn:
        raise Untraceable

    def __bool__(self) -> NoReturn:
        raise Untraceable


def _power(x: Traced, exponent: Any) -> Traced:
    if isinstance(exponent, Traced) or (number := _number(exponent)) not in POWERS:
        raise Untraceable
    result: Traced = POWERS[number](x)
    return result


def _of_truths(instruction: str) -> Callable[[Any, Any], Traced]:
    def combined(a: Any, b: Any) -> Traced:
        result = traced(instruction, a, b)
        result.dtype = TRUTH
        return result

    return combined


POWERS: dict[float, Callable[[Any], Any]] = {
    1: np.positive,
    2: np.square,
    3: lambda x: x * x * x,
    0.5: np.sqrt,
    -1: np.reciprocal,
}
SPELLED_OUT: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: traced("less", b, a),
    "greater_equal": lambda a, b: traced("less_equal", b, a),
    "bitwise_or": _of_truths("maximum"),
    "bitwise_and": _of_truths("minimum"),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": _power,
}
COMPARISONS = {"less", "less_equal", "equal", "not_equal"}


def traced(name: str, *operands: Any) -> Traced:
    if name in SPELLED_OUT:
        result: Traced = SPELLED_OUT[name](*operands)
        return result
    if name not in NUMBERS:
        raise Untraceable
    shapes = {getattr(each, "shape", ()) for each in operands} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) != 1 else shapes.pop()
    plain = [each if isinstance(each, Traced) else _number(each) for each in operands]
    return Traced(shape, TRUTH if name in COMPARISONS else FLOAT, name, plain)


def _number(operand: Any) -> float:
    """Any other type would make NumPy widen the result."""
    if type(operand) in (int, float, bool):
        return float(operand)
    if isinstance(operand, np.ndarray | np.generic) and operand.size == 1 and operand.dtype in (FLOAT, TRUTH):
        return float(operand.item())
    raise Untraceable


class Program(NamedTuple):
    code: Array
    """Rows of (instruction, target, three operands). The first places are the inputs and the output. From
    `MOST_ARRAYS` on come temporary blocks, and from -1 downwards the constants."""
    constants: Array
    inputs: int
    places: int

    @classmethod
    def of(cls, inputs: Sequence[Traced], output: Traced) -> "Program":
        if len(inputs) >= MOST_ARRAYS or not (isinstance(output, Traced) and output.dtype == FLOAT):
            raise Untraceable
        places, last_readers = {id(each): place for place, each in enumerate(inputs)}, dict[int, Traced]()
        result = Traced(output.shape, FLOAT, "positive", [output]) if id(output) in places else output
        places[id(result)], order = len(inputs), _in_order(result)
        for each in order:
            last_readers |= dict.fromkeys(map(id, each.operands), each)
        code, constants, free, count = [], list[float](), list[int](), MOST_ARRAYS
        for each in order:
            row = [0, 0, 0]
            for number, operand in enumerate(each.operands):
                if isinstance(operand, Traced):
                    row[number] = places[id(operand)]
                    if row[number] >= MOST_ARRAYS and last_readers[id(operand)] is each and row[number] not in free:
                        free.append(row[number])
                else:
                    constants.append(operand)
                    row[number] = -len(constants)
            if id(each) not in places:
                places[id(each)], count = (free.pop(), count) if free else (count, count + 1)
            code.append([NUMBERS[each.instruction], places[id(each)], *row])
        return cls(np.array(code, np.int64), np.array(constants, np.float32).repeat(WIDTH), len(inputs), count)


def _in_order(result: Traced) -> list[Traced]:
    """The instructions, each after its operands."""
    order: dict[int, Traced] = {}

    def visit(each: Traced | float) -> None:
        if isinstance(each, Traced) and each.instruction and id(each) not in order:
            for operand in each.operands:
                visit(operand)
            order[id(each)] = each

    visit(result)
    return list(order.values())
