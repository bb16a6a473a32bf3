"""Exported programs, against what PyTorch computed from them."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netloupe.engine import NetloupeError, Session
from netloupe.io import FormatError, load, save
from netloupe.io.formats.registry import format_named

DATA = Path(__file__).parents[1] / "data/pt2"
OPERATORS = DATA / "operators"
PROGRAM = "archive/models/model.json"


def expected(name):
    with np.load(OPERATORS / f"{name}.npz") as archive:
        arrays = dict(archive)
    gradients = {key.removeprefix("gradient "): arrays.pop(key) for key in list(arrays) if key.startswith("gradient")}
    return {key: arrays.pop(key) for key in "xy"}, arrays, gradients


def assert_close(got, wanted, tolerance=1e-4):
    scale = max(np.abs(each[np.isfinite(each)].astype(float)).max(initial=0) for each in wanted.values())
    for name, each in wanted.items():
        np.testing.assert_allclose(got[name], each, tolerance, 1e-6 * scale, err_msg=name, strict=True)


def records_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, records):
    path.unlink(missing_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in records.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("name", sorted(path.stem for path in OPERATORS.glob("*.pt2")))
def test_operators_agree_with_pytorch(name, tmp_path):
    (inputs, outputs, gradients), model = expected(name), load(OPERATORS / f"{name}.pt2")
    assert_close(Session(model).run(inputs), outputs)
    floats = {key: each for key, each in outputs.items() if each.dtype.kind == "f"}
    targets = {key: np.cos(np.arange(each.size), dtype=each.dtype).reshape(each.shape) for key, each in floats.items()}
    assert_close(Session(model).gradients(inputs, targets, loss="mse"), gradients, 2e-3)
    save(model, tmp_path / "model.onnx", warn=print)
    runtime = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_close(dict(zip(outputs, runtime.run(list(outputs), inputs), strict=True)), outputs)


@pytest.mark.parametrize("name", ["cond_mutation_core", "views_inplace", "lstm"])
def test_stepping_agrees_with_pytorch_and_leaves_the_inputs_alone(name, case):
    sample = case(f"pt2/{name}")
    inputs, outputs = sample.arrays("inputs"), sample.arrays("outputs")
    run = Session(model := load(sample.path)).start(inputs)
    run.finish()
    assert_close({key: run.value(model.graph.outputs[key]) for key in outputs}, outputs)
    assert_close(inputs, sample.arrays("inputs"), 0)


def test_nodes_lie_in_their_modules_and_tied_weights_are_one():
    model = load(OPERATORS / "tied.pt2")
    assert list(model.tensors) == ["a.weight", "a.bias", "b.bias", "shift"] and model.graph.fixed == {"shift"}
    layers = [(node.scope, node.inputs[1]) for node in model.graph.nodes if node.op == "linear"]
    assert layers == [(("a",), "a.weight"), (("b",), "a.weight")]
    keys = format_named("pt2").state_dict_names(model.graph.source)
    assert keys == {"a.weight": "a.weight", "a.bias": "a.bias", "b.weight": "a.weight", "b.bias": "b.bias"}


@pytest.mark.parametrize(
    "names",
    [
        (PROGRAM, "archive/data/weights/model.pt", "archive/data/constants/model.pt", "archive/archive_format"),
        ("serialized_exported_program.json", "serialized_state_dict.pt", "serialized_constants.pt", "version"),
    ],
)
def test_earlier_layouts_run_and_save(names, tmp_path):
    nested = [(DATA / f"tied_{part}.pt").read_bytes() for part in ("state_dict", "constants")]
    records = dict(zip(names, [records_of(OPERATORS / "tied.pt2")[PROGRAM], *nested, b"pt2"], strict=True))
    model, (inputs, outputs, _) = load(path := zipped(tmp_path / "old.pt2", records)), expected("tied")
    assert_close(Session(model).run(inputs), outputs)
    model.edit("a.weight", np.eye(5, dtype=np.float32))
    save(model, path)
    assert np.array_equal(load(path).tensors["a.weight"].read(), np.eye(5))


def test_an_unknown_operator_shows_and_is_named(tmp_path):
    records = records_of(OPERATORS / "tied.pt2")
    records[PROGRAM] = records[PROGRAM].replace(b"aten.tanh.", b"mine.squash.")
    model = load(zipped(tmp_path / "custom.pt2", records))
    assert [node.op for node in model.graph.nodes if node.problem] == ["mine::squash"]
    with pytest.raises(NetloupeError, match="mine::squash"):
        Session(model).run(expected("tied")[0])


def test_machine_code_and_a_later_schema_are_refused(tmp_path):
    compiled = {"a/data/aotinductor/model/model.so": b"", "a/archive_format": b"pt2"}
    with pytest.raises(FormatError, match="machine code"):
        load(zipped(tmp_path / "compiled.pt2", compiled))
    records = records_of(OPERATORS / "tied.pt2")
    records[PROGRAM] = records[PROGRAM].replace(b'"major": 8', b'"major": 9')
    with pytest.raises(FormatError, match="version 9"):
        load(zipped(tmp_path / "later.pt2", records))


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@settings(max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["tied", "loop", "put", "convolutions"]),
    st.integers(0, 1 << 20),
    st.sampled_from([None, -1, 0, 3, 1 << 70, 0.5, "", "x", [], {}, [[]], {"as_int": 0}, {"as_ints": [0, -9]}]),
)
def test_a_changed_program_opens_or_is_refused(tmp_path, name, place, value):
    records = records_of(OPERATORS / f"{name}.pt2")
    places = list(places_in(program := json.loads(records[PROGRAM])))
    holder, key = places[place % len(places)]
    holder[key] = value
    try:
        assert load(zipped(tmp_path / "changed.pt2", records | {PROGRAM: json.dumps(program)})).format == "pt2"
    except FormatError as error:
        assert "changed.pt2" in str(error)
