"""Expressions over tensors, ready operations, and the edits made of them. Nothing here is ever passed to `eval`."""

from netloupe.engine.editing.base import Operation
from netloupe.engine.editing.edits import Edit, Restore
from netloupe.engine.editing.operations import (
    Clamp,
    Formula,
    Noise,
    Prune,
    PruneChannels,
    Quantise,
    Reinitialise,
    ReplaceNaN,
    Revert,
    RoundTo,
    Scale,
    Zero,
)
from netloupe.engine.editing.selections import matching
from netloupe.engine.editing.statements import apply_statement, parse_edit
from netloupe.engine.editing.structure import Cast, Create, Delete, Rename
from netloupe.engine.expressions.evaluator import ExpressionError, evaluate, parse_index
from netloupe.engine.model.graph_edits import DeclareInput, RemoveNode, RenameValue

__all__ = [
    "Cast",
    "Clamp",
    "Create",
    "DeclareInput",
    "Delete",
    "Edit",
    "ExpressionError",
    "Formula",
    "Noise",
    "Operation",
    "Prune",
    "PruneChannels",
    "Quantise",
    "Reinitialise",
    "RemoveNode",
    "Rename",
    "RenameValue",
    "ReplaceNaN",
    "Restore",
    "Revert",
    "RoundTo",
    "Scale",
    "Zero",
    "apply_statement",
    "evaluate",
    "matching",
    "parse_edit",
    "parse_index",
]
