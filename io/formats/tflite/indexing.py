"""Slices, gathers and scatters. Their bounds may be computed."""

from netloupe.io.formats.tflite.operands import known
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import END, NodeContext


def sized_slice(node: NodeContext, x: str, begin: str, size: str) -> str:
    emit, starts, sizes = node.emit, node.int64_vector(begin), node.int64_vector(size)
    is_rest = emit("Less", sizes, emit.integers([0]))
    return emit("Slice", x, starts, emit("Where", is_rest, emit("Shape", x), emit("Add", starts, sizes)))


def strided_slice(node: NodeContext, x: str, begin: str, end: str, strides: str) -> str:
    """Each entry is one item between Python's brackets: a slice, an index, `None` or `...`."""
    emit, steps, starts, stops = node.emit, known(node, strides), node.int64_vector(begin), node.int64_vector(end)
    stops = emit("Add", starts, stops) if node.flag("offset") else stops
    no_start, no_stop, dots, new, shrunk = (
        {entry for entry in range(len(steps)) if node.integer(f"{name}_mask", 0) >> entry & 1}
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    new -= dots
    if len(dots) > 1 or 0 in steps:
        raise CannotLower("it has a stride of zero, or more than one ellipsis")
    own = [entry for entry in range(len(steps)) if entry not in dots | new]
    shrunk.intersection_update(own)

    def places(entries: list[int]) -> dict[int, int]:
        """Those after the ellipsis count from the end."""
        ellipsis = min(dots, default=len(steps))
        return {entry: place - len(entries) * (entry > ellipsis) for place, entry in enumerate(entries)}

    def bounds(given: str, omitted: set[int], forward: int, backward: int) -> str:
        widest = emit.integers(forward if steps[entry] > 0 else backward for entry in cut)
        is_omitted = emit.constant([entry in omitted for entry in cut], bool)
        return emit("Where", is_omitted, widest, emit("Gather", given, emit.integers(cut)))

    axes = places(own)
    if cut := [each for each in own if each not in shrunk and not (each in no_start & no_stop and steps[each] == 1)]:
        limits = bounds(starts, no_start, 0, -1), bounds(stops, no_stop, END, -END)
        x = emit("Slice", x, *limits, emit.integers(axes[each] for each in cut), emit.integers(steps[e] for e in cut))
    for entry in shrunk:
        index = emit.integers([0]) if entry in no_start else emit("Gather", starts, emit.integers([entry]))
        x = emit("Gather", x, index, axis=axes[entry])
    x = emit("Squeeze", x, emit.integers(axes[entry] for entry in shrunk)) if shrunk else x
    kept = places([entry for entry in range(len(steps)) if entry not in dots | shrunk])
    return emit("Unsqueeze", x, emit.integers(kept[entry] for entry in new)) if new else x


def gather(node: NodeContext, x: str, indices: str) -> str:
    emit, axis, batch = node.emit, node.integer("axis", 0), node.integer("batch_dims", 0)
    if not batch:
        return emit("Gather", x, indices, axis=axis)
    batch += node.needed_rank(indices) * (batch < 0)
    if batch != axis + node.needed_rank(x) * (axis < 0):
        raise CannotLower("it is implemented only if its axis comes right after its 'batch_dims'")
    return emit("GatherND", x, emit("Unsqueeze", emit.cast(indices, "int64"), emit.integers([-1])), batch_dims=batch)


def scatter_nd(node: NodeContext, indices: str, updates: str, shape: str) -> str:
    zeros = node.emit("Expand", node.scalar(0), node.int64_vector(shape))
    return node.emit("ScatterND", zeros, node.emit.cast(indices, "int64"), updates, reduction="add")


def one_hot(node: NodeContext, indices: str, depth: str, on: str, off: str) -> str:
    """A negative index lights nothing."""
    emit, axis, indices = node.emit, node.integer("axis", -1), node.emit.cast(indices, "int64")
    count = emit("Squeeze", node.int64_vector(depth))
    classes = emit("Range", emit.constant(0, "int64"), count, emit.constant(1, "int64"))
    classes = emit.along(classes, axis, indices, node.declared().rank)
    return emit("Where", emit("Equal", node.unsqueezed(indices, axis), classes), on, off)
