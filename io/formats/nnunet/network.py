"""The graph of a plain or residual U-Net, with a node for each of PyTorch's modules, under that module's name."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from netloupe.engine import Graph, Node, ValueType
from netloupe.engine.model.graph import GraphSource, Primitive
from netloupe.engine.pipeline import serializing
from netloupe.io.errors import FormatError
from netloupe.io.lowering.names import scope_of

INPUT, OUTPUT = "input", "logits"
ACTIVATIONS = {"LeakyReLU": "LeakyRelu", "ReLU": "Relu", "GELU": "Gelu", "ELU": "Elu", "Mish": "Mish", "": ""}
MAX_STAGES, MAX_BLOCKS, MAX_WIDTH, MAX_KERNEL = 16, 64, 1 << 16, 63
FLOAT = np.dtype(np.float32)
Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Architecture:
    """Projects store this."""

    channels: int
    heads: int
    features: Sizes
    kernels: tuple[Sizes, ...]
    strides: tuple[Sizes, ...]
    encoder: Sizes
    """The units of each stage, or its residual blocks."""
    decoder: Sizes
    stem: int
    """The width of a residual encoder's stem, or 0 for a plain encoder."""
    bias: bool
    norm: Literal["InstanceNorm", "BatchNorm", ""]
    epsilon: float
    affine: bool
    activation: str
    slope: float

    def __post_init__(self) -> None:
        stages, windows = len(self.features), (*self.kernels, *self.strides)
        if {len(self.kernels), len(self.strides), len(self.encoder), len(self.decoder) + 1} != {stages}:
            raise ValueError("its lists are not all of the same number of stages")
        if {len(each) for each in windows} not in ({2}, {3}) or self.activation not in ACTIVATIONS:
            raise ValueError("it needs a known activation, and two or three axes in every kernel and stride")
        ranges = {
            "stages": ([stages - 1], MAX_STAGES),
            "blocks in a stage": ([*self.encoder, *self.decoder], MAX_BLOCKS),
            "channels": ([self.channels, self.heads, *self.features, self.stem or 1], MAX_WIDTH),
            "voxels along a kernel or a stride": ([size for each in windows for size in each], MAX_KERNEL),
        }
        for what, (numbers, most) in ranges.items():
            if not all(1 <= number <= most for number in numbers):
                raise ValueError(f"it must have from 1 to {most:,} {what}")

    @classmethod
    def from_json(cls, data: Any) -> "Architecture":
        try:
            architecture: Architecture = serializing.decoded(data, cls)
        except ValueError as error:
            raise FormatError(f"its architecture cannot be built: {error}") from error
        return architecture

    def to_json(self) -> Any:
        return serializing.encoded(self, Architecture)


def build_graph(architecture: Architecture, source: GraphSource) -> Graph:
    network = _Network(architecture)
    space = ("depth", "height", "width")[-network.rank :]
    used = [name for node in network.nodes for name in node.inputs if name in network.weights]
    types = {name: ValueType(FLOAT, network.weights[name]) for name in used}
    types[INPUT] = ValueType(FLOAT, ("batch", architecture.channels, *space))
    types[OUTPUT] = ValueType(FLOAT, ("batch", architecture.heads, *[None] * network.rank))
    fixed = frozenset(name for name in used if ".running_" in name)
    return Graph(tuple(network.nodes), (INPUT,), {OUTPUT: OUTPUT}, tuple(used), fixed, types, source=source)


def weight_shapes(architecture: Architecture) -> dict[str, Sizes]:
    """Also of those that the graph does not read, such as the heads of deep supervision."""
    return _Network(architecture).weights


class _Network:
    def __init__(self, architecture: Architecture) -> None:
        self.nodes: list[Node] = []
        self.weights: dict[str, Sizes] = {}
        self.rank = len(architecture.kernels[0])
        self._plan, self._ones, self._widths = architecture, (1,) * self.rank, {INPUT: architecture.channels}
        self._decode(self._encode())

    def _encode(self) -> list[str]:
        plan, x, skips = self._plan, INPUT, []
        if plan.stem:
            x = self._unit("encoder.stem.convs.0", x, plan.stem, plan.kernels[0], self._ones)
        for stage, count in enumerate(plan.encoder):
            for j in range(count):
                sizes = plan.features[stage], plan.kernels[stage], self._ones if j else plan.strides[stage]
                if plan.stem:
                    x = self._block(f"encoder.stages.{stage}.blocks.{j}", x, *sizes)
                else:
                    x = self._unit(f"encoder.stages.{stage}.0.convs.{j}", x, *sizes)
            skips.append(x)
        return skips

    def _decode(self, skips: list[str]) -> None:
        plan, x = self._plan, skips.pop()
        for stage, count in enumerate(plan.decoder):
            skip = skips.pop()
            width, stride, name = self._widths[skip], plan.strides[len(skips) + 1], f"decoder.transpconvs.{stage}"
            weights = self._layer(name, (self._widths[x], width, *stride), width if plan.bias else 0)
            window = {"kernel_shape": stride, "strides": stride}
            x = self._add(name, f"ConvTranspose{self.rank}d", "ConvTranspose", (x, *weights), width, window)
            x = self._add(f"decoder.stages.{stage}.cat", "cat", "Concat", (x, skip), 2 * width, {"axis": 1})
            for j in range(count):
                x = self._unit(f"decoder.stages.{stage}.convs.{j}", x, width, plan.kernels[len(skips)], self._ones)
            head = f"decoder.seg_layers.{stage}"
            weights = self._layer(head, (plan.heads, width, *self._ones), plan.heads)
        self._add(head, f"Conv{self.rank}d", "Conv", (x, *weights), plan.heads, {"kernel_shape": self._ones}, OUTPUT)

    def _block(self, name: str, x: str, width: int, kernel: Sizes, stride: Sizes) -> str:
        y = self._unit(f"{name}.conv1", x, width, kernel, stride)
        y = self._normed(f"{name}.conv2", y, width, kernel, self._ones, self._plan.bias)
        if is_strided := stride != self._ones:
            window = {"kernel_shape": stride, "strides": stride}
            x = self._add(f"{name}.skip.0", f"AvgPool{self.rank}d", "AveragePool", (x,), self._widths[x], window)
        if self._widths[x] != width:
            x = self._normed(f"{name}.skip.{int(is_strided)}", x, width, self._ones, self._ones, bias=False)
        return self._activated(f"{name}.nonlin2", self._add(f"{name}.add", "add", "Add", (y, x), width, {}))

    def _unit(self, name: str, x: str, width: int, kernel: Sizes, stride: Sizes) -> str:
        return self._activated(f"{name}.nonlin", self._normed(name, x, width, kernel, stride, self._plan.bias))

    def _normed(self, name: str, x: str, width: int, kernel: Sizes, stride: Sizes, bias: bool) -> str:
        plan, norm = self._plan, f"{name}.norm"
        weights = self._layer(f"{name}.conv", (width, self._widths[x], *kernel), width if bias else 0)
        window = {"kernel_shape": kernel, "strides": stride, "pads": tuple((size - 1) // 2 for size in kernel) * 2}
        x = self._add(f"{name}.conv", f"Conv{self.rank}d", "Conv", (x, *weights), width, window)
        if not plan.norm:
            return x
        weights = self._layer(norm, (width,), width) if plan.affine else []
        constants = () if plan.affine else tuple(_filled(f"{norm}/Constant_{each}", width, each) for each in (1, 0))
        statistics = [f"{norm}.running_mean", f"{norm}.running_var"] if plan.norm == "BatchNorm" else []
        if statistics:
            self.weights |= dict.fromkeys(statistics, (width,)) | {f"{norm}.num_batches_tracked": ()}
        op, inputs = f"{plan.norm}{self.rank}d", (x, *weights, *statistics)
        return self._add(norm, op, f"{plan.norm}alization", inputs, width, {"epsilon": plan.epsilon}, "", constants)

    def _activated(self, name: str, x: str) -> str:
        kind = self._plan.activation
        attributes = {"alpha": self._plan.slope} if kind == "LeakyReLU" else {}
        return self._add(name, kind, ACTIVATIONS[kind], (x,), self._widths[x], attributes) if kind else x

    def _layer(self, name: str, shape: Sizes, biases: int) -> list[str]:
        own = {f"{name}.weight": shape} | ({f"{name}.bias": (biases,)} if biases else {})
        self.weights |= own
        return list(own)

    def _add(
        self,
        name: str,
        op: str,
        primitive: str,
        inputs: tuple[str, ...],
        width: int,
        attributes: dict[str, Any],
        output: str = "",
        constants: tuple[Primitive, ...] = (),
    ) -> str:
        """The `constants` are the primitive's inputs after the first."""
        outputs, reads = (output or name,), (inputs[0], *(each.outputs[0] for each in constants), *inputs[1:])
        lowering = (*constants, Primitive(primitive, reads, outputs, attributes))
        self.nodes.append(Node(name, op, inputs, outputs, attributes, lowering, scope=scope_of(name)))
        self._widths[outputs[0]] = width
        return outputs[0]


def _filled(name: str, size: int, value: float) -> Primitive:
    return Primitive("Constant", (), (name,), {"value": np.full(size, value, FLOAT)})
