"""A small NumPy-like language, evaluated by walking Python's syntax tree against an allow-list."""

import ast
import math
import warnings
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, Index, is_float, is_number, read_only, shape_text
from netloupe.engine.errors import EditError
from netloupe.engine.expressions.vocabulary import (
    CONSTANTS,
    ELEMENTWISE,
    OPERATORS,
    PROPERTIES,
    WHOLE,
    WRAPPING,
    Function,
)
from netloupe.engine.model.model import Model
from netloupe.engine.wording import counted, suggestion

MAX_LENGTH = 2000
MAX_DEPTH = 100
MAX_ELEMENTS = 1 << 24
"""No intermediate result may be larger than this, or than the largest tensor that the expression reads."""
MAX_RESULTS = 64
"""All of them together may be this many times as large."""


class ExpressionError(EditError):
    """An expression that cannot be understood, is not allowed, or cannot be computed."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(text, reason)
        self.text, self.reason = text, reason

    def __str__(self) -> str:
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        return f"Cannot evaluate '{shown}': {self.reason}{'' if self.reason.endswith(('.', '?')) else '.'}"


class _NotAllowed(ValueError):
    """Wrong whatever `x` is."""


def check_expression(expression: str) -> None:
    """Refuse an expression in `x` that no array could make sense of."""
    try:
        evaluate(expression, np.ones((1,) * 5, np.float32))
    except ExpressionError as error:
        if not isinstance(error.__cause__, ValueError | IndexError) or isinstance(error.__cause__, _NotAllowed):
            raise


def evaluate(expression: str, x: Array | None = None, model: Model | None = None) -> Array:
    """The value of an expression in `x`. Given a model, `t("name")` is one of its tensors."""
    return np.asarray(_computed(_Evaluator.array, _expression(expression, expression), expression, x, model))


def parse_index(text: str, x: Array | None = None, model: Model | None = None) -> Index:
    """What `0:4, ::2`, with or without its brackets, selects. Given `x`, it may also be a mask such as `x > 0`."""
    inner = text.strip()
    if not inner:
        return ...
    match _expression(f"x{inner}" if inner.startswith("[") and inner.endswith("]") else f"x[{inner}]", text):
        case ast.Subscript(ast.Name("x"), index):
            return _computed(_Evaluator.index, index, text, x, model)
    raise ExpressionError(text, "this is not an index such as [0:4, ::2]")


def syntax_tree(source: str, shown: str) -> list[ast.stmt]:
    if len(source) > MAX_LENGTH:
        raise ExpressionError(shown, f"it is longer than {MAX_LENGTH} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ExpressionError(shown, error.msg if isinstance(error, SyntaxError) else "it cannot be parsed") from error


def _expression(source: str, shown: str) -> ast.expr:
    match syntax_tree(source, shown):
        case [ast.Expr(tree)]:
            return tree
    raise ExpressionError(shown, "it should be one expression, such as x * 0.5")


def _computed(method: Function, tree: ast.expr, text: str, x: Array | None, model: Model | None) -> Any:
    try:
        with np.errstate(all="ignore", over="raise"), warnings.catch_warnings(action="ignore"):
            try:
                return method(_Evaluator(x, model, np.float32), tree)
            except FloatingPointError:
                # With the true value in hand, an edit can say that it does not fit instead of storing an infinity.
                return method(_Evaluator(x, model, np.float64), tree)
    except (FloatingPointError, OverflowError) as error:
        raise ExpressionError(text, "the result overflows") from error
    except MemoryError as error:
        raise ExpressionError(text, "there is not enough memory") from error
    except (ValueError, TypeError, IndexError) as error:
        raise ExpressionError(text, str(error).replace("<lambda>()", "the function").strip()) from error


class _Evaluator:
    def __init__(self, x: Array | None, model: Model | None, narrowest: type[np.floating[Any]]) -> None:
        self._model, self._narrowest = model, np.dtype(narrowest)
        self._limit, self._depth, self._spent = MAX_ELEMENTS, 0, 0
        self._names: dict[str, Any] = CONSTANTS if x is None else {**CONSTANTS, "x": self._admitted(np.asarray(x))}

    def value(self, node: ast.expr | None) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _NotAllowed(f"it is nested more than {MAX_DEPTH} deep")
        result = None if node is None else self._visit(node)
        self._depth -= 1
        if isinstance(result, np.ndarray) and not isinstance(node, ast.Name):
            self._spend(result.size)
        return result

    def array(self, node: ast.expr) -> Array:
        return self._array(self.value(node))

    def index(self, node: ast.expr) -> Index:
        if not isinstance(index := self.value(node), tuple):
            return index
        return tuple(self._array(part) if isinstance(part, tuple) else part for part in index)

    def _visit(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number)) if abs(number) >= 1 << 63:
                return float(number)
            case ast.Constant(constant) if constant is None or constant is ... or isinstance(constant, int | float):
                return constant
            case ast.Name(name):
                if name not in self._names:
                    raise _NotAllowed(f"'{name}' is not defined. Another tensor is written t(\"name\")")
                return self._names[name]
            case ast.UnaryOp(op, operand):
                return self._elementwise(OPERATORS[type(op)], self.value(operand))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._elementwise(OPERATORS[type(op)], self.value(left), self.value(right))
            case ast.BoolOp(op, operands):
                return reduce(lambda a, b: self._elementwise(OPERATORS[type(op)], a, b), map(self.value, operands))
            case ast.Compare(first, ops, others) if all(type(op) in OPERATORS for op in ops):
                pairs = zip(ops, pairwise(map(self.value, (first, *others))), strict=True)
                tests = (self._elementwise(OPERATORS[type(op)], *pair) for op, pair in pairs)
                return reduce(lambda a, b: self._elementwise(np.logical_and, a, b), tests)
            case ast.Tuple(items):
                return self._items(items)
            case ast.List(items):
                return self._array(self._items(items))
            case ast.Slice(start, stop, step):
                return slice(self.value(start), self.value(stop), self.value(step))
            case ast.Subscript(whole, inside):
                array, index = self.array(whole), self.index(inside)
                self._afford(picked_elements(array.shape, index))
                return array[index]
            case ast.Attribute(owner, name) if name in PROPERTIES:
                return getattr(self.array(owner), name)
            case ast.Call(ast.Name("t"), [ast.Constant(str(name))], []) if self._model is not None:
                return self._admitted(self._model.tensor(name).read())
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, keywords):
                return self._call(name, arguments, keywords)
            case ast.Call(ast.Attribute(owner, name), arguments, keywords):
                return self._call(name, [owner, *arguments], keywords)
        raise _NotAllowed(f"'{ast.unparse(node)}' is not allowed in an expression")

    def _items(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        """They are all held at once, so their sizes add up."""
        items, held = [], 0
        for node in nodes:
            items.append(item := self.value(node))
            self._afford(held := held + getattr(item, "size", 0))
        return tuple(items)

    def _call(self, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Any:
        if name in ELEMENTWISE:
            count, function = ELEMENTWISE[name]
            if len(arguments) != count or keywords:
                raise _NotAllowed(f"{name} takes {counted(count, 'argument')}, without names")
            return self._elementwise(function, *map(self.value, arguments))
        if name in WHOLE and arguments:
            named = {str(keyword.arg): self.value(keyword.value) for keyword in keywords}
            array = self.array(arguments[0])
            result = WHOLE[name](array, *map(self.value, arguments[1:]), **named)
            self._spend(array.size - np.size(result))  # A reduction costs what it reads.
            return result
        if name == "t":
            raise _NotAllowed('t takes the name of one of the model\'s tensors, in quotes: t("conv.weight")')
        if name in WHOLE:
            raise _NotAllowed(f"{name} needs an argument")
        raise _NotAllowed(f"there is no function '{name}'.{suggestion(name, [*ELEMENTWISE, *WHOLE])}")

    def _elementwise(self, function: Function, *operands: Any) -> Any:
        arrays = [self._array(operand) for operand in operands if operand is not None or function is not np.clip]
        try:
            shape = np.broadcast_shapes(*(array.shape for array in arrays))
        except ValueError:
            raise ValueError(f"{' and '.join(shape_text(a.shape) for a in arrays)} do not broadcast") from None
        self._afford(math.prod(shape))
        if function not in WRAPPING or any(array.dtype.kind == "f" for array in arrays):
            return function(*operands)
        true = function(*(array.astype(np.float64) for array in arrays))
        if function is np.power and (arrays[1] < 0).any():
            return true
        result = function(*operands)
        if result.dtype.kind != "b" and (np.abs(result - true) > 2.0**62).any():
            raise OverflowError
        return result

    def _array(self, value: Any) -> Array:
        if isinstance(value, tuple):
            items = [self._array(item) for item in value]
            self._afford(sum(item.size for item in items))
            return np.array(items)
        if (array := np.asarray(value)).dtype.kind not in "biuf":
            raise ValueError(f"{value!r} is not a number")
        return array

    def _admitted(self, array: Array) -> Array:
        """A tensor in a type in which arithmetic does not wrap or overflow as its own would."""
        if not is_number(array.dtype):
            raise ValueError(f"expressions work on real numbers, not on {array.dtype}")
        self._limit = max(self._limit, array.size)
        if is_float(array.dtype) and array.itemsize < self._narrowest.itemsize:
            return array.astype(self._narrowest)
        narrow_integer = not is_float(array.dtype) and array.dtype.kind != "b" and array.itemsize < 8
        return array.astype(np.int64) if narrow_integer else read_only(array)

    def _afford(self, elements: int) -> None:
        if elements > self._limit:
            raise ValueError(f"it would make an array of {elements:,} elements, and the limit is {self._limit:,}")

    def _spend(self, elements: int) -> None:
        self._spent += elements
        if self._spent > (most := MAX_RESULTS * self._limit):
            raise ValueError(f"it would compute more than {most:,} elements, which is the limit. Split it into steps")


def picked_elements(shape: tuple[int, ...], index: Index) -> int:
    """How many elements the lists of positions in an index select. Only those can select more than there are."""
    parts = [np.asarray(part) if np.ndim(part) else part for part in (index if isinstance(index, tuple) else (index,))]
    if not any(np.ndim(part) and part.dtype.kind != "b" for part in parts):
        return 0
    parts = [each for part in parts for each in (part.nonzero() if np.ndim(part) and part.dtype == bool else (part,))]
    # Selecting with empty lists shows the other axes at no cost.
    others = np.broadcast_to(False, shape)[tuple(np.zeros(0, int) if np.ndim(part) else part for part in parts)].shape
    return math.prod(np.broadcast_shapes(*map(np.shape, parts))) * math.prod(filter(None, others))
