"""A model of identical blocks, named as PyTorch's exporter names them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_blocks(path, count=8, *, wide=(), between=False):
    """Each block has a Split without a scope. Those in `wide` have wider weights. A Neg may stand `between` them."""
    generator, nodes, weights, x = np.random.default_rng(0), [], {}, "x"

    def add(op, name, *inputs, outputs=1, **attributes):
        made = [f"{name}_output_{number}" for number in range(outputs)]
        nodes.append(helper.make_node(op, inputs, made, name, **attributes))
        return made if made[1:] else made[0]

    x = add("Relu", "/stem/Relu", x)
    for number in range(count):
        at, width = f"/h.{number}", 6 if number in wide else 4
        up, down, bias = f"onnx::MatMul_{2 * number}", f"onnx::MatMul_{2 * number + 1}", f"h.{number}.mlp.up.bias"
        weights |= {bias: (2 * width,), up: (4, 2 * width), down: (width, 4)}
        y = add("Add", f"{at}/mlp/up/Add", add("MatMul", f"{at}/mlp/up/MatMul", x, up), bias)
        y = add(
            "Mul",
            f"{at}/mlp/Mul",
            *add("Split", f"Split_{number}", add("Tanh", f"{at}/mlp/Tanh", y), outputs=2, axis=1),
        )
        x = add("Add", f"{at}/Add", x, add("MatMul", f"{at}/mlp/down/MatMul", y, down))
        x = add("Neg", f"/Neg_{number}", x) if between else x
    x = add("Relu", "/head/Relu", x)
    arrays = [
        numpy_helper.from_array(generator.normal(size=shape).astype(np.float32), name)
        for name, shape in weights.items()
    ]
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [3, 4])] for name in ("x", x))
    graph = helper.make_graph(nodes, "blocks", inputs, outputs, arrays)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path
