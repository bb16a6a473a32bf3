"""Changes of type. The arithmetic between two int8 casts is float32 on real values, so that it has gradients."""

import math

from netloupe.engine.arrays import DType
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.int8 import INT8, from_int8, to_int8

TYPES = {0: DTYPES["bool"], 2: DTYPES["int32"], 3: DTYPES["int64"], 5: DTYPES["float32"]}


def tag(node: NodeContext, part: int) -> str:
    """A part of `op/alias/target/precision/layout`, which names the kernel that the converter chose."""
    return "".join(node.text("__@kernel_type_attr@__").split("/")[part : part + 1])


def scales_of(node: NodeContext, name: str) -> tuple[float, ...]:
    values = node.get(name) or ()
    if not isinstance(values, tuple) or not all(type(value) is float and 0 < value < math.inf for value in values):
        raise CannotLower(f"its attribute '{name}' should hold positive numbers, not {values!r:.60}")
    return values


def named_type(node: NodeContext, name: str, otherwise: DType | None = None) -> DType:
    """`otherwise` is what -1 means."""
    return node.choice(name, TYPES) if otherwise is None else node.choice(name, TYPES | {-1: otherwise}, -1)


def cast(node: NodeContext) -> str:
    x = node.data(dtype=None)
    node.gives(dtype=named_type(node, "out_dtype"), shape=node.first.shape)
    return node.emit.cast(x, node.dtype.name)


def calib(node: NodeContext) -> str:
    match alias := tag(node, 1):
        case "fp32_to_int8":
            return _quantized(node, node.data("Input"), node.real("scale"))
        case "int8_to_fp32":
            return _dequantized(node, node.data("Input", INT8), node.real("scale"))
        case "int32_to_int64" | "int64_to_int32" | "int32_to_fp32" | "int64_to_fp32" | "fp32_to_int32":
            x = node.data("Input", None)
            node.gives(dtype=DTYPES[alias.split("_")[-1].replace("fp", "float")])
            return node.emit.cast(x, node.dtype.name)
        case "fp32_to_fp16" | "fp16_to_fp32":
            return node.data("Input")
    raise CannotLower(f"the cast '{alias}' is not implemented")


def real_input(node: NodeContext) -> str:
    """The input of a convolution or fc, which may be an int8 kernel."""
    if not node.flag("enable_int8"):
        return node.data("Input")
    return _dequantized(node, node.data("Input", INT8), _first_scale(node, "Input0_scale"))


def stored_output(node: NodeContext, y: str) -> str:
    if not node.flag("enable_int8") or (alias := tag(node, 1)) in ("fp32_out", "fp32out"):
        return y
    if alias not in ("int8_out", "int8out"):
        raise CannotLower(f"the int8 kernel '{alias}' is not implemented")
    return _quantized(node, y, _first_scale(node, "Output0_scale"))


def _first_scale(node: NodeContext, name: str) -> float:
    if not (scales := scales_of(node, name)):
        raise CannotLower(f"its attribute '{name}' is missing")
    return scales[0]


def _quantized(node: NodeContext, x: str, scale: float) -> str:
    if scale <= 0:
        raise CannotLower(f"its scale cannot be {scale}")
    return to_int8(node, node.emit("Div", x, node.scalar(scale)))


def _dequantized(node: NodeContext, x: str, scale: float) -> str:
    return node.emit("Mul", from_int8(node, x), node.scalar(scale))
