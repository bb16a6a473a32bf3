"""Operators that move elements of any type."""

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.paddle.kernel import Kernel
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.idioms import cast


def concat(kernel: Kernel) -> str:
    parts = kernel.operands("X")
    dtypes = {dtype for part in parts if (dtype := kernel.type_of(part).dtype) is not None}
    if not parts or len(dtypes) > 1:
        raise CannotLower("it needs inputs that are all of one type")
    kernel.dtype = next(iter(dtypes), None)
    kernel.rank = next(filter(None, map(kernel.rank_of, parts)), None)
    return kernel.emit("Concat", *parts, axis=kernel.axis("axis", 0))


def split(kernel: Kernel) -> tuple[str, ...]:
    emit, x, axis = kernel.emit, kernel.data(dtype=None), kernel.axis("axis", 0)
    sections, equal_parts = kernel.integers("sections", lowest=-1), kernel.integer("num", 0)
    count = equal_parts if equal_parts > 0 else len(sections)
    if count != kernel.outputs or not count:
        raise CannotLower(f"it makes {count} parts, but has {kernel.outputs} outputs")
    if equal_parts > 0:
        sizes = emit("Div", emit.size(x, axis), emit.integers([count] * count))
    elif -1 in sections:
        raise CannotLower("a size of -1 in 'sections' is not implemented")
    else:
        sizes = emit.integers(sections)
    return emit.several(count, "Split", x, sizes, axis=axis)


def reshape(kernel: Kernel) -> str:
    emit, x, whole = kernel.emit, kernel.data(dtype=None), kernel.operands("Shape")
    if sizes := kernel.operands("ShapeTensor"):
        kernel.rank = len(sizes)
        shape = emit("Concat", *(cast(emit, kernel.flat(size), "int64") for size in sizes), axis=0)
    elif whole:
        length, *_ = kernel.type_of(whole[0]).shape or (None,)
        kernel.rank = length if isinstance(length, int) else None
        shape = cast(emit, kernel.operand("Shape", None), "int64")
    else:
        fixed = kernel.integers("shape", lowest=-1)
        kernel.rank, shape = len(fixed), emit.integers(fixed)
    return emit("Reshape", x, shape)


def flatten(kernel: Kernel) -> str:
    emit, x = kernel.emit, kernel.data(dtype=None)
    rank, start, stop = kernel.needed_rank(x), kernel.axis("start_axis"), kernel.axis("stop_axis")
    if not 0 <= start <= stop < rank:
        raise CannotLower(f"axes {start} to {stop} of {rank} cannot be merged")
    kernel.rank, shape = rank - (stop - start), emit.integers([0] * start + [-1])
    return emit(
        "Reshape", x, shape if stop == rank - 1 else emit("Concat", shape, emit("Shape", x, start=stop + 1), axis=0)
    )


def transpose(kernel: Kernel) -> str:
    x, order = kernel.data(dtype=None), kernel.integers("axis")
    if not order or sorted(order) != list(range(kernel.rank or len(order))):
        raise CannotLower(f"its attribute 'axis' is {list(order)!r:.60}, which is not an order of its input's axes")
    kernel.rank = len(order)
    return kernel.emit("Transpose", x, perm=order)


def shape(kernel: Kernel) -> str:
    x = kernel.operand("Input", None)
    kernel.dtype, kernel.rank = DTYPES["int32"], 1
    return cast(kernel.emit, kernel.emit("Shape", x), "int32")


def slice(kernel: Kernel) -> str:
    emit, x = kernel.emit, kernel.data("Input", None)
    bounds = [kernel.integers(name) for name in ("starts", "ends", "axes")]
    if len(set(map(len, bounds))) > 1 or not bounds[0]:
        raise CannotLower("it needs a start and an end for each of its 'axes'")
    y = emit("Slice", x, *map(emit.integers, bounds))
    if not (dropped := kernel.integers("decrease_axis")):
        return y
    left = kernel.needed_rank(x) - len(dropped)
    kernel.rank = max(left, 1)
    return emit("Squeeze", y, emit.integers(dropped)) if left else emit("Reshape", y, emit.integers([1]))
