import json
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from building import assert_close
from mnn_building import op, write_net

from netloupe.engine import Session
from netloupe.io import FormatError, load, save
from netloupe.io.binary.flatbuffers import Schema
from netloupe.io.binary.probe import Probe
from netloupe.io.formats.mnn import Mnn, reading
from netloupe.io.formats.mnn.schema import ENUMS, TABLES

DATA = Path(__file__).parents[1] / "data"
CASES = sorted(f"mnn/{folder.name}" for folder in (DATA / "mnn").iterdir())
COMMON = {"kernelX": 2, "outputCount": 2}


def saved(model, path):
    warnings = []
    save(model, path, warn=warnings.append)
    return load(path), " ".join(warnings)


def convolution(path, **parameters):
    return write_net(path, (1, 2, 3, 3), [op("Convolution", "Convolution2D", common=COMMON, **parameters)])


@pytest.mark.parametrize("name", CASES)
def test_a_project_gives_the_runtimes_outputs_without_the_source(case, tmp_path, name):
    found = case(name)
    project, _ = saved(load(found.path), tmp_path / "project.sqlite")
    found.path.unlink()
    counts = json.loads((found.folder / "case.json").read_text())["op_counts"]
    assert Counter(node.op for node in project.graph.nodes) + Counter(Input=len(project.graph.inputs)) == counts
    outputs = Session(project, threads=1).run(found.arrays("inputs"))
    for key, want in found.arrays("outputs").items():
        assert_close(outputs[key], want, 1e-4)


def test_gradients_pass_through_im2col_and_col2im(tmp_path):
    random, window = np.random.default_rng(0), {"kernelY": 2, "kernelX": 3, "strideY": 2, "padX": 1}
    ops = [
        op("Convolution", "Convolution2D", common=COMMON, weight=random.normal(size=8), bias=[1, 2]),
        op("ConvertTensor", "TensorConvertInfo", dest="NCHW"),
        op("Im2Col", "Convolution2D", common=window),
        op("Reshape", "Reshape", dims=[1, 12, -1]),
        op("Const", "Blob", [], dims=[2], dataType="int32", int32s=[4, 4]),
        op("Col2Im", "Convolution2D", [4, 5], common=window),
    ]
    model = load(write_net(tmp_path / "net.mnn", (1, 2, 4, 5), ops))
    inputs, target = {"x": random.normal(size=(1, 2, 4, 5)).astype("f4")}, np.ones((1, 2, 4, 4), "f4")
    gradient = Session(model, threads=1).gradients(inputs, {"y": target}, loss="mse")["op0.weight"]
    weight, step, losses = model.tensors["op0.weight"].read(), 0.1 * random.normal(size=gradient.shape), []
    for sign in (1, -1):
        model.edit("op0.weight", weight + sign * step)
        losses.append(np.mean((Session(model, threads=1).run(inputs)["y"] - target) ** 2))
    assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * step).sum(), rel=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_a_save_without_edits_has_the_same_bytes(case, tmp_path, name):
    path = case(name).path
    project = save(load(path), tmp_path / "project.sqlite")[0]
    _, warning = saved(load(path, project), tmp_path / "copy.mnn")
    assert (tmp_path / "copy.mnn").read_bytes() == path.read_bytes()
    assert ("crashes" in warning) == name.endswith("no_pads")


@pytest.mark.parametrize("name", CASES)
def test_a_projects_edits_are_shipped_exactly(case, contents, tmp_path, name):
    model = load(path := case(name).path)
    compressed = any(tensor.encoding != "plain" for tensor in model.tensors.values())
    for key, tensor in model.tensors.items():
        model.edit(key, tensor.read() * 0.9 + 0.01)
    project = save(model, tmp_path / "project.sqlite")[0]
    shipped, warning = saved(load(path, project), tmp_path / "shipped.mnn")
    assert contents(shipped) == contents(model)
    assert "float32" in warning if compressed else not warning


@pytest.mark.parametrize(
    ("name", "encoding", "width"), [("x3d_fp16", "float16", 2), ("unet2d_int8_symmetric", "int8 symmetric", 1)]
)
def test_an_edit_that_the_encoding_can_hold_keeps_it(case, contents, tmp_path, name, encoding, width):
    model = load(path := case(f"mnn/{name}").path)
    key, tensor = max(model.tensors.items(), key=lambda item: item[1].size)
    assert tensor.encoding == encoding
    assert width * tensor.size <= tensor.stored_bytes < 2 * width * tensor.size
    model.edit(key, 0, 0)
    reopened, warning = saved(model, tmp_path / "edited.mnn")
    assert (contents(reopened), warning) == (contents(model), "")
    assert reopened.path.stat().st_size == path.stat().st_size


def test_asymmetric_weights_of_three_bits(tmp_path):
    indexes = np.array([0, 1, 2, 3, 4, 5, 6, 7])
    buffer = struct.pack("<BHHB8b", 2, 2, 4, 8, *range(-4, 4)) + bytes([0b00000101, 0b00111001, 0b01110111])
    quan = {"type": 1, "buffer": list(buffer), "alpha": [1, 0.5, -2, 2], "readType": 2, "aMin": -4, "quantScale": 1}
    model = load(convolution(tmp_path / "net.mnn", quanParameter=quan, bias=[0, 0]))
    want = (indexes.reshape(2, 4) * [[0.5], [2]] + [[1], [-2]]).reshape(2, 2, 1, 2)
    assert np.array_equal(model.tensors["op0.weight"].read(), want)
    model.edit("op0.weight", want[:, ::-1])
    tensor = saved(model, tmp_path / "edited.mnn")[0].tensors["op0.weight"]
    assert tensor.encoding == "int3 asymmetric"
    assert np.array_equal(tensor.read(), want[:, ::-1])


def test_an_edited_file_gains_the_pads_that_the_runtime_needs(case, tmp_path):
    model = load(case("mnn/conv3d_same_no_pads").path)
    model.edit("conv1.bias", 1)
    nodes = saved(model, tmp_path / "edited.mnn")[0].graph.nodes
    same = [node for node in nodes if "SAME" in node.attributes.values()]
    assert same and all(len(node.attributes["pads"]) == 3 for node in same)


def test_a_weightless_file_opens_and_can_be_given_weights(tmp_path, checkpoint, contents):
    model = load(path := convolution(tmp_path / "net.mnn"))
    assert model.missing_weights == ["op0.weight", "op0.bias"]
    assert model.graph.nodes[0].attributes["kernelX"] == 2
    model = load(path, checkpoint({"op0.weight": np.ones((2, 2, 1, 2), "f4"), "op0.bias": np.ones(2, "f4")}))
    assert contents(saved(model, tmp_path / "filled.mnn")[0]) == contents(model)


def test_a_field_from_a_later_version_is_refused(tmp_path, monkeypatch):
    path = write_net(tmp_path / "net.mnn", (1,), [op("ReLU6", "Relu6", minValue=0, maxValue=3)])
    monkeypatch.setattr(reading, "SCHEMA", Schema(TABLES | {"Relu6": "minValue:f32"}, ENUMS))
    assert "'Relu6.1'" in load(path).graph.nodes[0].problem


def test_a_project_alone_says_how_to_ship_it(tmp_path):
    project, _ = saved(load(convolution(tmp_path / "net.mnn", weight=np.ones(8))), tmp_path / "project.sqlite")
    with pytest.raises(FormatError, match=r"convert ORIGINAL out\.mnn --weights project\.sqlite"):
        save(project, tmp_path / "out.mnn")


def test_only_mnn_files_are_claimed():
    claimed = {path for path in DATA.rglob("*.*") if path.is_file() and Mnn().recognises(Probe(path))}
    assert claimed == set(DATA.rglob("*.mnn"))


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.99])
def test_a_cut_off_file_is_named(case, kept):
    data = (path := case("mnn/pool3d_same").path).read_bytes()
    path.write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(FormatError, match="cut off"):
        load(path)
