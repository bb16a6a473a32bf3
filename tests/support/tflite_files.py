"""Small .tflite files, and networks written both so and as ONNX with the channels first."""

import struct

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netloupe.io.formats.tflite.schema import OPERATORS, SCHEMA


class Subgraph:
    def __init__(self, file):
        self.file, self.tensors, self.operators, self.inputs, self.outputs = file, [], [], [], []

    def tensor(self, shape, type="float32", **fields):
        name = f"t{self.file.subgraphs.index(self)}_{len(self.tensors)}"
        self.tensors.append({"shape": list(shape), "type": type, "name": name, **fields})
        return len(self.tensors) - 1

    def input(self, shape, type="float32", **fields):
        self.inputs.append(self.tensor(shape, type, **fields))
        return self.inputs[-1]

    def constant(self, array, **fields):
        """Equal ones share a buffer, as the converter has them."""
        array = np.asarray(array, np.int32 if isinstance(array, list) else None)
        return self.tensor(
            **{"shape": array.shape, "type": array.dtype.name, "buffer": self.file.buffer(array)} | fields
        )

    def __call__(self, op, inputs, output, kind=None, **options):
        """`output` is a tensor or a shape. An input is a tensor, or the values of a constant."""
        output = output if isinstance(output, int) else self.tensor(output)
        inputs = [each if isinstance(each, int) else self.constant(each) for each in inputs]
        operator = {"opcode_index": len(self.file.codes), "inputs": inputs, "outputs": [output]}
        self.file.codes.append(
            {"builtin_code": OPERATORS.index(op), "deprecated_builtin_code": min(OPERATORS.index(op), 127)}
        )
        self.operators.append(operator | ({"options_type": f"{kind}Options", "options": options} if kind else {}))
        self.outputs = [output]
        return output


class File:
    def __init__(self):
        self.subgraphs, self.codes, self.buffers, self.fields = [], [], [b""], {}

    def subgraph(self):
        self.subgraphs.append(Subgraph(self))
        return self.subgraphs[-1]

    def buffer(self, data):
        if (data := data if isinstance(data, bytes) else data.tobytes()) not in self.buffers:
            self.buffers.append(data)
        return self.buffers.index(data)

    def write(self, path, apart_from=None):
        """The buffers may follow the FlatBuffer from some place on, as in a file of over 2 GB."""
        buffers, tail = [{"data": np.frombuffer(each, np.uint8)} for each in self.buffers], b""
        for index, data in enumerate(self.buffers if apart_from else ()):
            buffers[index], tail = {"offset": apart_from + len(tail), "size": len(data)}, tail + data
        model = {"version": 3, "operator_codes": self.codes, "subgraphs": list(map(vars, self.subgraphs))}
        data = SCHEMA.encode(model | {"buffers": buffers} | self.fields, "Model")
        data = struct.pack("<I4s", struct.unpack_from("<I", data)[0] + 8, b"TFL3") + data
        path.write_bytes(data.ljust(apart_from or 0, b"\0") + tail)
        return path


class Twins:
    """A value is a tensor of the subgraph, whose name it has in ONNX too."""

    def __init__(self, shape):
        self.file, self.nodes, self.weights, self.random = File(), [], [], np.random.default_rng(0)
        self.graph = self.file.subgraph()
        self.x = self.graph.input(shape)

    def shape(self, x):
        return self.graph.tensors[x]["shape"]

    def name(self, x):
        return self.graph.tensors[x]["name"]

    def onnx(self, op, inputs, y, is_rectified=False, **attributes):
        names = [self.name(each) if isinstance(each, int) else f"{self.name(y)}.{n}" for n, each in enumerate(inputs)]
        self.weights += [
            numpy_helper.from_array(*each) for each in zip(inputs, names, strict=True) if not isinstance(each[0], int)
        ]
        self.nodes.append(helper.make_node(op, names, [self.name(y) + ".sum" * is_rectified], **attributes))
        self.nodes += [helper.make_node("Relu", [f"{self.name(y)}.sum"], [self.name(y)])] * is_rectified
        return y

    def filters(self, outputs, inputs, size, n):
        weight = self.random.standard_normal((outputs, inputs, *[size] * n)) / (inputs * size**n) ** 0.5
        return np.float32(weight), self.random.standard_normal(outputs, np.float32) / 10

    def conv(self, x, outputs, size, stride=1, relu=True):
        """Depthwise if it has no `outputs`. With a stride, it pads in an operator of its own."""
        (batch, *sides, channels), given, half = self.shape(x), x, size // 2
        weight, bias = self.filters(outputs or channels, channels if outputs else 1, size, n := len(sides))
        if stride > 1:
            x = self.graph(
                "PAD",
                [x, [[0, 0], *[[half, half]] * n, [0, 0]]],
                (batch, *(each + 2 * half for each in sides), channels),
            )
        op, kind, order = (
            ("CONV_2D", "Conv2D", (0, 2, 3, 1)) if outputs else ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 2, 3, 0))
        )
        op, kind, order = ("CONV_3D", "Conv3D", (2, 3, 4, 1, 0)) if n == 3 else (op, kind, order)
        shape, options = (
            (batch, *(each // stride for each in sides), len(bias)),
            _options(stride, relu, "VALID" if stride > 1 else "SAME"),
        )
        y = self.graph(op, [x, weight.transpose(order), bias], shape, kind, **options)
        window = {"strides": [stride] * n, "pads": [half] * 2 * n, "group": 1 if outputs else channels}
        return self.onnx("Conv", [given, weight, bias], y, relu, **window)

    def up(self, x, outputs):
        batch, *sides, channels = self.shape(x)
        (weight, bias), shape = (
            self.filters(outputs, channels, 2, n := len(sides)),
            [batch, *(2 * each for each in sides), outputs],
        )
        op, kind, order = (
            ("TRANSPOSE_CONV", "TransposeConv", (0, 2, 3, 1))
            if n == 2
            else ("CONV_3D_TRANSPOSE", "Conv3D", (2, 3, 4, 0, 1))
        )
        y = self.graph(op, [shape, weight.transpose(order), x, bias], shape, kind, **_options(2, False, "SAME"))
        return self.onnx("ConvTranspose", [x, weight.swapaxes(0, 1), bias], y, strides=[2] * n)

    def pool(self, x):
        batch, height, width, channels = self.shape(x)
        options = _options(2, False, "VALID") | {"filter_width": 2, "filter_height": 2}
        y = self.graph("MAX_POOL_2D", [x], (batch, height // 2, width // 2, channels), "Pool2D", **options)
        return self.onnx("MaxPool", [x], y, kernel_shape=[2, 2], strides=[2, 2])

    def gate(self, x):
        shape = (self.shape(x)[0], 1, 1, self.shape(x)[-1])
        mean = self.onnx("GlobalAveragePool", [x], self.graph("MEAN", [x, [1, 2]], shape, "Reducer", keep_dims=True))
        share = self.onnx(
            "Sigmoid", [scores := self.conv(mean, shape[-1], 1, relu=False)], self.graph("LOGISTIC", [scores], shape)
        )
        return self.onnx("Mul", [x, share], self.graph("MUL", [x, share], self.shape(x)))

    def add(self, x, y):
        return self.onnx("Add", [x, y], self.graph("ADD", [x, y], self.shape(x)))

    def join(self, x, y):
        shape = (*self.shape(x)[:-1], self.shape(x)[-1] + self.shape(y)[-1])
        return self.onnx("Concat", [x, y], self.graph("CONCATENATION", [x, y], shape, "Concatenation", axis=-1), axis=1)

    def write(self, folder):
        """The two files, each with its inputs."""
        x = self.random.standard_normal(self.shape(self.x), np.float32)
        first, name = np.ascontiguousarray(np.moveaxis(x, -1, 1)), self.name(self.x)
        ends = [
            [helper.make_tensor_value_info(*each)]
            for each in (
                (name, onnx.TensorProto.FLOAT, first.shape),
                (self.name(self.graph.outputs[0]), onnx.TensorProto.FLOAT, None),
            )
        ]
        graph = helper.make_graph(self.nodes, "twin", *ends, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), folder / "twin.onnx")
        return {self.file.write(folder / "twin.tflite"): {name: x}, folder / "twin.onnx": {name: first}}


def _options(stride, relu, padding):
    activation = {"fused_activation_function": "RELU" if relu else "NONE"}
    return {"padding": padding, "stride_d": stride, "stride_h": stride, "stride_w": stride, **activation}


def mobile_net(side, widths):
    x = (net := Twins((1, side, side, 3))).conv(net.x, widths[0], 3, 2)
    for width in widths:
        x = net.conv(net.conv(net.conv(x, 4 * width, 1), None, 3, 2), width, 1, relu=False)
        x = net.add(x, net.conv(net.gate(net.conv(net.conv(x, 4 * width, 1), None, 3)), width, 1, relu=False))
    return net


def unet(sides, widths):
    x, skips = (net := Twins((1, *sides, 1))).x, []
    for width in widths:
        skips.append(x := net.conv(net.conv(x, width, 3), width, 3))
        x = net.pool(x) if len(sides) == 2 else net.conv(x, width, 3, 2)
    for width, skip in zip(widths[::-1], skips[::-1], strict=True):
        x = net.conv(net.join(net.up(x, width), skip), width, 3)
    net.conv(x, 2, 1, relu=False)
    return net
