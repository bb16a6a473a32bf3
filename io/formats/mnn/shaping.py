"""Operators that move elements about, and those that compute shapes."""

import numpy as np

from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.mnn.kernel import INT32, TO_THE_END, Kernel
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.idioms import cast

CHANNELS_LAST = {"NCHW": False, "NC4HW4": False, "NHWC": True}


def constant(kernel: Kernel) -> str:
    kernel.operands(0)
    shape, type = kernel.attributes.get("dims", ()), kernel["dataType"]
    dtype = DTYPES["float32" if type == "float16" else type]
    kernel.gives(dtype=dtype, layout=kernel["dataFormat"], rank=len(shape), length=shape[0] if shape else 1)
    if stored := kernel.weight("value"):
        return stored
    kernel.gives(values=(values := tuple(kernel.attributes.get("int32s", ())) if dtype == INT32 else ()))
    return kernel.emit.constant(np.reshape(values, shape), dtype)


def convert(kernel: Kernel) -> str:
    last, source = kernel.choice("dest", CHANNELS_LAST), kernel.first.layout
    if source not in CHANNELS_LAST:
        raise CannotLower(f"it is not implemented for an input in the format {source}")
    kernel.gives(layout=kernel["dest"], length=kernel.first.length)
    return kernel.x if last == CHANNELS_LAST[source] else kernel.moved(kernel.x, kernel.first.rank, last)


def reshape(kernel: Kernel) -> str:
    channels_last = kernel["dimType"] == "NHWC" and kernel.first.layout == "NC4HW4"
    rank: int | None
    if len(kernel.inputs) == 1:
        x, dims = kernel.x, kernel.attributes.get("dims", [])
        if channels_last:
            # Unlike a second input, `dims` is channels first even so: only the order of the elements is NHWC.
            if 0 in dims[1:] and len(dims) != kernel.first.rank:
                raise CannotLower("a 0 in 'dims' is not implemented for an NHWC reshape to another rank")
            dims = [*dims[:1], *dims[2:], *dims[1:2]]
        shape, rank = kernel.emit.integers(dims), len(dims)
    else:
        x, sizes = kernel.operands(2)
        shape, rank = kernel.indexes(sizes), kernel.known[sizes].length
    if rank is not None and rank > MAX_RANK:
        raise CannotLower(f"its result would have {rank} axes")
    kernel.gives(rank=rank)
    if channels_last:
        return kernel.moved(kernel.emit("Reshape", kernel.moved(x, kernel.first.rank, True), shape), rank, False)
    return kernel.emit("Reshape", x, shape)


def flatten(kernel: Kernel) -> str:
    x, emit, rank, first, last = kernel.x, kernel.emit, kernel.first.rank, kernel["axis"], kernel["endAxis"]
    if last == 0:
        kernel.gives(rank=2)
        return emit("Flatten", x, axis=first)
    kernel.gives(rank=rank and rank - last % rank + first % rank)
    after = [] if last == -1 else [emit("Shape", x, start=last + 1)]
    return emit("Reshape", x, emit("Concat", emit("Shape", x, end=first), emit.integers([-1]), *after, axis=0))


def _axes(kernel: Kernel) -> tuple[int, ...]:
    if len(kernel.inputs) != 2:
        kernel.operands(1)
        return tuple(kernel.attributes.get("squeezeDims", ()))
    if (axes := kernel.known[kernel.inputs[1]].values) is None or kernel.attributes.get("squeezeDims"):
        raise CannotLower("its axes must be either 'squeezeDims' or a constant")
    return axes


def squeeze(kernel: Kernel) -> str:
    axes, rank = _axes(kernel), kernel.first.rank
    kernel.gives(rank=rank - len(axes) if rank and axes else None)
    return kernel.emit("Squeeze", kernel.inputs[0], *([kernel.emit.integers(axes)] if axes else []))


def unsqueeze(kernel: Kernel) -> str:
    axes, rank = _axes(kernel), kernel.first.rank
    kernel.gives(rank=None if rank is None else rank + len(axes), length=1 if rank == 0 else None)
    return kernel.emit("Unsqueeze", kernel.inputs[0], kernel.emit.integers(axes))


def transpose(kernel: Kernel) -> str:
    x, permutation = kernel.operands(2)
    order = kernel.known[permutation].values
    if not order or sorted(order) != list(range(len(order))):
        raise CannotLower("its second input must be a constant permutation")
    kernel.gives(rank=len(order))
    return kernel.emit("Transpose", x, perm=order)


def concat(kernel: Kernel) -> str:
    lengths = [kernel.known[name].length for name in kernel.alike(1)]
    kernel.gives(length=None if None in lengths or kernel.first.rank != 1 else sum(filter(None, lengths)))
    return kernel.emit("Concat", *kernel.inputs, axis=kernel["axis"])


def pack(kernel: Kernel) -> str:
    emit, rank, axis = kernel.emit, kernel.first.rank, kernel.emit.integers([kernel["axis"]])
    kernel.gives(rank=None if rank is None else rank + 1, length=len(kernel.inputs) if rank == 0 else None)
    return emit("Concat", *(emit("Unsqueeze", x, axis) for x in kernel.alike(1)), axis=kernel["axis"])


def unpack(kernel: Kernel) -> list[str]:
    emit, count, rank = kernel.emit, len(kernel.record["outputs"]), kernel.first.rank
    kernel.gives(rank=rank and rank - 1)
    parts = emit.several(count, "Split", kernel.x, emit.integers([1] * count), axis=kernel["axis"])
    axis = emit.integers([kernel["axis"]])
    return [emit("Squeeze", part, axis) for part in parts]


def shape(kernel: Kernel) -> str:
    emit, layout = kernel.emit, kernel.record["defaultDimentionFormat"]
    sizes = emit("Shape", kernel.x)
    if kernel.first.layout == "NC4HW4" and layout == "NHWC":
        if kernel.first.rank != 4:
            raise CannotLower("the NHWC shape of an NC4HW4 tensor is implemented for four axes only")
        sizes = emit("Gather", sizes, emit.integers([0, 2, 3, 1]))
    kernel.gives(dtype=INT32, rank=1, length=kernel.first.rank)
    return cast(emit, sizes, "int32")


def rank(kernel: Kernel) -> str:
    kernel.gives(dtype=INT32, rank=0, length=1)
    return cast(kernel.emit, kernel.emit("Size", kernel.emit("Shape", kernel.x)), "int32")


def slice_tf(kernel: Kernel) -> str:
    (x, begin, size), emit = kernel.operands(3), kernel.emit
    starts, sizes = kernel.known[begin].values, kernel.known[size].values
    if sizes and sizes[0] >= 0:
        kernel.gives(length=sizes[0])
    if starts and sizes and len(starts) == len(sizes) and min(starts) >= 0:
        ends = [TO_THE_END if count < 0 else start + count for start, count in zip(starts, sizes, strict=True)]
        return emit("Slice", x, emit.integers(starts), emit.integers(ends))
    begin, size, whole, zero = kernel.indexes(begin), kernel.indexes(size), emit("Shape", x), emit.integers([0])
    begin = emit("Where", emit("Less", begin, zero), emit("Add", begin, whole), begin)
    return emit("Slice", x, begin, emit("Where", emit("Less", size, zero), whole, emit("Add", begin, size)))
