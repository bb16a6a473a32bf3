"""Every edit of a model, under one import.

The edits of tensors are defined here. An `Edit` applies an `Operation`, such as `Scale`, to cells of some tensors,
and `statements` parses one from text such as `conv.weight[0] = scale(0.5)`. Nothing is ever passed to `eval`.
The edits of the graph, such as `RemoveNode`, are defined in `engine.surgery`, and only exported from here.
"""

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
from netloupe.engine.editing.whole_tensors import Cast, Create, Delete, Rename
from netloupe.engine.expressions.evaluator import ExpressionError, evaluate, parse_index
from netloupe.engine.model.graph_edits import DeclareInput
from netloupe.engine.surgery.applying import apply_together
from netloupe.engine.surgery.nodes import InsertNode, Reconnect, RemoveNode, ReplaceOperator, SetAttribute
from netloupe.engine.surgery.values import AddOutput, DropOutput, DropUnused, RenameValue, SetDim

__all__ = [
    "AddOutput",
    "Cast",
    "Clamp",
    "Create",
    "DeclareInput",
    "Delete",
    "DropOutput",
    "DropUnused",
    "Edit",
    "ExpressionError",
    "Formula",
    "InsertNode",
    "Noise",
    "Operation",
    "Prune",
    "PruneChannels",
    "Quantise",
    "Reconnect",
    "Reinitialise",
    "RemoveNode",
    "Rename",
    "RenameValue",
    "ReplaceNaN",
    "ReplaceOperator",
    "Restore",
    "Revert",
    "RoundTo",
    "Scale",
    "SetAttribute",
    "SetDim",
    "Zero",
    "apply_statement",
    "apply_together",
    "evaluate",
    "matching",
    "parse_edit",
    "parse_index",
]
