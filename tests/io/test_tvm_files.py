"""TVM's own files against TVM's own answers, and files that are wrong."""

import codecs
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from file_system import QUESTION_MARK

from netloupe.io import FormatError, load, save

RUNNABLE = [
    *("relay_cnn3d", "relay_ndhwc", "relay_dnnl_fused2d", "relay_dnnl_fused3d", "relay_split_short_spelling"),
    *("relax_unet3d", "relax_dnnl_fused2d"),
]


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def strip_inferable(document):
    for key in ("arg_nodes", "node_row_ptr"):
        del document[key]
    for node in document["nodes"]:
        for key in ("shape", "dtype", "num_inputs", "num_outputs"):
            node["attrs"].pop(key, None)


@pytest.mark.parametrize("name", RUNNABLE)
def test_graphs_give_tvms_outputs(case, run, name):
    files = case(f"tvm-json/{name}")
    outputs = run(load(files.path), files.arrays("inputs"))
    for key, want in files.arrays("outputs").items():
        np.testing.assert_allclose(outputs[key], want, atol=1e-4 * np.abs(want).max(), strict=True)


@pytest.mark.parametrize("name", ["relay_cnn3d", "relay_dnnl_fused3d", "relax_unet3d"])
def test_graphs_run_without_any_declared_type(case, run, name):
    files = case(f"tvm-json/{name}")
    rewrite(files.path, strip_inferable)
    want = files.arrays("outputs")["output_0"]
    got = run(load(files.path), files.arrays("inputs"))["output_0"]
    np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max(), strict=True)


@pytest.mark.parametrize("name", ["params_dtypes", "executor_split", "relay_cnn3d"])
def test_tensors_are_read_and_written_back_byte_for_byte(case, name, tmp_path):
    files = case(f"tvm-json/{name}")
    model = load(files.path)
    for key, want in files.arrays("tensors").items():
        got = model.tensors[key].read()
        assert got.flags.aligned
        np.testing.assert_array_equal(got.astype(want.dtype), want, strict=True)
    for path in save(model, tmp_path / files.path.name):
        assert path.read_bytes() == (files.folder / path.name).read_bytes()


def test_nodes_keep_the_files_names_and_attributes(case):
    graph = load(case("tvm-json/relay_cnn3d").path).graph
    convolution, norm = graph.by_name["nn.conv3d_2"], graph.by_name["nn.batch_norm_9"]
    assert (convolution.op, convolution.attributes["strides"]) == ("nn.conv3d", (1, 1, 1))
    assert norm.outputs == ("nn.batch_norm_9", "nn.batch_norm_9:1", "nn.batch_norm_9:2")
    assert graph.fixed & set(norm.inputs) == set(norm.inputs[3:])


def test_an_executor_graph_is_shown_with_its_types_but_cannot_run(case):
    graph = load(case("tvm-json/executor_split").path).graph
    assert (graph.inputs, graph.weights) == (("left", "right"), ("p0", "p1", "p2", "p3"))
    assert graph.types["tvmgen_default_fused_split:2"].shape == (2, 4, 4, 6, 5)
    assert all("viewed but not run" in node.problem for node in graph.nodes)


def test_a_graph_without_weights_opens_and_says_so(case):
    files = case("tvm-json/relay_cnn3d")
    files.path.with_suffix(".params").unlink()
    model = load(files.path)
    assert set(model.missing_weights) == set(files.arrays("tensors"))
    assert model.missing_weights[0] in model.notes[0]


def test_an_input_that_the_weights_file_holds_becomes_a_weight(case, checkpoint):
    files = case("tvm-json/relax_dnnl_fused2d")
    first, *others = load(files.path).graph.inputs
    graph = load(files.path, checkpoint({name: files.arrays("inputs")[name] for name in others})).graph
    assert (graph.inputs, graph.weights) == ((first,), tuple(others))


def test_empty_names_are_told_apart(case):
    files = case("tvm-json/relay_dnnl_fused2d")
    rewrite(files.path, lambda document: [node.update(name="") for node in document["nodes"] if node["op"] != "kernel"])
    graph = load(files.path).graph
    assert (graph.inputs, graph.weights[:2]) == (("input_0",), ("const_1", "const_2"))


def test_a_label_names_a_node_and_gives_its_scope(typed):
    node = typed([("nn.relu", [0], {"label": "encoder.0.relu"})]).graph.nodes[0]
    assert (node.name, node.op, node.scope, node.attributes) == ("encoder.0.relu", "nn.relu", ("encoder", "0"), {})


def test_windows_text_and_odd_paths(case, contents, tmp_path):
    files = case("tvm-json/relay_cnn3d")
    folder = tmp_path / f"my módels #1 {QUESTION_MARK}50%20"
    folder.mkdir()
    (folder / "NET.JSON").write_bytes(codecs.BOM_UTF8 + files.path.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "NET.PARAMS").write_bytes(files.path.with_suffix(".params").read_bytes())
    save(load(folder / "NET.JSON"), folder / f"NET #2{QUESTION_MARK}.SQLITE")
    assert contents(load(folder / f"NET #2{QUESTION_MARK}.SQLITE")) == contents(load(files.path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda nodes: nodes[2]["inputs"].append([99, 0, 0]), r"node 2 \('nn.conv3d'\) refers to node 99"),
        (lambda nodes: nodes[4]["inputs"][0].__setitem__(1, 3), "reads 'nn.conv3d_2:3', which nothing provides"),
        (lambda nodes: nodes[2]["inputs"][0].__setitem__(0, 4), "cycle"),
        (lambda nodes: nodes[1]["attrs"].update(shape=[[[6, 2, 3, 3, 1]]]), "const_0' is 6×2×3×3×3, but"),
        (lambda nodes: nodes[1]["attrs"].update(dtype=[["int32"]]), "const_0' is float32, but the model needs int32"),
        (lambda nodes: nodes[2].update(op="Convolution"), "has the op 'Convolution'"),
        (lambda nodes: nodes[2].update(strides=[2, 2, 2]), "unknown key 'strides'"),
    ],
)
def test_a_broken_graph_is_refused_by_name(case, change, message):
    files = case("tvm-json/relay_cnn3d")
    rewrite(files.path, lambda document: change(document["nodes"]))
    with pytest.raises(FormatError, match=rf"model\.(json|params): .*{message}"):
        load(files.path)


@pytest.mark.parametrize(
    ("weight", "bias", "message"),
    [
        ((4, 2, 3, 3), (4,), "'w' is 4×2×3×3"),
        ((4, 3, 3, 3, 3), (4,), "'w' is 4×3"),
        ((4, 2, 3, 3, 3), (5,), "'b' is 5"),
    ],
)
def test_a_misshapen_weight_is_found_without_declared_shapes(typed, weight, bias, message):
    weights = {"w": np.zeros(weight, np.float32), "b": np.zeros(bias, np.float32)}
    with pytest.raises(FormatError, match=f"tensor {message}"):
        typed([("nn.conv3d", [0, 1, 2], {})], weights, shape=[1, 2, -1, -1, -1])


def test_the_manuals_example_runs(tmp_path, checkpoint, run):
    manual = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text(encoding="utf-8")
    (tmp_path / "net.json").write_text(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    random = np.random.default_rng(0)
    weight, bias, x = (random.standard_normal(shape, np.float32) for shape in ((4, 1, 3, 3, 3), 4, (1, 1, 4, 6, 8)))
    model = load(tmp_path / "net.json", checkpoint({"__net__[t-0-0]": weight, "__net__[t-0-1]": bias}))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0, 0], 1), (3, 3, 3))
    hidden = np.maximum(np.einsum("dhwijk,oijk->odhw", windows, weight[:, 0]) + bias[:, None, None, None], 0)
    want = hidden.reshape(1, 4, 2, 2, 3, 2, 4, 2).max(axis=(3, 5, 7))
    np.testing.assert_allclose(run(model, {"scan": x})["output_0"], want, atol=1e-4)


def test_opening_a_json_graph_and_a_checkpoint_imports_nothing_slow(typed):
    path = typed([("add", [0, 1], {})], {"w": np.ones(2, np.float32)}).path
    script = "import sys, netloupe.io; netloupe.io.load(*sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-P", "-c", script, path, path.with_name("weights.ckpt")]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"onnx", "numba", "nibabel", "PIL", "PySide6"} & set(modules)
