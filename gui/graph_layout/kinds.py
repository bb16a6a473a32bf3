"""What sort of thing a node is, and what is worth saying about it. Read from its lowering, so alike for all formats."""

import re
from functools import lru_cache

from netloupe.engine import Node
from netloupe.engine.arrays import shape_text
from netloupe.engine.model.graph import Primitive
from netloupe.engine.wording import counted
from netloupe.gui.widgets.wording import attribute_text, joined

# In order of precedence: a fused convolution and ReLU is a layer.
KINDS = {
    "layer": re.compile("conv|gemm|matmul|einsum|dense|lstm|gru|rnn|attention"),
    "normalisation": re.compile("norm|lrn"),
    "pooling": re.compile("pool|resize|upsample"),
    "activation": re.compile("elu|sigmoid|tanh|softmax|softplus|swish|mish|clip|erf"),
    "shape": re.compile("concat|split|slice|shape|transpose|flatten|squeeze|gather|pad|expand|tile|tospace|todepth"),
}
KIND_ORDER = ("other", *reversed(KINDS), "gradient", "update")
"""From far out, the later ones cover the earlier."""
SPATIAL = {"strides": "stride", "dilations": "dilation"}
PLAIN = ("group", "axis", "axes", "perm", "alpha", "mode")


def kind_of(node: Node) -> str:
    return _main_part(node)[0]


def key_attributes(node: Node) -> str:
    if node.subgraphs:
        return f"▸ {counted(len(node.subgraphs), 'subgraph')}"
    if (primitive := _main_part(node)[1]) is None:
        return ""
    attributes = primitive.attributes
    parts = [shape_text(kernel)] if (kernel := attributes.get("kernel_shape")) else []
    for name, word in SPATIAL.items():
        if (sizes := attributes.get(name)) and set(sizes) != {1}:
            parts.append(f"{word} {sizes[0] if len(set(sizes)) == 1 else shape_text(sizes)}")
    for name in PLAIN:
        if name in attributes and not (name == "group" and attributes[name] == 1):
            parts.append(f"{'' if name == 'mode' else name} {attribute_text(attributes[name])}".strip())
    return joined(*parts)


def _main_part(node: Node) -> tuple[str, Primitive | None]:
    kind, place = _main_place(tuple(each.op for each in node.lowering) or (node.op,))
    return kind, node.lowering[place] if node.lowering else None


@lru_cache(maxsize=1024)
def _main_place(ops: tuple[str, ...]) -> tuple[str, int]:
    candidates = list(enumerate(ops))
    for kind, pattern in KINDS.items():
        # Many lowerings reshape an operand on the way; only the last primitive makes a node a change of shape.
        for place, op in candidates[-1:] if kind == "shape" else candidates:
            if pattern.search(op.lower()):
                return kind, place
    return "other", 0
