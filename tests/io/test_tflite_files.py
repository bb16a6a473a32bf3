"""TFLite's tensors and labels, and saving into a copy of the file."""

import zipfile

import numpy as np
import pytest
from building import normal
from tflite_files import File

from netloupe.engine import Session
from netloupe.io import FormatError, load, save
from netloupe.io.formats.tflite.schema import SCHEMA
from netloupe.io.processors.classes import class_names


def scales(*scale, zero=0):
    return {"quantization": {"scale": scale, "zero_point": [zero] * len(scale)}}


def saved(model, folder, **edits):
    for name, values in edits.items():
        model.edit(name, np.asarray(values, model.tensors[name].dtype))
    return load(save(model, folder / "saved.tflite", warn=print)[0])


def dense(folder, levels, fields, bias_fields):
    graph = (file := File()).subgraph()
    w, b = graph.constant(levels, name="w", **fields), graph.constant([1000, -1000], name="b", **bias_fields)
    graph(
        "FULLY_CONNECTED", [graph.input((1, 2), "int8", **scales(0.5)), w, b], graph.tensor((1, 2), "int8", **scales(1))
    )
    return load(file.write(folder / "model.tflite"))


@pytest.fixture
def int8(tmp_path):
    return dense(tmp_path, np.int8([[127, 3], [-127, 50]]), scales(0.01, 0.02), scales(0.005, 0.01))


@pytest.mark.parametrize("row", [[5.08, -1], [0.001, 0.0004]])
def test_a_new_scale_takes_the_bias_along(int8, tmp_path, row):
    w, b = saved(int8, tmp_path, w=[row, int8.tensors["w"].read()[1]]).tensors.values()
    np.testing.assert_allclose(w.scale.ravel(), [row[0] / 127, 0.02], rtol=1e-6)
    np.testing.assert_array_equal(b.scale, w.scale.ravel() * np.float32(0.5))
    np.testing.assert_allclose(b.read(), [5, -10], atol=b.scale[0])
    assert w.integers.read()[:, 0].tolist() == [127, -127] and b.integers.read()[1] == -1000


def test_an_edit_that_fits_changes_one_byte(int8, tmp_path):
    again = saved(int8, tmp_path, w=int8.tensors["w"].read() * [[1, -1], [1, 1]])
    assert sum(a != b for a, b in zip(int8.path.read_bytes(), again.path.read_bytes(), strict=True)) == 1


def test_a_bias_that_outgrows_its_integers_widens_the_filters_scale(int8, tmp_path):
    w, b = saved(int8, tmp_path, b=[2e7, -10]).tensors.values()
    np.testing.assert_allclose(b.read(), [2e7, -10], rtol=1e-6)
    np.testing.assert_array_equal(b.scale, w.scale.ravel() * np.float32(0.5))


def test_unsigned_weights_get_a_zero_point(tmp_path):
    model = dense(tmp_path, np.uint8([[0, 9], [255, 3]]), scales(0.01), scales(0.005))
    w = saved(model, tmp_path, w=[[-4, 0], [1.1, 0.5]]).tensors["w"]
    np.testing.assert_allclose(w.read(), [[-4, 0], [1.1, 0.5]], atol=0.011)


def test_what_integers_cannot_hold_is_refused(int8, tmp_path):
    with pytest.raises(FormatError, match="NaN or Inf in 'w'"):
        saved(int8, tmp_path, w=np.full((2, 2), np.nan))
    graph, fields = (file := File()).subgraph(), scales(0.1)
    parts = [graph.input([2], "int8", **fields), graph.constant(np.int8([1, 2]), name="c", **fields)]
    graph("CONCATENATION", parts, graph.tensor([4], "int8", **fields))
    with pytest.raises(FormatError, match="its CONCATENATION fixes that"):
        saved(load(file.write(tmp_path / "join.tflite")), tmp_path, c=[99, 0])
    assert not (tmp_path / "saved.tflite").exists()


@pytest.mark.parametrize("apart_from", [None, 4096])
def test_a_shared_buffer_is_parted_and_the_labels_stay(tmp_path, apart_from):
    graph, values = (file := File()).subgraph(), normal(3)
    graph("ADD_N", [graph.input([3]), *(graph.constant(values, name=name) for name in "abc"), 2 * values], [3])
    files = [{"name": "about.txt", "type": 1}, {"name": "pets.txt", "type": 2}]
    metadata = SCHEMA.encode({"subgraphs": [{"outputs": [{"associated_files": files}]}]}, "ModelMetadata")
    file.fields["metadata"] = [{"name": "TFLITE_METADATA", "buffer": file.buffer(bytes(metadata))}]
    with zipfile.ZipFile(path := file.write(tmp_path / "model.tflite", apart_from), "a") as archive:
        archive.writestr("about.txt", "Pets")
        archive.writestr("pets.txt", "cat\ndog\nfish\n")
    again = saved(load(path), tmp_path, a=[1, 2, 3], c=[4, 5, 6])
    np.testing.assert_allclose(
        *Session(again, 1).run({"t0_0": np.zeros(3)}).values(), 3 * values + [5, 7, 9], atol=1e-6
    )
    assert class_names(again) == ["cat", "dog", "fish"] and again.tensors["a"].offset % 16 == 0
    data = again.path.read_bytes()
    assert data.startswith(b"PK\1\2", int.from_bytes(data[-6:-2], "little"))


def test_empty_and_repeated_names_are_told_apart(tmp_path):
    graph = (file := File()).subgraph()
    graph("ADD_N", [graph.constant(np.float32([n]), name=name) for n, name in enumerate(["w", "w", "", "w_1"])], [1])
    tensors = load(file.write(tmp_path / "model.tflite")).tensors
    assert {name: each.read().item() for name, each in tensors.items()} == {"w": 0, "w_2": 1, "tensor_2": 2, "w_1": 3}


def test_four_bits_are_unpacked_and_packed(tmp_path):
    graph = (file := File()).subgraph()
    graph("DEQUANTIZE", [graph.constant(np.uint8([0xF1, 0x07]), name="w", shape=[3], type="int4", **scales(2))], [3])
    assert (model := load(file.write(tmp_path / "model.tflite"))).tensors["w"].read().tolist() == [2, -2, 14]
    assert saved(model, tmp_path, w=[-14, 4, -6]).tensors["w"].read().tolist() == [-14, 4, -6]


def test_a_sparse_tensor_keeps_its_pattern(tmp_path):
    rows = {"format": 1, "segments_type": "Uint8Vector", "indices_type": "Int32Vector"}
    rows |= {"segments": {"values": [0, 1, 2]}, "indices": {"values": [1, 0]}}
    sparsity = {
        "traversal_order": [0, 1, 2],
        "block_map": [1],
        "dim_metadata": [{"dense_size": 2}, rows, {"dense_size": 2}],
    }
    graph = (file := File()).subgraph()
    graph("DENSIFY", [graph.constant(np.float32([1, 2, 3, 4]), name="w", shape=[2, 4], sparsity=sparsity)], [2, 4])
    values = (model := load(file.write(tmp_path / "model.tflite"))).tensors["w"].read()
    assert values.tolist() == [[0, 0, 1, 2], [3, 4, 0, 0]]
    np.testing.assert_array_equal(saved(model, tmp_path, w=2 * values).tensors["w"].read(), 2 * values)
    with pytest.raises(FormatError, match="is sparse"):
        saved(model, tmp_path, w=values + 1)


def test_an_external_buffer_is_not_read(tmp_path):
    graph = (file := File()).subgraph()
    graph("NEG", [graph.constant(normal(2), name="w", external_buffer=1)], [2])
    model = load(file.write(tmp_path / "model.tflite"))
    assert not model.tensors and "'w' lies in an external buffer" in model.graph.nodes[0].problem
