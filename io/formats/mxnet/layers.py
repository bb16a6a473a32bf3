"""A symbol's nodes, checked and freed of their several spellings."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from netloupe.engine.model.graph import check_node_count
from netloupe.io.errors import FormatError
from netloupe.io.formats.tvm.document import Entry, entries_of
from netloupe.io.lowering.builder import CannotLower

WORDS = {"true": True, "false": False, "none": None, "": None}
WITHOUT_EFFECT = frozenset(
    {"workspace", "cudnn_off", "cudnn_tune", "num_args", "lr_mult", "wd_mult", "ctx_group", "mirror_stage"}
)


@dataclass(frozen=True)
class MxnetLayer:
    """Remembers which attributes were asked for, so that none is ignored by mistake."""

    op: str
    name: str
    inputs: tuple[Entry, ...]
    attributes: Mapping[str, Any]
    _asked: set[str] = field(default_factory=set)

    def get(self, key: str, default: Any) -> Any:
        """An attribute, of the kind of its default. A tuple holds whole numbers."""
        self._asked.add(key)
        value = self.attributes.get(key)
        if value is None or value == ():
            return default
        if isinstance(default, tuple):
            sizes = value if isinstance(value, tuple) else (value,)
            if all(type(size) is int and abs(size) < 1 << 31 for size in sizes):
                return sizes
        elif isinstance(default, str):
            return str(value)
        elif isinstance(value, int | float) and (
            isinstance(default, float) or (value % 1 == 0 and abs(value) < 1 << 31)
        ):
            return type(default)(value)
        raise CannotLower(f"its attribute '{key}' cannot be {value!r}")

    def need(self, key: str, kind: Any) -> Any:
        if self.attributes.get(key) in (None, ()):
            raise CannotLower(f"it lacks the attribute '{key}'")
        return self.get(key, kind())

    def ignore(self, *keys: str) -> None:
        self._asked.update(keys)

    def check_nothing_is_left(self) -> None:
        for key, value in self.attributes.items():
            if key not in self._asked | WITHOUT_EFFECT and not key.startswith("__") and value not in (None, ()):
                raise CannotLower(f"Netloupe does not implement its attribute '{key}'")


def parse(document: Any) -> tuple[list[MxnetLayer], tuple[Entry, ...]]:
    """The nodes and the heads."""
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, list) or not nodes:
        raise FormatError("this JSON is not a symbol: it needs a list called 'nodes', with at least one node")
    check_node_count(len(nodes))
    layers = []
    for id, node in enumerate(nodes):
        match node:
            case {"op": str(op), "name": str(name)}:
                spellings = [node.get(key) or {} for key in ("param", "attr", "attrs")]
                if all(isinstance(each, dict) for each in spellings):
                    attributes = {key: _decoded(str(value)) for each in spellings for key, value in each.items()}
                    inputs = entries_of(node.get("inputs", []), f"node {id} ('{name}')", len(nodes))
                    layers.append(MxnetLayer(op, name, inputs, attributes))
                    continue
        raise FormatError(f"node {id} needs text as its 'op' and 'name', and an object as its 'attrs'")
    return layers, entries_of(document.get("heads"), "'heads'", len(nodes))


def _decoded(text: str) -> Any:
    """Attributes are Python's own spelling of a value."""
    if (text := text.strip()).lower() in WORDS:
        return WORDS[text.lower()]
    if re.fullmatch(r"[(\[][^()\[\]]*[)\]]", text):
        return tuple(_decoded(item) for item in text[1:-1].split(",") if item.strip())
    with suppress(ValueError):
        # Only a float can overflow without an error.
        return int(text.removesuffix("L")) if re.fullmatch(r"[-+]?\d{1,19}L?", text) else float(text)
    return text
