"""Expressions over tensors, and edits written as `NAME[slice] = expression`. Nothing here is ever passed to `eval`."""

from netloupe.engine.editing.expressions import ExpressionError, evaluate, parse_index
from netloupe.engine.editing.statements import apply_expression, apply_statement

__all__ = ["ExpressionError", "apply_expression", "apply_statement", "evaluate", "parse_index"]
