"""Where a value has its channels. Formats say so in many ways or not at all, but every lowered convolution knows."""

from collections.abc import Sequence

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.caching import weakly_cached
from netloupe.engine.model.graph import Graph, Primitive
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.viewing.attention import attention_layers
from netloupe.engine.viewing.axes import SPATIAL


def channel_axis(graph: Graph, value: str, rank: int) -> int:
    """The second, unless the value leads to or from such an operator with its axes intact and that says otherwise."""
    return axis if (axis := _traced(graph).get(value, 1)) < rank else 1


def value_axes(graph: Graph, value: str, rank: int) -> Sequence[str] | None:
    """A name for each axis, or an empty string. None leaves it to the shape."""
    if names := named_axes(graph, value):
        return names
    if not 3 <= rank <= 5:
        return None
    if layers := attention_layers(graph):
        if any(value in (each.value, *each.stages) for each in layers if not each.is_whole):
            return ("", "batch", "head", "query", "key")[-rank:]
        # Far from any convolution, it holds tokens or heads. But a picture may go in or come out by way of tokens.
        traced = _traced(graph)
        if not (value in traced or value in graph.inputs or (traced and value in graph.outputs.values())):
            return ("",) * rank
    return "".join(("N", *SPATIAL[5 - rank :], "C")) if channel_axis(graph, value, rank) == rank - 1 else None


def named_axes(graph: Graph, value: str) -> tuple[str, ...] | None:
    """As the operator that makes it names them, perhaps before some transposes."""
    orders: list[Sequence[int]] = []
    while node := graph.producers.get(value):
        for each in (each for each in reversed(node.lowering) if value in each.outputs):
            if (axes := traits_of(each).axes) and (place := each.outputs.index(value)) < len(found := axes(each)):
                names = found[place]
                for order in reversed(orders):
                    names = tuple(names[axis] for axis in order if 0 <= axis < len(names)) or names[::-1]
                return names
            if each.op != "Transpose":
                return None
            orders.append(each.attributes.get("perm", ()))
            value = each.inputs[0]
        if graph.producers.get(value) is node:
            break
    return None


def filter_axes(graph: Graph, weight: str) -> tuple[str, ...] | None:
    """Of a weight that is transposed on its way into a convolution, as those of channels-last formats are."""
    widened = (each.outputs[0] for each in graph.readers(weight) if each.op in ("Cast", "Identity"))
    for name in (weight, *widened):
        for node in graph.consumers.get(name, ()):
            filters = {each.inputs[1]: each.op for each in node.lowering if traits_of(each).convolves}
            for each in node.lowering:
                order = each.attributes.get("perm", ()) if each.op == "Transpose" and name in each.inputs else ()
                if 3 <= len(order) <= 5 and (op := filters.get(each.outputs[0])):
                    names = (*("IO" if op == "ConvTranspose" else "OI"), *SPATIAL[5 - len(order) :])
                    return tuple(letter for _, letter in sorted(zip(order, names, strict=True)))
    return None


@weakly_cached
def _traced(graph: Graph) -> dict[str, int]:
    primitives = [each for node in cancellable(graph.nodes) for each in node.lowering if each.inputs and each.outputs]
    axes = {
        name: 1 for each in primitives if traits_of(each).channels_first for name in (each.inputs[0], each.outputs[0])
    }

    def carry(primitive: Primitive, sources: Sequence[str], targets: Sequence[str], forward: bool) -> None:
        axis = next((axes[name] for name in sources if name in axes), None)
        if axis is None or (traits := traits_of(primitive)).rearranges or traits.contracts:
            return
        if primitive.op == "Transpose":
            if axis not in (order := primitive.attributes.get("perm", ())):
                return
            axis = order.index(axis) if forward else order[axis]
        for name in filter(None, targets):
            axes.setdefault(name, axis)

    for each in cancellable(primitives):
        carry(each, each.inputs, each.outputs, forward=True)
    for each in cancellable(reversed(primitives)):
        carry(each, each.outputs, each.inputs, forward=False)
    return axes
