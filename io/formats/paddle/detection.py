"""The boxes of SSD and YOLO heads."""

import math

import numpy as np

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.paddle.casts import scales_of
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.context import FLOAT, NodeContext
from netloupe.io.lowering.spatial import positions

MAX_PRIORS = 1024


def _width_and_height(emit: Lowering, image: str) -> str:
    return emit.cast(emit("Concat", emit.size(image, 3), emit.size(image, 2), axis=0), "float32")


def _grid(emit: Lowering, x: str) -> str:
    """[height, width, 2]: the column and the row of each cell."""
    rows, columns = (positions(emit, emit.size(x, axis)) for axis in (2, 3))
    rows = emit("Mul", emit("Reshape", rows, emit.integers([-1, 1, 1])), emit.constant((0, 1), FLOAT))
    columns = emit("Mul", emit("Reshape", columns, emit.integers([-1, 1])), emit.constant((1, 0), FLOAT))
    return emit("Add", rows, columns)


def _parts(emit: Lowering, x: str, *sizes: int) -> tuple[str, ...]:
    return emit.several(len(sizes), "Split", x, emit.integers(sizes), axis=-1)


def _prior_sizes(node: NodeContext) -> list[tuple[float, float]]:
    least, most, given = (scales_of(node, name) for name in ("min_sizes", "max_sizes", "aspect_ratios"))
    if not least or len(most) not in (0, len(least)) or len(least) * (1 + len(given)) > MAX_PRIORS:
        raise CannotLower(f"its 'min_sizes' and 'max_sizes' should pair up, and make at most {MAX_PRIORS} boxes a cell")
    ratios, sizes = [1.0], []
    for ratio in given:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if node.flag("flip") else [ratio]
    # The runtime drops the fractions of the sizes.
    for index, side in enumerate(map(int, least)):
        square, *oblong = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        large = [(mean := math.sqrt(side * int(most[index])), mean)] if most else []
        sizes += [square, *large, *oblong] if node.flag("min_max_aspect_ratios_order") else [square, *oblong, *large]
    return sizes


def prior_box(node: NodeContext) -> tuple[str, str]:
    node.refuse("img_w", "img_h", "flatten")
    emit, x, image = node.emit, node.data("Input"), _width_and_height(node.emit, node.operand("Image"))
    node.gives(rank=4)
    steps = node.real("step_w", 0), node.real("step_h", 0)
    step = emit.constant(steps, FLOAT) if all(steps) else emit("Div", image, _width_and_height(emit, x))
    centres = emit("Mul", emit("Add", _grid(emit, x), node.scalar(node.real("offset"))), step)
    centres, reach = node.unsqueezed(centres, 2), np.divide(_prior_sizes(node), 2)
    corners = (emit("Div", emit(op, centres, emit.constant(reach, FLOAT)), image) for op in ("Sub", "Add"))
    boxes = emit("Concat", *corners, axis=-1)
    boxes = emit("Clip", boxes, node.scalar(0), node.scalar(1)) if node.flag("clip") else boxes
    if len(variances := scales_of(node, "variances")) != 4:
        raise CannotLower("its attribute 'variances' should hold 4 numbers")
    return boxes, emit("Expand", emit.constant(variances, FLOAT), emit("Shape", boxes))


def box_coder(node: NodeContext) -> str:
    node.choice("code_type", {"decode_center_size": None})
    node.require(axis=0)
    emit, offsets, variances = node.emit, node.data("TargetBox"), node.optional("PriorBoxVar")
    if variances or (fixed := scales_of(node, "variance")):
        offsets = emit("Mul", offsets, variances or emit.constant(fixed, FLOAT))
    (shift, growth), (low, high) = (_parts(emit, each, 2, 2) for each in (offsets, node.operand("PriorBox")))
    extra, half = node.scalar(not node.flag("box_normalized", True)), node.scalar(0.5)
    size = emit("Add", emit("Sub", high, low), extra)
    centre = emit("Add", emit("Mul", emit("Add", shift, half), size), low)
    reach = emit("Mul", emit("Mul", emit("Exp", growth), size), half)
    return emit("Concat", emit("Sub", centre, reach), emit("Sub", emit("Add", centre, reach), extra), axis=-1)


def yolo_box(node: NodeContext) -> tuple[str, str]:
    """The runtime takes the grid's height for its width too."""
    node.refuse("iou_aware")
    emit, scalar, x, classes = node.emit, node.scalar, node.data(), node.integer("class_num", lowest=1)
    if not (anchors := node.integers("anchors")) or len(anchors) % 2:
        raise CannotLower("its attribute 'anchors' should hold widths and heights in pairs")
    node.gives(rank=3)
    shape = emit("Concat", emit.integers([0, len(anchors) // 2, 5 + classes]), emit("Shape", x, start=2), axis=0)
    cells = emit("Transpose", emit("Reshape", x, shape), perm=(0, 1, 3, 4, 2))
    shift, growth, certainty, scores = _parts(emit, cells, 2, 2, 1, classes)
    image = emit("Gather", node.operand("ImgSize", DTYPES["int32"]), emit.integers([1, 0]), axis=1)
    image = emit("Reshape", emit.cast(image, "float32"), emit.integers([-1, 1, 1, 1, 2]))
    step, spread = emit("Div", image, emit.cast(emit.size(x, 2), "float32")), node.real("scale_x_y", 1)
    shift = emit("Add", node.times(emit("Sigmoid", shift), spread), scalar((1 - spread) / 2))
    centre = emit("Mul", emit("Add", _grid(emit, x), shift), step)
    halves = np.reshape(anchors, (-1, 1, 1, 2)) / (2 * node.integer("downsample_ratio", lowest=1))
    reach = emit("Mul", emit("Mul", emit("Exp", growth), emit.constant(halves, FLOAT)), step)
    low, high = emit("Sub", centre, reach), emit("Add", centre, reach)
    if node.flag("clip_bbox", True):
        low, high = emit("Max", low, scalar(0)), emit("Min", high, emit("Sub", image, scalar(1)))
    certainty = emit("Sigmoid", certainty)
    doubtful = emit("Less", certainty, scalar(node.real("conf_thresh")))

    def listed(values: str, width: int) -> str:
        return emit("Reshape", emit("Where", doubtful, scalar(0), values), emit.integers([0, -1, width]))

    boxes = emit("Concat", low, high, axis=-1)
    return listed(boxes, 4), listed(emit("Mul", certainty, emit("Sigmoid", scores)), classes)
