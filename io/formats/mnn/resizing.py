"""Interpolation. The runtime samples at `index * ratio + offset` in float32, where the ratio is input to output."""

from netloupe.io.formats.mnn.shaping import CHANNELS_LAST, INT32
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.spatial import nearest_cells, resize

MODES = {1: "floor", 2: "linear", 3: "cubic", 4: "round"}
COORDINATES = {
    "AlignCorners": "align_corners",
    "HalfPixels": "half_pixel",
    "PytorchHalfPixels": "pytorch_half_pixel",
    "Asymmetric": "asymmetric",
}


def interpolate(node: NodeContext) -> str:
    emit, (x, given), mode = node.emit, node.operands(1, 2), node.choice("resizeType", MODES)
    if CHANNELS_LAST.get(node.first.layout, True) or node.first.rank not in (None, 4):
        raise CannotLower("it is implemented for an input with four axes and its channels first")
    node.gives(rank=4)
    old = emit.cast(emit("Shape", x, start=2), "float32")
    (sizes, scales), coordinates = _target(node, old, given), _coordinates(node)
    if mode in ("floor", "round"):
        return _nearest(node, old, sizes, scales, coordinates, 0.499 if mode == "round" else 0)
    if mode == "cubic":
        node.require(cubicCoeffA=-0.75)
        if "half" in coordinates:
            raise CannotLower("cubic interpolation between half pixels, whose edges MNN shifts, is not implemented")
    if scales and coordinates != "align_corners":
        return emit("Resize", x, "", scales, axes=(2, 3), mode=mode, coordinate_transformation_mode=coordinates)
    return resize(emit, x, 2, sizes, mode, coordinates)


def _coordinates(node: NodeContext) -> str:
    if node["ctm"] != "NotSet":
        return node.choice("ctm", COORDINATES)
    if node["halfPixelCenters"] and node["resizeType"] != 1:
        return "half_pixel"
    return "align_corners" if node["alignCorners"] else "asymmetric"


def _target(node: NodeContext, old: str, given: str) -> tuple[str, str]:
    """The new height and width, and the scales if the ratio comes from those."""
    emit = node.emit
    if not given:
        if min(sizes := (node["outputHeight"], node["outputWidth"])) > 0:
            return emit.integers(sizes), ""
        factors = emit.constant((node["heightScale"], node["widthScale"]), "float32")
        return emit.cast(emit("Mul", old, factors), "int64"), ""
    node.fixed.append(given)
    last_two = emit.integers([-2]), emit.integers([4])
    if (type := node.type_of(given)).dtype == INT32:
        return emit("Slice", node.int64_vector(given), *last_two), ""
    if type.length != 4:
        raise CannotLower("its second input should hold whole sizes, or four scales")
    scales = emit("Slice", given, *last_two)
    return emit.cast(emit("Mul", old, scales), "int64"), scales


def _nearest(node: NodeContext, old: str, sizes: str, scales: str, coordinates: str, rounding: float) -> str:
    emit, one, half = node.emit, node.scalar(1), node.scalar(0.5)
    new, offsets = emit.cast(sizes, "float32"), emit.constant((0, 0), "float32")
    ratios = emit("Div", one, scales) if scales else emit("Div", old, new)
    if coordinates == "align_corners":
        ratios = emit("Div", emit("Sub", old, one), emit("Max", emit("Sub", new, one), one))
    elif coordinates != "asymmetric":
        offsets = emit("Sub", emit("Mul", ratios, half), half)
        if coordinates == "pytorch_half_pixel":
            offsets = emit("Mul", offsets, emit("Min", emit("Sub", new, one), one))
    return nearest_cells(emit, node.inputs[0], sizes, ratios, offsets, rounding)
