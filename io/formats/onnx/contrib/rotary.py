"""Rotary position embeddings, as an operator and inside GroupQueryAttention."""

from netloupe.io.formats.onnx.contrib.context import ContribNode, Rule
from netloupe.io.lowering.builder import CannotLower


def rotated(node: ContribNode, x: str, cos: str, sin: str, *, interleaved: bool) -> str:
    """The first features of `x`, two for each of the angles. The others stay as they are."""
    emit = node.emit
    half = emit.size(cos, -1)
    whole = emit("Add", half, half)
    if interleaved:
        a, b = node.part(x, -1, 0, whole, 2), node.part(x, -1, 1, whole, 2)
    else:
        a, b = node.part(x, -1, 0, half), node.part(x, -1, half, whole)
    turned = [
        emit("Sub", emit("Mul", a, cos), emit("Mul", b, sin)),
        emit("Add", emit("Mul", b, cos), emit("Mul", a, sin)),
    ]
    if interleaved:
        pairs = emit("Concat", *(node.unsqueezed(each, -1) for each in turned), axis=-1)
        turned = [node.reshaped(pairs, emit("Shape", x, end=-1), whole)]
    return emit("Concat", *turned, node.part(x, -1, whole), axis=-1)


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
        cos, sin = (node.part(table, -1, 0, width // 2) for table in (cos, sin))
    else:
        features = emit("Mul", emit.size(cos, -1), node.index(2))
    is_offset = emit.cast(emit("Equal", emit("Size", positions), node.index(1)), "int64")
    positions = emit.named("positions", emit("Add", positions, emit("Mul", node.count_to(tokens), is_offset)))
    cos, sin = (node.unsqueezed(each, -4, -2) for each in angles(node, positions, cos, sin))
    y = rotated(node, node.reshaped(rows, 0, 0, 0, -1, features), cos, sin, interleaved=node.flag("interleaved"))
    return node.reshaped(y, emit("Shape", x))


RULES: dict[str, Rule] = {"RotaryEmbedding": rotary_embedding}
