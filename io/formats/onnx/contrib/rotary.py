"""Rotary position embeddings, as an operator and inside GroupQueryAttention, by way of the standard operator."""

from netloupe.io.formats.onnx.contrib.context import ContribNode, Rule
from netloupe.io.lowering.builder import CannotLower


def rotated(node: ContribNode, x: str, cos: str, sin: str, *, interleaved: bool) -> str:
    """The first features of each head, two for each of the angles. The others stay as they are."""
    emit = node.emit
    width = emit("Mul", emit.size(cos, -1), node.index(2))
    turned = emit.since(23, "RotaryEmbedding", node.sliced(x, -1, 0, width), cos, sin, interleaved=int(interleaved))
    return emit("Concat", turned, node.sliced(x, -1, width), axis=-1)


def angles(node: ContribNode, positions: str, cos: str, sin: str) -> tuple[str, str]:
    """The tables' rows."""
    emit = node.emit
    return emit.named("cosines", emit("Gather", cos, positions)), emit.named("sines", emit("Gather", sin, positions))


def rotary_embedding(node: ContribNode) -> str:
    x, positions, cos, sin = node.take("input position_ids cos_cache sin_cache")
    emit, heads, width = node.emit, node.integer("num_heads", 0, 0), node.integer("rotary_embedding_dim", 0, 0)
    node.require(is_packed_batching=0)
    node.ignore("scale")  # The tables have it already.
    if width and not heads:
        raise CannotLower("its attribute 'rotary_embedding_dim' needs 'num_heads'")
    # Either layout becomes batch, heads or 1, tokens, 1 or heads, features.
    tokens = emit.size(x, -2)
    rows = node.reshaped(x, 0, -1, tokens, emit.size(x, -1))
    if width:
        features = emit("Div", emit("Mul", emit.size(rows, 1), emit.size(x, -1)), node.index(heads))
        cos, sin = (node.sliced(table, -1, 0, width // 2) for table in (cos, sin))
    else:
        features = emit("Mul", emit.size(cos, -1), node.index(2))
    is_offset = emit.cast(emit("Equal", emit("Size", positions), node.index(1)), "int64")
    positions = emit.named("positions", emit("Add", positions, emit("Mul", node.count_to(tokens), is_offset)))
    cos, sin = angles(node, node.reshaped(positions, -1, tokens), cos, sin)
    split = node.moved(node.reshaped(rows, 0, 0, 0, -1, features), 3, 2)
    y = rotated(node, node.reshaped(split, 0, -1, tokens, features), cos, sin, interleaved=node.flag("interleaved"))
    return node.reshaped(node.moved(node.reshaped(y, emit("Shape", split)), 2, 3), emit("Shape", x))


RULES: dict[str, Rule] = {"RotaryEmbedding": rotary_embedding}
