"""Picking a model by its key, storing one under a key, and ccv's own networks run that way."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from netloupe.engine import ArrayTensor, Session
from netloupe.engine.model.model import TrainingState
from netloupe.io import FormatError, load, save
from netloupe.io.editing import edit

W = np.float32([1, 2, 3])


def stored_names(path):
    with closing(sqlite3.connect(path)) as connection:
        return [name for (name,) in connection.execute("SELECT name FROM tensors ORDER BY rowid")]


def graph_of(network, layout):
    """The JSON graph of a case's `network`, with its tensors named as ccv names them."""
    nodes, seen = [{"op": "input", "name": "x"}], Counter()

    def add(op, tensors=(), **attrs):
        inputs = list(range(len(nodes) - 1, len(nodes) + len(tensors)))
        nodes.extend({"op": "const", "name": name} for name in tensors)
        nodes.append({"op": "kernel", "name": op, "inputs": inputs, "attrs": attrs})

    def visit(layer, path):
        op, name = layer["op"], layer.get("name")
        if name or op in ("conv", "batch_norm", "dense"):
            seen[path, name] += 1
            path += f"{f'-{name}' if name else ''}-{seen[path, name] - 1}"
        parameters = [f"t{path}-{i}" for i in range(1 + layer.get("bias", True))]
        if op == "conv":
            layouts = {"data_layout": layout, "kernel_layout": {"NHWC": "OHWI", "NCHW": "OIHW"}[layout]}
            add("nn.conv2d", parameters, strides=layer["stride"], padding=layer["pad"], **layouts)
        elif op == "batch_norm":
            internals = [f"r{path}-{i}(0)" for i in range(2)]
            add("ccv.batch_norm", parameters + internals, axis=layout.index("C"), epsilon=layer["epsilon"])
        elif op == "dense":
            add("nn.dense", parameters)
        elif op != "sequential":
            add({"relu": "nn.relu", "flatten": "nn.batch_flatten"}[op])
        for child in layer.get("layers", ()):
            visit(child, path)

    visit(network, "")
    return {"nodes": nodes}


@pytest.fixture
def graph(tmp_path):
    nodes = [{"op": "input", "name": "x"}, {"op": "const", "name": "w", "attrs": {"shape": [3]}}]
    nodes += [{"op": "kernel", "name": "multiply", "inputs": [0, 1]}]
    (tmp_path / "net.json").write_text(json.dumps({"nodes": nodes}))
    return tmp_path / "net.json"


@pytest.mark.parametrize("name", ["cnnp_named", "cnnp_nchw", "cnnp_unnamed"])
def test_a_ccv_network_gives_ccvs_output_also_as_a_keyed_and_zipped_project(case, tmp_path, name):
    files = case(f"ccv/{name}")
    spec, forward = json.loads((files.folder / "case.json").read_text()), files.arrays("forward")
    (tmp_path / "net.json").write_text(json.dumps(graph_of(spec["network"], spec["input_format"])))
    model = load(tmp_path / "net.json", files.path, spec["model_key"])
    save(model, project := tmp_path / "project.sqlite", key="other", codec="zip")
    assert stored_names(project) == [f"__other__[{name}]" for name in model.tensors]
    for each in (model, load(project), load(project, key="other"), load(tmp_path / "net.json", project, "other")):
        assert not each.notes
        [output] = Session(each, threads=1).run({"x": forward["input"]}).values()
        np.testing.assert_allclose(output, forward["output"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("file", "stored", "key"),
    [("a.ckpt", "__unet__[w]", "unet"), ("a.safetensors", "state_dict.module.w", "state_dict.module")],
)
def test_the_suggested_key_binds_and_a_save_keeps_the_rest_of_the_file(graph, checkpoint, file, stored, key):
    weights = checkpoint({stored: W, "__vae__[v]": -W}, file)
    assert any(words in load(graph, weights).notes[0] for words in (f"pass --key {key}.", f"the prefix '{key}.'"))
    model = load(graph, weights, key)
    assert list(model.tensors) == ["w"]
    model.edit("w", 7)
    save(model, graph)
    saved = {name: tensor.read().tolist() for name, tensor in load(weights).tensors.items()}
    assert saved == {stored: [7, 7, 7], "__vae__[v]": [-1, -2, -3]}


def test_a_project_keeps_its_key_its_minimizer_and_the_right_one_of_two_namesakes(graph, checkpoint, tmp_path):
    model = load(graph, checkpoint({"__a__[w]": W, "w": -W}), "a")
    model.commit("Train", {}, TrainingState({"name": "sgd"}, 1, {"w": {"m": ArrayTensor.of(W)}}))
    for _ in range(2):
        save(model, project := tmp_path / "project.sqlite")
        model = load(project)
        assert (stored_names(project), list(model.training.auxiliary)) == (["__a__[w]", "w"], ["w"])
        np.testing.assert_array_equal(model.tensors["w"].read(), W)


def test_a_wrong_key_is_refused_with_the_right_ones(graph, checkpoint):
    with pytest.raises(FormatError, match="key 'unet'. It has 'a', 'b'"):  # noqa: RUF043
        load(graph, checkpoint({"__a__[w]": W, "__b__[w]": W}), "unet")


def test_a_weight_from_outside_the_key_is_noted(graph, checkpoint):
    assert "not under the key 'ema': 'w'" in load(graph, checkpoint({"ema.v": W, "w": W}), "ema").notes[0]


def test_one_model_is_not_saved_over_another(checkpoint):
    model = load(path := checkpoint({"__a__[w]": W, "__b__[w]": -W}), key="a")
    with pytest.raises(FormatError, match="would overwrite"):
        save(model, path, key="b")


@pytest.mark.parametrize(("file", "pattern"), [("a.ckpt", "__net__[{}]"), ("a.ckpt", "net.{}"), ("a.npz", "net.{}")])
def test_a_renamed_or_added_tensor_is_saved_under_the_key(checkpoint, file, pattern):
    model = load(path := checkpoint({pattern.format("w"): W, "v": -W}, file), key="net")
    for statement in ('w = rename("v")', "b = create([2])"):
        edit(model, statement)
        save(model, path)
    assert set(load(path).tensors) == {pattern.format("v"), pattern.format("b"), "v"}
    saved = {name: tensor.read().tolist() for name, tensor in load(path, key="net").tensors.items()}
    assert saved == {"v": [1, 2, 3], "b": [0, 0]}


def test_a_new_key_leaves_a_loras_ending_outside(checkpoint, tmp_path):
    save(load(checkpoint({"__a__[t-0-0]__up__": W})), tmp_path / "b.ckpt", key="b")
    assert stored_names(tmp_path / "b.ckpt") == ["__b__[t-0-0]__up__"]


def test_every_misshapen_weight_is_named(checkpoint):
    with pytest.raises(FormatError, match=r"'a' is 2, but the model needs 3\. Others that do not fit: 'b'"):
        load(checkpoint({"a": W, "b": W}), checkpoint({"a": W[:2], "b": W[:1]}, "other.ckpt"))
