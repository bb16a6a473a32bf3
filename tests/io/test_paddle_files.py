"""Paddle Lite files: opened, run, saved and damaged."""

import struct

import flatbuffers
import numpy as np
import pytest
from building import assert_close, normal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netloupe.engine import ArrayTensor, Model, Session
from netloupe.engine.model.graph import GraphSource
from netloupe.io import FormatError, load, save
from netloupe.io.binary.flatbuffers import FlatBuffer, Schema
from netloupe.io.formats.paddle import PaddleLite
from netloupe.io.formats.paddle.params import encoded

CASES = ["attention_arm", "convnet_x86_w8", "mlp_arm_meta1", "mlp_x86_w8_matmul", "mobilenet_arm_fp16", "unet_arm"]
quick = settings(
    max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def paddle(case):
    return lambda name: case(f"paddle-lite/{name}")


def weights_start(data):
    return 26 + struct.unpack_from("<Q", data, 18)[0]


def saved(model, path):
    warnings = []
    save(model, path, warn=warnings.append)
    return load(path), " ".join(warnings)


def built(builder, value):
    """A dict is a table by slot, a list a vector of offsets, and an array a vector of scalars."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [built(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    children = {slot: built(builder, item) for slot, item in value.items() if not isinstance(item, int | float)}
    builder.StartObject(max(value) + 1)
    for slot, item in value.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            (builder.PrependFloat32Slot if isinstance(item, float) else builder.PrependInt32Slot)(slot, item, 0)
    return builder.EndObject()


def flat(root):
    builder = flatbuffers.Builder()
    builder.Finish(built(builder, root))
    return bytes(builder.Output())


LEVELS, SCALES = np.int8([[100, -3], [7, 127], [-20, 64]]), np.float32([0.01, 0.03])


@pytest.fixture
def int8_file(tmp_path):
    """A full int8 fc between two casts."""

    def op(type, inputs, output, alias, *attributes):
        tag = {0: "__@kernel_type_attr@__", 1: 2, 4: f"{type}/{alias}/4/2/1"}
        slots = [{0: role, 1: [name]} for role, name in inputs.items()]
        return {0: type, 1: slots, 2: [{0: "Out", 1: [output]}], 3: [tag, *attributes]}

    scales = {"Input0_scale": [0.02], "Output0_scale": [0.05], "W0_scale": SCALES}
    attributes = [{0: name, 1: 4, 6: np.float32(values)} for name, values in scales.items()]
    ops = [
        op("feed", {"X": "feed"}, "x", "def"),
        op("calib", {"Input": "x"}, "q", "fp32_to_int8", {0: "scale", 1: 1, 3: 0.02}),
        op("fc", {"Input": "q", "W": "w"}, "q", "int8out", {0: "enable_int8", 1: 6, 8: 1}, *attributes),
        op("calib", {"Input": "q"}, "y", "int8_to_fp32", {0: "scale", 1: 1, 3: 0.05}),
        op("fetch", {"X": "y"}, "fetch", "def"),
    ]
    graph, record = flat({0: [{3: ops}]}), encoded("w", LEVELS)
    stream = struct.pack("<4H3I", 0, 0, 6, 1, LEVELS.size, len(record) + 4, 4) + record
    (path := tmp_path / "int8.nb").write_bytes(struct.pack("<H16sQ", 2, b"v2.12", len(graph)) + graph + stream)
    return path


@pytest.mark.parametrize("name", CASES)
def test_a_file_and_its_project_give_the_runtimes_values(paddle, tmp_path, name):
    found = paddle(name)
    model = load(found.path)
    assert save(model, tmp_path / "copy.nb")[0].read_bytes() == found.path.read_bytes()
    project = save(model, tmp_path / "project.sqlite")[0]
    assert save(load(found.path, project), tmp_path / "bound.nb")[0].read_bytes() == found.path.read_bytes()
    found.path.unlink()
    for each in (model, load(project)):
        for key, want in found.arrays("tensors").items():
            assert_close(each.tensors[key].read(), want, 1e-6)
        outputs = Session(each).run(found.arrays("inputs"))
        for key, want in found.arrays("outputs").items():
            assert_close(outputs[key], want, 1e-4)


def test_gradients_agree_with_finite_differences(paddle):
    found = paddle("attention_arm")
    model, inputs = load(found.path), found.arrays("inputs")
    targets = {name: np.zeros_like(array) for name, array in found.arrays("outputs").items()}
    gradients = Session(model).gradients(inputs, targets)

    def loss(name, values):
        model.edit(name, values)
        outputs = Session(model).run(inputs)
        model.undo()
        return sum(np.mean(outputs[key].astype(np.float64) ** 2) for key in targets)

    norms = {name: float(np.linalg.norm(gradients[name])) for name in model.graph.weights}
    for name, norm in norms.items():
        values, step = model.tensors[name].read(), 1e-2 * gradients[name] / (norm or 1)
        slope = (loss(name, values + step) - loss(name, values - step)) / 2e-2
        assert slope == pytest.approx(norm, rel=2e-2, abs=1e-3 * max(norms.values())), name


def test_what_a_device_does_otherwise_is_noted(paddle):
    assert "matmul_v2" in load(paddle("mlp_x86_w8_matmul").path).notes[0]
    assert "float16" in load(paddle("mobilenet_arm_fp16").path).notes[0]


def quantised(model):
    return max(
        (name for name in model.tensors if model.tensors[name].encoding != "plain"),
        key=lambda name: model.tensors[name].size,
    )


def test_an_edit_that_the_integers_can_hold_stays_quantised(paddle, tmp_path, contents):
    model = load(paddle("convnet_x86_w8").path)
    tensor = model.tensors[name := quantised(model)]
    assert (tensor.encoding, tensor.dtype) == ("int8 per channel", np.float32)
    assert tensor.size < tensor.stored_bytes < 2 * tensor.size
    model.edit(name, tensor.read() * 2)
    reopened, warnings = saved(model, tmp_path / "edited.nb")
    assert (contents(reopened), reopened.tensors[name].encoding, warnings) == (contents(model), tensor.encoding, "")


@pytest.mark.parametrize("meta_version", [1, 2])
def test_any_other_edit_of_a_weight_only_tensor_is_stored_as_float32(paddle, tmp_path, contents, meta_version):
    found = paddle("convnet_x86_w8")
    if meta_version == 1:
        levels = {name: getattr(tensor, "levels", tensor) for name, tensor in load(found.path).tensors.items()}
        data, params = found.path.read_bytes(), save(Model(None, levels), tmp_path / "params.nb")[0].read_bytes()
        found.path.write_bytes(b"\1" + data[1 : weights_start(data)] + params)
    model = load(found.path)
    model.edit(name := quantised(model), normal(*model.tensors[name].shape))
    project = save(model, tmp_path / "project.sqlite")[0]
    reopened, warnings = saved(load(found.path, project), tmp_path / "edited.nb")
    assert contents(reopened) == contents(model)
    assert name in warnings and quantised(reopened) != name
    (before,), (after,) = (each.graph.consumers[name] for each in (model, reopened))
    assert after.attributes == {
        k: v for k, v in before.attributes.items() if not k.startswith("quantiz") and not k.endswith("_quant_scale")
    }
    got, want = (Session(each).run(found.arrays("inputs")) for each in (reopened, model))
    assert all(np.array_equal(got[key], want[key]) for key in want)


def test_full_int8_runs_as_integer_arithmetic(int8_file, run):
    x = normal(4, 3)
    sums = np.rint(x / 0.02).clip(-127, 127) @ LEVELS
    want = np.rint(sums * 0.02 * SCALES / 0.05).clip(-127, 127) * 0.05
    assert_close(run(load(int8_file), {"x": x})["y"], want.astype(np.float32), 1e-6)


def test_full_int8_is_saved_exactly_or_with_its_error(int8_file, tmp_path):
    model = load(int8_file)
    model.edit("w", LEVELS * SCALES * -4)
    reopened, warnings = saved(model, tmp_path / "exact.nb")
    assert np.array_equal(reopened.tensors["w"].read(), LEVELS * SCALES * -4) and not warnings
    model.edit("w", values := normal(3, 2))
    reopened, warnings = saved(model, tmp_path / "rounded.nb")
    error = np.abs(reopened.tensors["w"].read() - values).max()
    assert 0 < error <= np.abs(values).max() / 254 and f"{error:.3g}" in warnings
    model.edit("w", np.nan)
    with pytest.raises(FormatError, match="NaN"):
        save(model, tmp_path / "never.nb")


def test_a_project_alone_says_how_to_ship_its_edits(int8_file, tmp_path):
    with pytest.raises(FormatError, match="--weights"):
        save(load(save(load(int8_file), tmp_path / "project.sqlite")[0]), tmp_path / "out.nb")


def test_bare_parameters(paddle, tmp_path, contents):
    found = paddle("mlp_arm_meta1")
    data = found.path.read_bytes()
    (path := tmp_path / "params.bin").write_bytes(data[weights_start(data) :])
    model = load(path)
    assert model.graph is None and contents(model) == contents(load(found.path))
    assert save(model, tmp_path / "copy.bin")[0].read_bytes() == path.read_bytes()
    fresh = Model(None, {"é": ArrayTensor.of(np.array(3)), "none": ArrayTensor.of(normal(0, 2)), **model.tensors})
    assert contents(saved(fresh, tmp_path / "fresh.nb")[0]) == contents(fresh)


@pytest.mark.parametrize(
    ("head", "message"),
    [(b"\0\0v2.6.3\0", "naive-buffer model .meta_version 0"), (b"\1" + bytes(11) + b"\xff" * 4, "old two-file form")],
)
def test_old_forms_are_named(tmp_path, head, message):
    (tmp_path / "old").write_bytes(head + bytes(100))
    with pytest.raises(FormatError, match=message):
        load(tmp_path / "old")


def lowered(document):
    return PaddleLite().lower(GraphSource(PaddleLite.name, lambda: document), {})


def test_shared_offsets_cannot_unfold_a_small_buffer():
    count = 2000
    offsets = struct.pack(f"<{count}I", *range(4 * count, 0, -4))
    data = struct.pack("<I2x3HiII", 12, 6, 8, 4, 6, 4, count) + offsets + struct.pack("<I", 9000) + b"a" * 9000 + b"\0"
    with pytest.raises(FormatError, match="malformed"):
        Schema({"Names": "names:[str]"}, {}).read(FlatBuffer(data, "it").root, "Names", None)


@pytest.mark.parametrize("name", ["attention_arm", "unet_arm"])
def test_damaged_attributes_give_only_problems(paddle, name):
    whole = load(paddle(name).path).graph
    document = whole.source.document()
    ops = [op for op in document["ops"] if op["type"] not in ("feed", "fetch")]
    leaves = st.none() | st.booleans() | st.integers(-5, 9) | st.integers() | st.floats() | st.text(max_size=3)

    @quick
    @given(st.integers(0, 1 << 16), leaves | st.lists(leaves, max_size=4))
    def check(seed, value):
        random = np.random.default_rng(seed)
        changed = [op | {"attributes": op["attributes"] | {random.choice(list(op["attributes"])): value}} for op in ops]
        ends = [[op for op in document["ops"] if op["type"] == end] for end in ("feed", "fetch")]
        graph = lowered(document | {"ops": ends[0] + changed + ends[1]})
        assert [(node.inputs, node.outputs) for node in graph.nodes] == [(n.inputs, n.outputs) for n in whole.nodes]

    check()


@pytest.mark.parametrize("name", ["attention_arm", "unet_arm"])
def test_text_in_place_of_a_number_is_named_or_has_no_effect(paddle, name):
    whole = load(paddle(name).path).graph
    document, named = whole.source.document(), set()
    ops = document["ops"]
    last_of_type = {op["type"]: index for index, op in enumerate(ops) if op["type"] not in ("feed", "fetch")}
    for type, index in last_of_type.items():
        for key in (key for key, value in ops[index]["attributes"].items() if not isinstance(value, str)):
            damaged = ops[index] | {"attributes": ops[index]["attributes"] | {key: "?"}}
            graph = lowered(document | {"ops": [*ops[:index], damaged, *ops[index + 1 :]]})
            node = graph.by_name[f"{type}_{index}"]
            if node.problem:
                assert f"'{key}'" in node.problem
                named.add(key)
            else:
                assert repr(node.lowering) == repr(whole.by_name[node.name].lowering)
    assert "axis" in named
