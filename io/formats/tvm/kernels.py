"""The translation table the other way round: the TVM kernels that compute one of ONNX's operators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, limits
from netloupe.engine.model.graph import UNKNOWN, Primitive
from netloupe.engine.running.shapes import Inference
from netloupe.io.lowering.builder import CannotLower

PLAIN = {"Relu": "nn.relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "MatMul": "nn.batch_matmul"}
PLAIN |= {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
PREVIOUS = "\0"
"""As an operand, the result of the kernel before."""


@dataclass(frozen=True)
class KernelCall:
    name: str
    inputs: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class TypedPrimitive:
    """A primitive, and what is known of its operands."""

    primitive: Primitive
    known: Inference

    def __getitem__(self, place: int) -> str:
        return self.primitive.inputs[place] if place < len(self.primitive.inputs) else ""

    def get(self, name: str, default: Any = None) -> Any:
        return self.primitive.attributes.get(name, default)

    def shape(self, value: str) -> tuple[int | str | None, ...]:
        if (kind := self.known.types.get(value)) is None or kind.shape is None:
            raise CannotLower(f"the shape of '{value}' is not known")
        return kind.shape

    def sizes(self, value: str) -> list[int]:
        """The spatial ones."""
        if not all(isinstance(size, int) for size in self.shape(value)[2:]):
            raise CannotLower(f"the sizes of '{value}' are free")
        return [int(size or 0) for size in self.shape(value)[2:]]

    def setting(self, place: int, name: str) -> Array | None:
        """What is an operand in newer operator sets, and an attribute in older ones."""
        if not self[place]:
            return None if self.get(name) is None else np.asarray(self.get(name))
        if (value := self.known.value(self[place])) is None:
            raise CannotLower(f"its operand '{self[place]}' is no constant")
        return value

    def require(self, **defaults: Any) -> None:
        for name, default in defaults.items():
            if self.get(name, default) != default:
                raise CannotLower(f"no kernel there takes its {name}")


def kernels_for(primitive: Primitive, known: Inference) -> list[KernelCall]:
    """The last gives the primitive's results. There is none if it only hands its operand on."""
    if primitive.op != "StopGradient" and (primitive.domain or primitive.op not in {*PLAIN, *RULES}):
        raise CannotLower(f"no kernel there computes {primitive.op}")
    if primitive.op != "Split" and any(primitive.outputs[1:]):
        raise CannotLower("the kernel there gives only its first result")
    call = TypedPrimitive(primitive, known)
    call.require(broadcast=0, training_mode=0)
    return [_kernel(PLAIN[primitive.op], *primitive.inputs)] if primitive.op in PLAIN else RULES[primitive.op](call)


def _kernel(name: str, *inputs: str, **attributes: Any) -> KernelCall:
    return KernelCall(name, inputs, attributes)


def _window(call: TypedPrimitive, kernel: list[int]) -> dict[str, Any]:
    n, mode = len(kernel), call.get("auto_pad", "NOTSET")
    strides = call.get("strides", (1,) * n)
    dilations = call.get("dilations", (1,) * n)
    pads = call.get("pads", (0,) * 2 * n)
    if n > 3:
        raise CannotLower("it has more than three spatial axes")
    if mode.startswith("SAME"):
        axes = zip(call.sizes(call[0]), call.sizes(call.primitive.outputs[0]), kernel, strides, dilations, strict=True)
        totals = [max(0, (new - 1) * stride + (size - 1) * step + 1 - old) for old, new, size, stride, step in axes]
        starts = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
        pads = (*starts, *(total - start for total, start in zip(totals, starts, strict=True)))
    return {"strides": strides, "padding": pads, "dilation": dilations}


def _convolution(call: TypedPrimitive) -> list[KernelCall]:
    kernel, is_transposed = call.sizes(call[1]), call.primitive.op == "ConvTranspose"
    axes, settings = "DHW"[-len(kernel) :], _window(call, kernel)
    settings |= {"groups": call.get("group", 1), "data_layout": f"NC{axes}", "kernel_layout": f"OI{axes}"}
    if is_transposed:
        call.require(auto_pad="NOTSET", output_shape=None)
        settings |= {"kernel_layout": f"IO{axes}", "output_padding": call.get("output_padding", (0,) * len(kernel))}
    layer = _kernel(f"nn.conv{len(kernel)}d{'_transpose' * is_transposed}", call[0], call[1], **settings)
    return [layer, _kernel("nn.bias_add", PREVIOUS, call[2], axis=1)] if call[2] else [layer]


def _gemm(call: TypedPrimitive) -> list[KernelCall]:
    call.require(alpha=1, beta=1, transA=0)
    product = _kernel("nn.dense" if call.get("transB") else "nn.batch_matmul", call[0], call[1])
    return [product, _kernel("add", PREVIOUS, call[2])] if call[2] else [product]


def _pooling(word: str, call: TypedPrimitive) -> list[KernelCall]:
    sizes = call.get("kernel_shape")
    settings = _window(call, sizes) | {"ceil_mode": call.get("ceil_mode", 0), "layout": f"NC{'DHW'[-len(sizes) :]}"}
    settings |= {"count_include_pad": call.get("count_include_pad", 0)} if word == "avg" else {}
    return [_kernel(f"nn.{word}_pool{len(sizes)}d", call[0], pool_size=sizes, **settings)]


def _norm(name: str, call: TypedPrimitive) -> list[KernelCall]:
    call.require(spatial=1)
    return [_kernel(name, *call.primitive.inputs, axis=1, epsilon=call.get("epsilon", 1e-5), center=1, scale=1)]


def _clip(call: TypedPrimitive) -> list[KernelCall]:
    widest = limits(call.known.types.get(call[0], UNKNOWN).dtype or np.dtype(np.float32))
    low, high = (call.setting(place, name) for place, name in ((1, "min"), (2, "max")))
    bounds = [limit if each is None else each.item() for each, limit in zip((low, high), widest, strict=True)]
    low_bound, high_bound = (float(min(max(each, widest[0]), widest[1])) for each in bounds)
    return [_kernel("clip", call[0], a_min=low_bound, a_max=high_bound)]


def _softmax(call: TypedPrimitive) -> list[KernelCall]:
    axis = call.get("axis", -1 if call.primitive.opset >= 13 else 1)
    if call.primitive.opset < 13 and axis not in (-1, len(call.shape(call[0])) - 1):
        raise CannotLower("it is taken over several axes")
    return [_kernel("nn.softmax", call[0], axis=axis)]


def _reshape(call: TypedPrimitive) -> list[KernelCall]:
    sizes = [size if isinstance(size, int) else -1 for size in call.shape(call.primitive.outputs[0])]
    if sizes.count(-1) > 1:
        raise CannotLower("its result has several free sizes")
    return [_kernel("reshape", call[0], newshape=sizes)]


def _mean(call: TypedPrimitive) -> list[KernelCall]:
    axes = () if (given := call.setting(1, "axes")) is None else given.tolist()
    is_idle = not axes and call.get("noop_with_empty_axes")
    return [] if is_idle else [_kernel("mean", call[0], axis=axes, keepdims=call.get("keepdims", 1))]


def _resize(call: TypedPrimitive) -> list[KernelCall]:
    call.require(antialias=0, exclude_outside=0, keep_aspect_ratio_policy="stretch")
    result, mode = call.primitive.outputs[0], call.get("mode", "nearest")
    old = call.sizes(call[0])
    new = call.sizes(result)
    coordinates = call.get("coordinate_transformation_mode", "half_pixel")
    coordinates = "half_pixel" if coordinates == "pytorch_half_pixel" and min(new) > 1 else coordinates
    scales = None if call[3] else call.setting(2, "scales")
    is_exact = scales is None or np.allclose(np.multiply(old, scales[-len(old) :]), new)
    is_usual = (
        coordinates in ("asymmetric", "half_pixel", "align_corners") and mode != "cubic" and call.primitive.opset > 10
    )
    if not (is_exact and is_usual and len(new) <= 3 and call.shape(call[0])[1] == call.shape(result)[1]):
        raise CannotLower("no kernel there samples as it does")
    settings = {"method": "linear" if mode == "linear" else "nearest_neighbor", "layout": f"NC{'DHW'[-len(new) :]}"}
    settings |= {
        "coordinate_transformation_mode": coordinates,
        "rounding_method": call.get("nearest_mode", "round_prefer_floor"),
    }
    return [_kernel(f"image.resize{len(new)}d", call[0], size=new, **settings)]


def _split(call: TypedPrimitive) -> list[KernelCall]:
    sizes = [call.shape(name)[call.get("axis", 0)] for name in call.primitive.outputs]
    if not all(isinstance(size, int) for size in sizes):
        raise CannotLower("the sizes of its pieces are free")
    cuts = np.cumsum(np.array(sizes[:-1])).tolist()
    return [_kernel("split", call[0], axis=call.get("axis", 0), indices_or_sections=cuts, mode="indices")]


def _unchanged(call: TypedPrimitive) -> list[KernelCall]:
    kinds = [call.known.types.get(name) for name in (call[0], call.primitive.outputs[0])]
    if call[2] or (call.primitive.op == "Cast" and (None in kinds or kinds[0] != kinds[1])):
        raise CannotLower(f"no kernel there computes {call.primitive.op}")
    return []


RULES: dict[str, Callable[[TypedPrimitive], list[KernelCall]]] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("Identity", "StopGradient", "Dropout", "Cast"), _unchanged),
    "Gemm": _gemm,
    "MaxPool": partial(_pooling, "max"),
    "AveragePool": partial(_pooling, "avg"),
    "GlobalAveragePool": lambda call: [
        _kernel("mean", call[0], axis=[*range(2, len(call.shape(call[0])))], keepdims=1)
    ],
    "BatchNormalization": partial(_norm, "nn.batch_norm"),
    "InstanceNormalization": partial(_norm, "nn.instance_norm"),
    "LeakyRelu": lambda call: [_kernel("nn.leaky_relu", call[0], alpha=call.get("alpha", 0.01))],
    "Clip": _clip,
    "Softmax": _softmax,
    "Concat": lambda call: [_kernel("concatenate", *call.primitive.inputs, axis=call.get("axis"))],
    "Transpose": lambda call: [_kernel("transpose", call[0], axes=call.get("perm", ()))],
    "ReduceMean": _mean,
    "Resize": _resize,
    "Split": _split,
}
