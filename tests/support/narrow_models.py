"""Small float models with one layer that quantises badly, and their narrow forms as ONNX Runtime's tools write them."""

import logging

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

CULPRIT = "second"


def write(path, nodes, weights, shape, result, opset=17):
    """Each node is its operator, name, inputs and perhaps attributes. Its result is called after it."""
    stored = {name: np.float32(each) if np.asarray(each).dtype == float else each for name, each in weights.items()}
    names = {name: f"{name}_out" for _, name, *_ in nodes} | {nodes[-1][1]: "y"}
    protos = [
        helper.make_node(op, [names.get(each, each) for each in inputs.split()], [names[name]], name, **dict(*rest))
        for op, name, inputs, *rest in nodes
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, each)] for name, each in (("x", shape), ("y", result))
    ]
    graph = helper.make_graph(
        protos, "net", *ends, [numpy_helper.from_array(np.asarray(a), n) for n, a in stored.items()]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)
    return path


def images(seed=0):
    return {"x": np.random.default_rng(seed).normal(size=(4, 3, 12, 12)).astype(np.float32)}


def rows(seed=0):
    return {"x": np.random.default_rng(seed).normal(size=(24, 32)).astype(np.float32)}


def cnn(path, seed=0, activation="Relu"):
    """A weight of the second convolution is huge, and reads a channel that is always zero."""
    random = np.random.default_rng(seed)
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (8, 8, 1, 1), "w4": (10, 288)}
    weights = {name: random.normal(size=each) / np.sqrt(np.prod(each[1:])) for name, each in shapes.items()}
    weights |= {f"b{n}": random.normal(size=len(weights[f"w{n}"])) / 4 for n in "1234"}
    weights["w1"][0], weights["b1"][0], weights["w2"][:, 0, 0, 0] = 0, -1, 30
    nodes = [
        ("Conv", "first", "x w1 b1", {"pads": [1] * 4}),
        ("Relu", "relu1", "first"),
        ("MaxPool", "pool", "relu1", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Conv", "second", "pool w2 b2", {"pads": [1] * 4}),
        (activation, "relu2", "second"),
        ("Conv", "third", "relu2 w3 b3"),
        ("Add", "skip", "third pool"),
        ("Relu", "relu3", "skip"),
        ("Flatten", "flat", "relu3"),
        ("Gemm", "head", "flat w4 b4", {"transB": 1}),
    ]
    return write(path, nodes, weights, ["n", 3, 12, 12], ["n", 10])


def mlp(path, seed=0, opset=17, hot=1.0):
    """The same for a matrix. `hot` scales what the normalisation squares."""
    random = np.random.default_rng(seed)
    weights = {f"w{n}": random.normal(size=(32, 32)) / 6 for n in "123"} | {
        f"b{n}": random.normal(size=32) / 4 for n in "12"
    }
    weights["w1"][:, 0], weights["b1"][0], weights["w2"][0] = 0, -1, 30 if hot == 1 else 0
    weights |= {"w2": weights["w2"] * hot, "tiny": 1e-12}
    mean = ("square", {"axes": [-1]}) if opset < 18 else ("square last",)
    nodes = [
        ("MatMul", "first", "x w1"),
        ("Add", "bias1", "first b1"),
        ("Relu", "relu", "bias1"),
        ("MatMul", "second", "relu w2"),
        ("Add", "bias2", "second b2"),
        ("Mul", "square", "bias2 bias2"),
        ("ReduceMean", "mean", *mean),
        ("Add", "guard", "mean tiny"),
        ("Sqrt", "root", "guard"),
        ("Div", "normal", "bias2 root"),
        ("MatMul", "third", "normal w3"),
    ]
    return write(path, nodes, weights | ({"last": np.int64([-1])} if opset >= 18 else {}), ["n", 32], ["n", 32], opset)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self._samples = iter([inputs, {"x": inputs["x"] * 1.5}])  # With room for other samples.

    def get_next(self):
        return next(self._samples, None)


def dynamic(wide, path, inputs=None):
    """Unsigned weights here and below: with signed ones, ONNX Runtime's sums saturate on some processors."""
    logging.disable(logging.WARNING)
    quantization.quantize_dynamic(wide, path, weight_type=QuantType.QUInt8)
    logging.disable(logging.NOTSET)
    return path


def qdq(wide, path, inputs, **options):
    logging.disable(logging.WARNING)
    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
    quantization.quantize_static(wide, path, _Reader(inputs), **types, **options)
    logging.disable(logging.NOTSET)
    return path


def symmetric(wide, path, inputs):
    """It keeps each Relu."""
    return qdq(wide, path, inputs, extra_options={"ActivationSymmetric": True, "DedicatedQDQPair": True})


def qoperator(wide, path, inputs):
    return qdq(wide, path, inputs, quant_format=QuantFormat.QOperator)


def four_bits(wide, path, inputs=None):
    """One block to a column. ONNX Runtime's own tool for this needs further packages."""
    model = onnx.load(wide)
    stored = {each.name: each for each in model.graph.initializer}
    for node in (each for each in model.graph.node if each.op_type == "MatMul"):
        weight = numpy_helper.to_array(stored[name := node.input[1]]).T
        scales = np.maximum(abs(weight).max(1), 1e-6) / 7
        codes = (np.rint(weight / scales[:, None]) + 8).astype(np.uint8)
        packed = (codes[:, ::2] | codes[:, 1::2] << 4)[:, None]
        model.graph.initializer.remove(stored[name])
        model.graph.initializer.extend(map(numpy_helper.from_array, (packed, scales), (f"{name}_Q4", f"{name}_scales")))
        inputs, sizes = [node.input[0], f"{name}_Q4", f"{name}_scales"], {"K": 32, "N": 32, "block_size": 32, "bits": 4}
        node.CopyFrom(
            helper.make_node("MatMulNBits", inputs, node.output, f"{node.name}_Q4", domain="com.microsoft", **sizes)
        )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return path


def anonymous(path):
    """Every name but those of the inputs and outputs goes."""
    model, names = onnx.load(path), {"x": "x", "y": "y", "": ""}
    for node in model.graph.node:
        node.name = ""
        for each in (node.input, node.output):
            each[:] = [names.setdefault(name, f"v{len(names)}") for name in each]
    for each in model.graph.initializer:
        each.name = names.setdefault(each.name, f"v{len(names)}")
    del model.graph.value_info[:]
    onnx.save(model, path)
    return path


def snr_in_onnxruntime(path, wide, inputs):
    """With its default optimisations, as deployed."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    ours, theirs = (
        np.float64(onnxruntime.InferenceSession(each, options).run(None, inputs)[0]) for each in (path, wide)
    )
    return 10 * np.log10((theirs**2).sum() / max(((ours - theirs) ** 2).sum(), 1e-30))
