"""A symbol's nodes, checked and freed of their several spellings."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from netloupe.io.errors import FormatError
from netloupe.io.formats.tvm.document import Entry, entries_of, nodes_in
from netloupe.io.lowering.attributes import number_or_text

WORDS = {"true": True, "false": False, "none": None, "": None}


class SymbolNode(NamedTuple):
    op: str
    name: str
    inputs: tuple[Entry, ...]
    attributes: Mapping[str, Any]


def parse(document: Any) -> tuple[list[SymbolNode], tuple[Entry, ...]]:
    """The nodes and the heads."""
    nodes = nodes_in(document, "symbol")
    layers = []
    for id, node in enumerate(nodes):
        match node:
            case {"op": str(op), "name": str(name)}:
                spellings = [node.get(key) or {} for key in ("param", "attr", "attrs")]
                if all(isinstance(each, dict) for each in spellings):
                    attributes = {key: _decoded(str(value)) for each in spellings for key, value in each.items()}
                    inputs = entries_of(node.get("inputs", []), f"node {id} ('{name}')", len(nodes))
                    layers.append(SymbolNode(op, name, inputs, attributes))
                    continue
        raise FormatError(f"node {id} needs text as its 'op' and 'name', and an object as its 'attrs'")
    return layers, entries_of(document.get("heads"), "'heads'", len(nodes))


def _decoded(text: str) -> Any:
    """Attributes are Python's own spelling of a value."""
    if (text := text.strip()).lower() in WORDS:
        return WORDS[text.lower()]
    if re.fullmatch(r"[(\[][^()\[\]]*[)\]]", text):
        return tuple(_decoded(item) for item in text[1:-1].split(",") if item.strip())
    return number_or_text(text)
