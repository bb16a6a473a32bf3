"""Edits made by expression."""

import ast
import re
from contextlib import suppress

import numpy as np

from netloupe.engine.arrays import Index, shape_text
from netloupe.engine.editing.expressions import (
    MAX_ELEMENTS,
    ExpressionError,
    evaluate,
    parse_index,
    picked_elements,
    syntax_tree,
)
from netloupe.engine.errors import EditError
from netloupe.engine.model.fitting import suggestion
from netloupe.engine.model.model import Model

AFTER_NAME = re.compile(r"\s*(\[|[-+*/]?=)")
USAGE = "an edit is written NAME = expression, or NAME[slice] = expression"
AUGMENTED = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


def apply_expression(model: Model, name: str, expression: str, index: Index = ..., *, label: str | None = None) -> None:
    """Set a tensor, or its cells at `index`, to an expression in which `x` is that selection. One undoable edit."""
    tensor = model.tensor(name)
    try:
        if picked_elements(tensor.shape, index) > max(tensor.size, MAX_ELEMENTS):
            raise IndexError("the index selects more cells than there are")
        selection = tensor.read(index)
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        raise EditError(f"Tensor '{name}' ({shape_text(tensor.shape)}) was not changed: {error}.") from error
    if not selection.size:
        raise EditError(f"Tensor '{name}' ({shape_text(tensor.shape)}) was not changed: the selection is empty.")
    try:
        values = evaluate(expression, selection, model)
    except ExpressionError as error:
        raise EditError(f"Tensor '{name}' was not changed. {error}") from error
    if values.ndim:
        # Values that do not broadcast are left for `Model.edit` to refuse.
        with suppress(ValueError):
            values = np.broadcast_to(values, selection.shape)
    model.edit(name, values, index, label=label or f"{name} = {expression.strip()}")


def apply_statement(model: Model, statement: str) -> str:
    """Carry out `NAME[index] = expression`, and give the name. The index is optional, and may be a mask in `x`."""
    statement = statement.strip()
    name = _tensor_name(model, statement)
    rest = f"x{statement.removeprefix(name)}"
    match syntax_tree(rest, statement):
        case [ast.Assign([target], value)]:
            expression = _source(rest, value)
        case [ast.AugAssign(target, op, value)] if type(op) in AUGMENTED:
            expression = f"x {AUGMENTED[type(op)]} ({_source(rest, value)})"
        case _:
            raise ExpressionError(statement, USAGE)
    uses_tensor = sum(isinstance(node, ast.Name) for node in ast.walk(target)) > 1
    index = parse_index(_source(rest, target)[1:], model.tensors[name].read() if uses_tensor else None, model)
    apply_expression(model, name, expression, index, label=statement)
    return name


def _tensor_name(model: Model, statement: str) -> str:
    """Names may hold brackets and equals signs themselves, so the longest that fits is the one."""
    fitting = [name for name in model.tensors if statement.startswith(name) and AFTER_NAME.match(statement, len(name))]
    if fitting:
        return max(fitting, key=len)
    if "=" not in statement:
        raise ExpressionError(statement, USAGE)
    target = statement.partition("=")[0].rstrip("-+*/ ")
    hint = suggestion(target, model.tensors) or suggestion(target.partition("[")[0], model.tensors)
    raise EditError(f"'{target}' does not start with the name of a tensor.{hint}")


def _source(text: str, node: ast.expr) -> str:
    return ast.get_source_segment(text, node) or ""
