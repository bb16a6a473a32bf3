"""Operators that join, cut, rearrange or reduce axes."""

from collections.abc import Sequence
from itertools import pairwise

from netloupe.io.formats.tvm.document import MAX_OUTPUTS
from netloupe.io.formats.tvm.kernel import LARGEST, Kernel
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.idioms import DIVIDE, INFER, coded_shape


def concatenate(kernel: Kernel) -> str:
    inputs = kernel.operands(max(1, len(kernel.inputs)))
    kernel.rank = next(filter(None, map(kernel.rank_of, inputs)), None)
    return kernel.emit("Concat", *inputs, axis=kernel.axis("axis", default=0))


def split(kernel: Kernel) -> Sequence[str]:
    (x,) = kernel.operands(1)
    emit, axis, cuts = kernel.emit, kernel.axis("axis", default=0), kernel.integers("indices_or_sections", lowest=0)
    kernel.rank, mode = kernel.rank_of(x), kernel.get("mode")
    sizes = [kernel.declared_size(axis, output) for output in range(len(kernel.record.types))]
    if sizes and None not in sizes:
        return emit.several(len(sizes), "Split", x, emit.integers(size or 0 for size in sizes), axis=axis)
    if cuts is None or mode not in (None, "indices", "sections"):
        raise CannotLower("it needs 'indices_or_sections': a list of cut points, or a number of equal pieces")
    single = not isinstance(kernel.get("indices_or_sections"), tuple)
    if single and mode is None and kernel.record.spelled_as_text:
        raise CannotLower(f"{cuts[0]} may be a cut point or a number of pieces. Add a 'mode' or the outputs' shapes")
    if mode == "sections" or (single and mode is None):
        if len(cuts) > 1 or not 1 <= cuts[0] <= MAX_OUTPUTS:
            raise CannotLower(f"the number of pieces must be one number from 1 to {MAX_OUTPUTS}")
        return emit.several(cuts[0], "Split", x, axis=axis, num_outputs=cuts[0])
    return [
        emit("Slice", x, emit.integers([start]), emit.integers([end]), emit.integers([axis]))
        for start, end in pairwise((0, *cuts, LARGEST))
    ]


def batch_flatten(kernel: Kernel) -> str:
    kernel.rank = 2
    return kernel.emit("Flatten", *kernel.operands(1), axis=1)


def reshape(kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    emit, declared = kernel.emit, kernel.declared_shape()
    codes, literal_zero = kernel.integers("newshape", "arg_shape", lowest=DIVIDE), kernel.flag("allowzero")
    if declared is not None and (None not in declared or (codes is None and declared.count(None) == 1)):
        sizes = [size if isinstance(size, int) else INFER for size in declared]
        return emit("Reshape", x, emit.integers(sizes), allowzero=int(0 in sizes))
    if codes is None:
        raise CannotLower("it needs a 'newshape'")
    if min(codes) >= INFER:
        kernel.rank = len(codes)
        return emit("Reshape", x, emit.integers(codes), allowzero=int(literal_zero))
    return emit("Reshape", x, coded_shape(emit, x, codes, literal_zero=literal_zero), allowzero=1)


def transpose(kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    if (axes := kernel.integers("axes")) is None:
        kernel.rank = kernel.rank_of(x)
        return kernel.emit("Transpose", x)
    kernel.rank = len(axes)
    order = tuple(axis + len(axes) if axis < 0 else axis for axis in axes)
    if sorted(order) != list(range(len(axes))):
        raise CannotLower(f"its 'axes' {list(axes)} do not name each axis once")
    return kernel.emit("Transpose", x, perm=order)


def mean(kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    given, keep, exclude = kernel.integers("axis"), kernel.flag("keepdims"), kernel.flag("exclude")
    rank = kernel.rank_of(x)
    if given is None:
        kernel.rank = rank if keep else 0
        return kernel.emit("ReduceMean", x, keepdims=int(keep))
    axes = set(map(kernel.checked_axis, given))
    if exclude:
        axes = set(range(kernel.needed_rank(x))) - axes
    kernel.rank = rank if keep or rank is None else rank - len(axes)
    return kernel.emit("ReduceMean", x, kernel.emit.integers(sorted(axes)), keepdims=int(keep), noop_with_empty_axes=1)
