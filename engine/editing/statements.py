"""Edits written as `NAME[index] = expression`, or `= operation(options)`."""

import ast
import re
from collections.abc import Sequence

from netloupe.engine.editing import operations, whole_tensors
from netloupe.engine.editing.base import Operation
from netloupe.engine.editing.edits import Edit
from netloupe.engine.editing.selections import matching, no_match
from netloupe.engine.errors import EditError
from netloupe.engine.expressions.evaluator import ExpressionError, syntax_tree
from netloupe.engine.model.model import Model
from netloupe.engine.wording import suggestion

Kinds = Sequence[type[Operation]]
OPERATIONS: Kinds = (
    operations.Zero,
    operations.Scale,
    operations.Clamp,
    operations.ReplaceNaN,
    operations.Noise,
    operations.Reinitialise,
    operations.Prune,
    operations.PruneChannels,
    operations.Quantise,
    operations.RoundTo,
    operations.Revert,
    operations.Block,
    whole_tensors.Cast,
    whole_tensors.Rename,
    whole_tensors.Delete,
    whole_tensors.Create,
)
AFTER_NAME = re.compile(r"\s*(\[|[-+*/]?=)")
QUOTED = r'"(?:[^"\\]|\\.)*"'
QUOTED_NAMES = re.compile(rf"{QUOTED}(?:\s*,\s*{QUOTED})*(?={AFTER_NAME.pattern})")
ASSIGNMENT = re.compile(rf"{QUOTED}|[=<>!]=|(?P<sign>[-+*/]?)=")
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
LONGEST_BARE_NAME = 4096
"""A longer one goes in quotes."""
USAGE = "an edit is written NAME = expression, or NAME[slice] = expression"


def parse_operation(text: str, kinds: Kinds = OPERATIONS) -> Operation:
    """A call of one of the operations, or else an expression."""
    word, bracket, _ = (text := text.strip()).partition("(")
    if kind := next((kind for kind in kinds if bracket and kind.word == word.strip()), None):
        return kind.parse(text)
    return operations.Formula(with_point(text))


def with_point(text: str) -> str:
    """A number that was typed with a decimal comma, as Python writes it. Other text stays."""
    if THOUSANDS.fullmatch(text):
        raise EditError(f"'{text}' is ambiguous. Write {text.replace(',', '.')} or {text.replace(',', '')}.")
    return text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text


def parse_edit(model: Model, statement: str, kinds: Kinds = OPERATIONS) -> Edit:
    """The target is a name, a pattern, or names in double quotes. The index may be a mask in `x`."""
    statement = statement.strip()
    names, rest = _target(model, statement)
    if not (equals := _assignment(rest)):
        raise ExpressionError(statement, USAGE)
    index, value = rest[: equals.start()].strip(), rest[equals.end() :].strip()
    if equals["sign"]:
        syntax_tree(value, statement)  # So that its brackets cannot pair with those put around it.
        return Edit(names, operations.Formula(f"x {equals['sign']} ({with_point(value)})"), index)
    return Edit(names, parse_operation(value, kinds), index)


def apply_statement(model: Model, statement: str, kinds: Kinds = OPERATIONS) -> tuple[str, ...]:
    """Carry out a statement as one undoable edit, and give the names that it was about."""
    (edit := parse_edit(model, statement, kinds)).apply(model, label=statement.strip()[:200])
    return edit.names


def _assignment(rest: str) -> re.Match[str] | None:
    """The equals sign that follows the index, which may hold some of its own."""
    for match in ASSIGNMENT.finditer(rest):
        before = re.sub(QUOTED, "", rest[: match.start()])
        if match["sign"] is not None and before.count("[") == before.count("]"):
            return match if before.rstrip()[-1:] in ("", "]") else None
    return None


def _target(model: Model, statement: str) -> tuple[tuple[str, ...], str]:
    """Names may hold brackets and equals signs themselves, so the longest that fits is the one."""
    if quoted := QUOTED_NAMES.match(statement):
        try:
            return tuple(map(ast.literal_eval, re.findall(QUOTED, quoted[0]))), statement[quoted.end() :]
        except (SyntaxError, ValueError) as error:
            raise ExpressionError(statement, "a name in quotes is written as in Python") from error
    head, equals, value = statement.partition("=")
    if not equals:
        raise ExpressionError(statement, USAGE)
    if value.lstrip().startswith(f"{whole_tensors.Create.word}("):
        return (head.strip(),), equals + value
    ends = (
        end for end in reversed(range(1, min(len(statement), LONGEST_BARE_NAME))) if AFTER_NAME.match(statement, end)
    )
    if end := next((end for end in ends if statement[:end] in model.tensors), 0):
        return (statement[:end],), statement[end:]
    # A sign that touches the equals sign belongs to it: `*.bias*=2` multiplies.
    target = (head[:-1] if head.endswith(tuple("+-*/")) else head).rstrip()
    for end in reversed(range(1, len(target) + 1)):
        if AFTER_NAME.match(statement, end) and (names := matching(target[:end], model.tensors)):
            return names, statement[end:]
    if "*" in target or "?" in target:
        raise no_match(target)
    hint = suggestion(target, model.tensors) or suggestion(target.partition("[")[0], model.tensors)
    raise EditError(f"'{target}' does not start with the name of a tensor.{hint}")
