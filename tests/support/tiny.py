"""ONNX models of a few nodes, and the command, for tests of what happens to files."""

import shlex

import numpy as np
import onnx
from click.testing import CliRunner
from onnx import helper, numpy_helper

from netloupe.cli import main

node = helper.make_node


def write_onnx(path, nodes, inputs, weights=None, outputs=("y",), **saving):
    """`inputs` are arrays, which give the types."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "tiny", declared, list(map(helper.make_empty_tensor_value_info, outputs)), stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9), path, **saving)
    return path


def two_layers(path="m.onnx", dtype=np.float32, **saving):
    """y = x a b"""
    random = np.random.default_rng(0)
    weights = {name: random.normal(size=(4, 4)).astype(dtype) for name in "ab"}
    nodes = [node("MatMul", ["x", "a"], ["h"]), node("MatMul", ["h", "b"], ["y"])]
    return write_onnx(path, nodes, {"x": np.zeros((1, 4), dtype)}, weights, **saving)


def netloupe(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())
