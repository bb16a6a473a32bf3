"""An operator as the user writes it, such as `Clip(min=0, max=6)`. Only literals are read: nothing is evaluated."""

import ast
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from netloupe.engine.errors import EditError

LONGEST = 10_000
WORDS = {"inf": math.inf, "nan": math.nan}
CALL = re.compile(r"\s*(?:([\w.]+)::)?([\w.]+)\s*(\(.*\))?\s*", re.DOTALL)


@dataclass(frozen=True)
class OperatorCall:
    domain: str
    op: str
    operands: tuple[Any, ...]
    keywords: Mapping[str, Any]


def parse_call(text: str) -> OperatorCall:
    try:
        if len(text) > LONGEST or not (parts := CALL.fullmatch(text)):
            raise ValueError
        call = ast.parse(f"f{parts[3] or '()'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(k.arg for k in call.keywords)):
            raise ValueError
        keywords = {str(each.arg): _literal(each.value) for each in call.keywords}
        return OperatorCall(parts[1] or "", parts[2], tuple(map(_literal, call.args)), keywords)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        raise EditError(f"'{text:.80}' is no operator. Write one as Relu, Mul(0.5) or Clip(min=0, max=6).") from error


def parse_value(text: str) -> Any:
    """A number or a list; None if it is empty; and otherwise text."""
    try:
        return _literal(ast.parse(text.strip()[:LONGEST], mode="eval").body) if text.strip() else None
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return text.strip()


def value_text(value: Any) -> str:
    """What `parse_value` reads back, to float32's precision."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(value_text, value))}]"
    return "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.Name(id=word):
            return WORDS.get(word, word)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return tuple(map(_literal, items))
        case ast.UnaryOp(op=ast.USub(), operand=operand) if isinstance(number := _literal(operand), int | float):
            return -number
    raise ValueError
