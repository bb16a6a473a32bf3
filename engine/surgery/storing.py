"""The edits of a graph as JSON data, for projects and the journal."""

from dataclasses import asdict, fields
from typing import Any

from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import GraphEdit
from netloupe.engine.model.graph_edits import DeclareInput
from netloupe.engine.surgery.nodes import InsertNode, Reconnect, RemoveNode, ReplaceOperator, SetAttribute
from netloupe.engine.surgery.values import AddOutput, DropOutput, DropUnused, RenameValue, SetDim

OF_NODES: list[type[GraphEdit]] = [RemoveNode, InsertNode, ReplaceOperator, SetAttribute, Reconnect]
OF_VALUES: list[type[GraphEdit]] = [RenameValue, AddOutput, DropOutput, SetDim, DropUnused, DeclareInput]
KINDS = {each.word: each for each in (*OF_NODES, *OF_VALUES)}


def to_json(edit: GraphEdit) -> dict[str, Any]:
    return {"edit": edit.word, **asdict(edit)}


def from_json(data: Any) -> GraphEdit:
    """Raises a ValueError for anything that `to_json` does not give."""
    given = dict(data) if isinstance(data, dict) else {}
    kind = KINDS.get(str(given.pop("edit", "")))
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)} if kind else {}
    if (
        kind
        and types.keys() == given.keys()
        and all(each is Any or isinstance(given[name], each) for name, each in types.items())
    ):
        try:
            return kind(**given)
        except EditError as error:
            raise ValueError(str(error)) from error
    raise ValueError(f"{data!s:.80} is no graph edit")
