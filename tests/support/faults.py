"""A small 3D network as an ONNX file, with a fault planted in it on request."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SHAPE = (1, 1, 6, 7, 8)
SCAN = np.random.default_rng(1).standard_normal(SHAPE).astype(np.float32)


def write_network(path, fault=None, renamed=False):
    """`nan` is in conv2's filter 1, `overflow` in conv1's output under float16, and `channel` is conv2's filter 2."""
    generator = np.random.default_rng(0)
    shapes = {"enc.conv1.weight": (4, 1, 3, 3, 3), "enc.scale": (4,), "enc.shift": (4,)}
    shapes |= {"dec.conv2.weight": (4, 4, 3, 3, 3), "dec.head.weight": (2, 4, 1, 1, 1)}
    weights = {name: generator.normal(0.1, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    weights["enc.scale"] += 1
    if fault == "nan":
        weights["dec.conv2.weight"][1, 2, 1, 1, 1] = np.nan
    elif fault == "overflow":
        weights["enc.conv1.weight"] *= 4e4
    elif fault == "channel":
        weights["dec.conv2.weight"][2] *= 1.2
    layers = [
        ("enc.conv1", "Conv", "x enc.conv1.weight", "c1"),
        ("enc.norm", "InstanceNormalization", "c1 enc.scale enc.shift", "n1"),
        ("enc.act", "Relu", "n1", "a1"),
        ("dec.conv2", "Conv", "a1 dec.conv2.weight", "c2"),
        ("dec.act", "Relu", "c2", "a2"),
        ("dec.head", "Conv", "a2 dec.head.weight", "y"),
    ]
    known = {"x": "x"}

    def name(old):
        return known.setdefault(old, f"t{len(known)}") if renamed else old

    nodes = [
        helper.make_node(
            op, list(map(name, reads.split())), [name(gives)], name(own), **{"pads": [1] * 6} if "conv" in own else {}
        )
        for own, op, reads, gives in layers
    ]
    x, y = (
        helper.make_tensor_value_info(name(each), TensorProto.FLOAT, shape)
        for each, shape in (("x", SHAPE), ("y", (1, 2, *SHAPE[2:])))
    )
    stored = [numpy_helper.from_array(array, name(each)) for each, array in weights.items()]
    graph = helper.make_graph(nodes, "net", [x], [y], stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
