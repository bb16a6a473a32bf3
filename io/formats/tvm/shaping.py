"""Operators that join, cut, rearrange or reduce axes."""

from collections.abc import Sequence

from netloupe.io.formats.tvm.document import GIVE_A_SHAPE, MAX_OUTPUTS
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import split_at
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.shape_codes import DIVIDE, INFER, coded_shape


def concatenate(node: NodeContext) -> str:
    inputs = node.operands(max(1, len(node.inputs)))
    node.gives(rank=next(filter(None, map(node.rank_of, inputs)), None))
    return node.emit("Concat", *inputs, axis=node.axis("axis", 0))


def split(node: NodeContext) -> Sequence[str]:
    (x,) = node.operands(1)
    emit, axis, cuts = node.emit, node.axis("axis", 0), node.integers("indices_or_sections", lowest=0)
    mode = node.get("mode")
    sizes = [node.declared(output).size(axis) for output in range(len(node.record.types))]
    if sizes and None not in sizes:
        return emit.several(len(sizes), "Split", x, emit.integers(size or 0 for size in sizes), axis=axis)
    if not cuts or mode not in (None, "indices", "sections"):
        raise CannotLower("it needs 'indices_or_sections': a list of cut points, or a number of equal pieces")
    single = not isinstance(node.get("indices_or_sections"), tuple)
    if single and mode is None and node.record.spelled_as_text:
        raise CannotLower(f"{cuts[0]} may be a cut point or a number of pieces. Add a 'mode' or the outputs' shapes")
    if mode == "sections" or (single and mode is None):
        if len(cuts) > 1 or not 1 <= cuts[0] <= MAX_OUTPUTS:
            raise CannotLower(f"the number of pieces must be one number from 1 to {MAX_OUTPUTS}")
        return emit.several(cuts[0], "Split", x, axis=axis, num_outputs=cuts[0])
    return split_at(node, x, cuts, axis)


def batch_flatten(node: NodeContext) -> str:
    node.gives(rank=2)
    return node.emit("Flatten", node.x, axis=1)


def reshape(node: NodeContext) -> str:
    (x,) = node.operands(1)
    emit, declared = node.emit, node.declared().shape
    codes, literal_zero = node.integers(node.spelling("newshape", "arg_shape"), lowest=DIVIDE), node.flag("allowzero")
    if declared is not None and (None not in declared or (not codes and declared.count(None) == 1)):
        sizes = [size if isinstance(size, int) else INFER for size in declared]
        return emit("Reshape", x, emit.integers(sizes), allowzero=int(0 in sizes))
    if not codes:
        raise CannotLower("it needs a 'newshape'")
    if min(codes) >= INFER:
        node.gives(rank=len(codes))
        return emit("Reshape", x, emit.integers(codes), allowzero=int(literal_zero))
    node.gives(rank=None)
    return emit("Reshape", x, coded_shape(emit, x, codes, literal_zero=literal_zero), allowzero=1)


def transpose(node: NodeContext) -> str:
    (x,) = node.operands(1)
    if not (axes := node.integers("axes")):
        return node.emit("Transpose", x)
    node.gives(rank=len(axes))
    order = tuple(axis + len(axes) if axis < 0 else axis for axis in axes)
    if sorted(order) != list(range(len(axes))):
        raise CannotLower(f"its 'axes' {list(axes)} do not name each axis once")
    return node.emit("Transpose", x, perm=order)


def mean(node: NodeContext) -> str:
    (x,) = node.operands(1)
    given, keep, exclude = node.integers("axis"), node.flag("keepdims"), node.flag("exclude")
    rank = node.rank_of(x)
    if not given:
        node.gives(rank=rank if keep else 0)
        return node.emit("ReduceMean", x, keepdims=int(keep))
    axes = set(map(node.checked_axis, given))
    if exclude:
        axes = set(range(node.needed_rank(x, GIVE_A_SHAPE))) - axes
    node.gives(rank=rank if keep or rank is None else rank - len(axes))
    return node.emit("ReduceMean", x, node.emit.integers(sorted(axes)), keepdims=int(keep), noop_with_empty_axes=1)
