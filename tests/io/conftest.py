import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TypeProto, helper, numpy_helper

from netloupe.engine import ArrayTensor, Model, Session
from netloupe.engine.model.names import UniqueNames
from netloupe.io import load, save
from netloupe.io.formats.onnx.export import node_protos

DATA = Path(__file__).parents[1] / "data"


class Case:
    """A private copy of a folder of tests/data."""

    def __init__(self, name, scratch):
        self.folder = shutil.copytree(DATA / name, scratch / name)
        self.path = self.folder / json.loads((self.folder / "case.json").read_text())["model"]

    def arrays(self, name):
        with np.load(self.folder / f"{name}.npz") as archive:
            return dict(archive)


@pytest.fixture
def case(tmp_path):
    return lambda name: Case(name, tmp_path)


@pytest.fixture
def contents():
    """A model's tensors in a form that compares bit for bit, order included."""

    def read(model):
        arrays = [(name, tensor.read()) for name, tensor in model.tensors.items()]
        return [(name, a.dtype, a.shape, a.tolist() if a.dtype == object else a.tobytes()) for name, a in arrays]

    return read


@pytest.fixture
def checkpoint(tmp_path):
    def write(arrays, name="weights.ckpt"):
        model = Model(None, {key: ArrayTensor.of(np.asarray(a)) for key, a in arrays.items()})
        save(model, tmp_path / name, overwrite=True)
        return tmp_path / name

    return write


@pytest.fixture
def typed(tmp_path, checkpoint):
    """Opens a graph typed with the least that will do: an input x, the weights, then kernels as (op, ids, attrs)."""

    def open_graph(kernels, weights=None, shape=None, heads=None, **top):
        nodes = [{"op": "input", "name": "x", "attrs": {} if shape is None else {"shape": list(shape)}}]
        nodes += [{"op": "const", "name": name} for name in weights or {}]
        nodes += [{"op": "kernel", "name": op, "inputs": ids, "attrs": attrs} for op, ids, attrs in kernels]
        path = tmp_path / "typed.json"
        path.write_text(json.dumps({"nodes": nodes, **({"heads": heads} if heads else {}), **top}))
        return load(path, checkpoint(weights) if weights else None)

    return open_graph


def run_lowerings_in_onnxruntime(model, inputs):
    graph = model.graph
    nodes = node_protos(graph, {}, UniqueNames(graph.values), {})
    opsets = {each.domain: each.opset for node in graph.nodes for each in node.lowering}
    feeds = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in inputs.items()
    ]
    results = [helper.make_value_info(name, TypeProto()) for name in graph.outputs.values()]
    weights = [numpy_helper.from_array(model.tensors[name].read(), name) for name in graph.weights]
    proto = helper.make_model(
        helper.make_graph(nodes, "lowered", feeds, results, weights),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        ir_version=10,
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    outputs = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)
    return dict(zip(graph.outputs, outputs, strict=True))


@pytest.fixture(params=["onnxruntime", "engine"])
def run(request):
    """onnxruntime shows that a lowering means the right thing, and the engine that it can run it."""
    if request.param == "engine":
        return lambda model, inputs: Session(model, threads=1).run(inputs)
    return run_lowerings_in_onnxruntime
