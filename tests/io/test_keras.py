"""Keras's files. `make test-keras` holds each layer against Keras itself."""

import base64
import json
import marshal
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pytest
from building import model_of as engine_model
from building import node, normal

from netloupe.engine import Model, NetloupeError, Session
from netloupe.engine.model.graph import GraphSource
from netloupe.io import FormatError, load, save
from netloupe.io.formats.keras import hdf5
from netloupe.io.formats.keras.graph import build_graph

KERNEL = np.arange(6, dtype="f").reshape(2, 3)


def layer(kind, name, *reads, **config):
    calls = [[[each, 0, 0, {}] for each in reads]] if reads else []
    return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": calls}


def model_of(*layers, name="model", shape=(None, 2)):
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [[layers[-1]["name"], 0, 0]]}
    return layer("Functional", name, layers=[layer("InputLayer", "x", batch_input_shape=shape), *layers], **ends)


@pytest.fixture
def legacy(tmp_path):
    """Writes a file as Keras 2 does."""

    def write(config, **weights):
        with h5py.File(path := tmp_path / "model.h5", "w") as file:
            file.attrs.update(model_config=json.dumps(config), keras_version="2.15.0")
            (root := file.create_group("model_weights")).attrs["layer_names"] = list(weights)
            for name, arrays in weights.items():
                (group := root.create_group(name)).attrs["weight_names"] = list(arrays)
                group.update(arrays)
        return path

    return write


def problems(path):
    return {each.name: each.problem for each in load(path).graph.nodes if each.problem}


@pytest.mark.parametrize("name", ["attention", "legacy_keras2", "legacy_keras3", "nested_shared", "recurrent"])
def test_outputs_and_gradients_are_those_of_keras(case, name):
    found = case(f"keras/{name}")
    session, inputs, wanted = Session(load(found.path), threads=1), found.arrays("inputs"), found.arrays("grads")
    got = {**session.gradients(inputs, found.arrays("targets"), loss="mse"), **session.run(inputs)}
    for key, want in (wanted | found.arrays("outputs")).items():
        np.testing.assert_allclose(got[key], want, rtol=1e-3, atol=1e-4, err_msg=key)


def test_each_call_of_a_nested_model_is_a_scope_over_the_same_weights(case):
    nodes = load(case("keras/nested_shared").path).graph.by_name
    first, second = nodes["tower/conv1d"], nodes["tower#2/conv1d"]
    assert (first.scope, second.scope) == (("tower",), ("tower#2",))
    assert first.inputs[1:] == second.inputs[1:] and first.inputs[1] == "layers/functional/layers/conv1d/vars/0"
    assert [first.roles[name] for name in first.inputs[1:]] == ["kernel", "bias"]


def test_channels_last_layers_make_the_calls_of_the_same_network_as_onnx(legacy):
    same, pads = {"kernel_size": 3, "padding": "same"}, {"pads": (1, 1, 1, 1)}
    first, depthwise, up, ones = normal(3, 3, 2, 8), normal(3, 3, 8, 1), normal(2, 2, 8, 8), np.ones(8, "f")
    last, statistics = normal(3, 3, 16, 8), dict.fromkeys("abcd", ones)
    layers = [
        *(layer("Conv2D", "a", "x", **same), layer("BatchNormalization", "b", "a"), layer("ReLU", "c", "b")),
        *(layer("MaxPooling2D", "d", "c"), layer("DepthwiseConv2D", "e", "d", **same), layer("Add", "f", "d", "e")),
        *(layer("Conv2DTranspose", "g", "f", kernel_size=2, strides=2), layer("Concatenate", "h", "c", "g")),
        *(layer("ZeroPadding2D", "i", "h", padding=[[1, 1], [1, 1]]), layer("Conv2D", "y", "i", kernel_size=3)),
    ]
    kernels = {"a": first, "e": depthwise, "g": up, "y": last}
    weights = {name: {"kernel": each, "bias": ones} for name, each in kernels.items()}
    keras = load(legacy(model_of(*layers, shape=(1, 8, 8, 2)), b=statistics, **weights))
    nodes = [
        *(node("Conv", "x wa one", "a", **pads), node("BatchNormalization", "a one one one one", "b", epsilon=1e-3)),
        *(node("Relu", "b", "c"), node("MaxPool", "c", "d", kernel_shape=(2, 2), strides=(2, 2))),
        *(node("Conv", "d we one", "e", group=8, **pads), node("Add", "d e", "f")),
        *(node("ConvTranspose", "f wg one", "g", strides=(2, 2)), node("Concat", "c g", "h", axis=1)),
        node("Conv", "h wy one", "y", **pads),
    ]
    kernels["e"] = depthwise.reshape(3, 3, 1, 8)
    onnx = engine_model(nodes, one=ones, **{f"w{name}": each.transpose(3, 2, 0, 1) for name, each in kernels.items()})

    def run(model, x):
        y = (session := Session(model, threads=1)).run({"x": x})["y"]
        [schedule] = session._runtime._schedules.values()
        return y, [call.primitive.op if call.primitive else "fused" for call, _ in schedule.calls]

    (got, calls), (want, plain) = run(keras, x := normal(1, 8, 8, 2)), run(onnx, x.transpose(0, 3, 1, 2))
    np.testing.assert_allclose(got, want.transpose(0, 2, 3, 1), atol=1e-2)
    assert calls == ["Transpose", *plain, "Transpose"]


def test_a_lambda_shows_and_its_code_is_never_run(legacy, tmp_path):
    code = compile(f"open({str(tmp_path / 'ran')!r}, 'w')", "", "exec")
    function = [base64.b64encode(marshal.dumps(code)).decode(), None, None]
    model = load(legacy(model_of(layer("ReLU", "a", "x"), layer("Lambda", "b", "a", function=function))))
    session, inputs = Session(model, threads=1), {"x": np.float32([[-1, 2]])}
    assert session.run(inputs, ["a"])["a"].tolist() == [[0, 2]]
    with pytest.raises(NetloupeError, match=r"'b'.*never runs"):
        session.run(inputs)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (layer("ReLU", "a", "x") | {"module": "mine"}, "custom layer"),
        (layer("ReLU", "a", "x", from_the_future=True), "'from_the_future' is True"),
        (layer("Activation", "a", "x", activation="mine"), "'activation' is 'mine'"),
        (layer("Dropout", "a") | {"inbound_nodes": [[["x", 0, 0, {"training": True}]]]}, "training=True"),
        (layer("Softmax", "a") | {"inbound_nodes": [[["x", 0, 0, {"mask": ["x", 0, 0]}]]]}, "argument 'mask'"),
        (layer("Dense", "a", "x"), "0 weights for it, where 2"),
    ],
)
def test_what_would_be_computed_wrongly_stops_the_run(legacy, entry, reason):
    assert reason in problems(legacy(model_of(entry)))["a"]


X = np.float32([[-1, -2], [3, 4]])


@pytest.mark.parametrize(
    ("kind", "dtype", "more", "config", "wanted"),
    [
        ("Softmax", "float32", [], {"axis": None}, np.exp(X) / np.exp(X).sum()),
        ("Max", "float32", [], {"axis": 1, "initial": 0}, X.max(1, initial=0)),
        ("Sum", "float32", [], {"axis": []}, X),
        ("Sum", "bool", [], {"axis": 1}, [2, 2]),
        ("Multiply", "bool", [3], {}, np.full((2, 2), 3)),
        ("Clip", "int32", [], {"x_min": -1.5, "x_max": 3.5}, X.clip(-1.5, 3.5)),
    ],
)
def test_operations_mean_what_they_do_in_numpy(kind, dtype, more, config, wanted):
    tensor = {
        "class_name": "__keras_tensor__",
        "config": {"keras_history": ["x", 0, 0], "dtype": dtype, "shape": [2, 2]},
    }
    entry = {"module": "keras.src.ops.numpy", "class_name": kind, "name": "y", "config": config}
    model = model_of(entry | {"inbound_nodes": [{"args": [tensor, *more], "kwargs": {}}]})
    model["config"]["layers"][0]["config"]["dtype"] = dtype
    document = {"keras_version": "3", "model": model, "weight_names": None, "datasets": {}}
    [got] = Session(Model(build_graph(GraphSource("keras", lambda: document)), {})).run({"x": X.astype(dtype)}).values()
    np.testing.assert_allclose(got, wanted, 1e-6)


def test_masks_stop_the_run(legacy):
    path = legacy(model_of(layer("Embedding", "a", "x", mask_zero=True)), a={"embeddings": KERNEL})
    assert "mask_zero" in problems(path)["a"]


def test_frozen_and_unknown_layers_of_a_nested_model_get_their_own_weights(legacy):
    dense = {"use_bias": False}
    layers = (
        layer("Dense", "a", "x", trainable=False, **dense),
        layer("Mine", "b", "a"),
        layer("Dense", "c", "b", **dense),
    )
    inner = model_of(*layers, name="inner") | {"inbound_nodes": [[["x", 0, 0, {}]]]}
    graph = load(legacy(model_of(inner), inner={"b/w": KERNEL, "c/kernel": KERNEL.T, "a/kernel": KERNEL})).graph
    assert [each.inputs[1].split("/")[2] for each in graph.nodes] == ["a", "b", "c"]
    assert graph.fixed == {"model_weights/inner/a/kernel"}


def test_an_old_sequential_is_a_list_without_an_input_layer(legacy):
    config = {"class_name": "Sequential", "config": [layer("Dense", "a", use_bias=False, batch_input_shape=[None, 2])]}
    model = load(legacy(config, a={"kernel": KERNEL}))
    assert Session(model, threads=1).run({"a_input": np.float32([[1, 1]])})["a"].tolist() == [[3, 5, 7]]


def test_a_subclassed_model_shows_its_weights(legacy):
    model = load(legacy({"class_name": "Mine", "config": {}}, a={"kernel": KERNEL}))
    assert model.graph is None and list(model.tensors) == ["model_weights/a/kernel"] and "subclassed" in model.notes[0]


def test_a_cycle_is_refused(legacy):
    with pytest.raises(FormatError, match="nothing provides"):
        load(legacy(model_of(layer("ReLU", "a", "b"), layer("ReLU", "b", "a"))))


def test_nesting_that_multiplies_is_refused_before_any_node_is_made(legacy):
    config = model_of(layer("ReLU", "a", "x"))
    for _ in range(12):
        config = model_of(config | {"inbound_nodes": [[["x", 0, 0, {}]]] * 10})
    with pytest.raises(FormatError, match="nodes, which is the limit"):
        load(legacy(config))


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_other_files_are_not_read(tmp_path, way):
    with h5py.File(other := tmp_path / "other.h5", "w") as file:
        file["w"] = KERNEL
    with h5py.File(tmp_path / "model.h5", "w") as file:
        if way == "link":
            file["layers/w"] = h5py.ExternalLink(other, "w")
        elif way == "storage":
            file.create_dataset("layers/w", (4,), "f", external=[(other, 0, 16)])
        else:
            (layout := h5py.VirtualLayout((2, 3), "f"))[:] = h5py.VirtualSource(str(other), "w", (2, 3))
            file.create_virtual_dataset("layers/w", layout)
    with pytest.raises(FormatError, match=r"'layers/w'.*another file"):
        load(tmp_path / "model.h5")


def test_every_way_of_storing_is_read_and_saved(tmp_path):
    with h5py.File(path := tmp_path / "model.weights.h5", "w") as file:
        file.update(plain=KERNEL, swapped=KERNEL.astype(">f4"), text="words", soft=h5py.SoftLink("/plain"))
        file.create_dataset("packed", data=KERNEL, compression="gzip")
        file.create_dataset("brain", data=KERNEL.astype(ml_dtypes.bfloat16).view("V2")).attrs["dtype"] = "bfloat16"
        file["loop"] = file["/"]
    model = load(path)
    assert list(model.tensors) == ["brain", "packed", "plain", "swapped"] and {"soft", "text"} <= set(model.unlisted)
    for name, tensor in list(model.tensors.items()):
        model.edit(name, -tensor.read())
    save(model, tmp_path / "copy.weights.h5")
    with h5py.File(tmp_path / "copy.weights.h5") as file:
        arrays = [
            file["brain"][()].view(ml_dtypes.bfloat16),
            *(file[each][()] for each in ("packed", "plain", "swapped")),
        ]
        assert all(each.tolist() == (-KERNEL).tolist() for each in arrays) and file["text"][()] == b"words"
    with pytest.raises(FormatError, match=r"NAME\.weights\.h5"):
        save(model, tmp_path / "copy.h5")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_saved_zip_differs_only_in_the_edited_bytes(case, tmp_path, compression):
    with zipfile.ZipFile(path := case("keras/lambda_layer").path) as archive:
        before = {name: archive.read(name) for name in archive.namelist()} | {"assets/words.txt": b"a b"}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in before.items():
            archive.writestr(name, data)
    old = (model := load(path)).tensors["layers/dense/vars/0"].read()
    model.edit("layers/dense/vars/0", old + 1)
    save(model, tmp_path / "copy.keras")
    with zipfile.ZipFile(tmp_path / "copy.keras") as archive:
        after = {name: archive.read(name) for name in archive.namelist()}
    assert after == {name: data.replace(old.tobytes(), (old + 1).tobytes()) for name, data in before.items()}


def test_a_file_that_hangs_the_library_is_refused_and_the_next_opens(legacy, monkeypatch):
    data = (path := legacy(model_of(layer("ReLU", "a", "x")))).read_bytes()
    first = data.index(b"GCOL") + 16  # A heap's object of no size is never got past.
    (damaged := path.with_name("damaged.h5")).write_bytes(data[:first] + bytes(16) + data[first + 16 :])
    with monkeypatch.context() as patch, pytest.raises(FormatError, match=r"damaged\.h5.*HDF5"):
        patch.setattr(hdf5, "PATIENCE", 0.1)
        load(damaged)
    assert load(path).graph


def test_too_many_entries_are_refused(case, monkeypatch):
    monkeypatch.setattr(hdf5, "MAX_ENTRIES", 3)
    with pytest.raises(FormatError, match="more than 3 groups"):
        load(case("keras/lambda_layer").path)


def test_without_h5py_the_message_says_how_to_get_it(case, monkeypatch):
    monkeypatch.setattr(hdf5, "find_spec", lambda _: None)
    with pytest.raises(FormatError, match="pip install h5py"):
        load(case("keras/lambda_layer").path)
