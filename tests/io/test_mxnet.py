import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from building import assert_close, normal

from netloupe.engine import ArrayTensor, Model, NodeError, Objective, Session
from netloupe.io import load, save
from netloupe.io.format import Contents

DATA = Path(__file__).parents[1] / "data/mxnet"
RUNNABLE = ["c3d", "legacy_batchnorm", "resnet2d", "two_inputs"]


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_symbol_finds_its_parameters_and_gives_mxnets_outputs_also_as_a_project(case, tmp_path, name):
    found = case(f"mxnet/{name}")
    for model in (load(found.path), load(save(load(found.path), tmp_path / "project.sqlite")[0])):
        outputs = Session(model).run(found.arrays("inputs"))
        for output, want in found.arrays("outputs").items():
            assert_close(outputs[output], want, 1e-4, output)


@pytest.mark.parametrize("name", [*RUNNABLE, "params_dtypes"])
def test_parameters_are_read_and_written_back_byte_for_byte(case, tmp_path, name):
    found = case(f"mxnet/{name}")
    (source,) = found.folder.glob("*.params")
    model = load(source)
    for key, want in found.arrays("tensors").items():
        np.testing.assert_array_equal(model.tensors[key].read(), want, strict=True)
    assert save(model, tmp_path / "copy.params")[0].read_bytes() == source.read_bytes()


def test_a_project_goes_back_to_the_pair_that_mxnet_loads(case, tmp_path):
    found = case("mxnet/resnet2d")
    written = save(load(save(load(found.path), tmp_path / "project.sqlite")[0]), tmp_path / "out-symbol.json")
    assert [path.name for path in written] == ["out-0000.params", "out-symbol.json"]
    assert written[0].read_bytes() == (found.folder / "resnet2d-0012.params").read_bytes()


def test_of_several_epochs_the_last_is_taken_and_named(case):
    found = case("mxnet/resnet2d")
    shutil.copy(found.folder / "resnet2d-0012.params", found.folder / "resnet2d-0100.params")
    assert "resnet2d-0100.params" in load(found.path).notes[0]


def test_a_symbol_alone_tells_its_weights_from_its_inputs(case):
    found = case("mxnet/resnet2d")
    (found.folder / "resnet2d-0012.params").unlink()
    model = load(found.path)
    assert (model.graph.inputs, sorted(model.missing_weights)) == (
        tuple(found.arrays("inputs")),
        sorted(found.arrays("tensors")),
    )


def test_gradients_agree_with_finite_differences_and_spare_the_moving_statistics(case):
    found = case("mxnet/c3d")
    model, inputs, goal = load(found.path), found.arrays("inputs"), [Objective("output_0")]
    session = Session(model)
    name = next(name for name in model.graph.weights if name.endswith("weight"))
    gradient, weight = session.gradients(inputs, goal)[name], model.tensors[name].read()
    step = 1e-3 * gradient / np.linalg.norm(gradient)
    ends = [
        np.mean(session.run(inputs | {name: weight + sign * step})["output_0"].astype(float) ** 2) for sign in (1, -1)
    ]
    assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(np.linalg.norm(gradient), rel=2e-2)
    assert model.graph.fixed == {name for name in model.tensors if name.startswith("aux:")}


X = normal(2, 3, 4, 5)


def one_layer(tmp_path, op, inputs=1, **attributes):
    layer = {"op": op, "name": "layer", "inputs": [[0, 0]] * inputs, "attrs": attributes}
    document = {"nodes": [{"op": "null", "name": "data", "inputs": []}, layer], "heads": [[1, 0]]}
    (tmp_path / "one-symbol.json").write_text(json.dumps(document), "utf-8-sig")
    return load(tmp_path / "one-symbol.json")


def windows(filler, reduce):
    """2×2 with a stride of 2 and a padding of 1, counted in full: the last column of windows is all padding."""
    return reduce(np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 2)], constant_values=filler).reshape(2, 3, 3, 2, 4, 2), (3, 5))


FULL = {"kernel": "(2L, 2L)", "stride": "[2, 2]", "pad": "(1,1)", "pooling_convention": "full"}


@pytest.mark.parametrize(
    ("op", "attributes", "want"),
    [
        ("Pooling", FULL, windows(np.finfo("f").min, np.max)),
        ("Pooling", FULL | {"pool_type": "sum"}, windows(0, np.sum)),
        ("Pooling", {"global_pool": "1", "pool_type": "sum", "kernel": "()"}, X.sum((2, 3), keepdims=True)),
        ("Reshape", {"shape": "(-3, -2)"}, X.reshape(6, 4, 5)),
        ("Reshape", {"shape": "(0, 0, -4, -1, 2, 0)"}, X.reshape(2, 3, 2, 2, 5)),
        ("LeakyReLU", {"act_type": "elu"}, np.where(X > 0, X, np.expm1(X) / 4)),
        ("LeakyReLU", {"act_type": "rrelu"}, np.where(X > 0, X, X * 0.2295)),
        ("SoftmaxActivation", {}, np.exp(X) / np.exp(X).sum((1, 2, 3), keepdims=True)),
        ("softmax", {"temperature": "2", "axis": "1"}, np.exp(X / 2) / np.exp(X / 2).sum(1, keepdims=True)),
        ("SliceChannel", {"num_outputs": "3", "squeeze_axis": "true"}, X[:, 0]),
        ("_minus_scalar", {"scalar": "1e-1"}, X - 0.1),
    ],
)
def test_variants_that_no_file_holds(tmp_path, run, op, attributes, want):
    np.testing.assert_allclose(run(one_layer(tmp_path, op, **attributes), {"data": X})["output_0"], want, 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("op", "attributes", "complaint"),
    [
        ("RNN", {}, "does not know this operator"),
        ("Pooling", {"kernel": "(2, 2)", "layout": "NHWC"}, "'layout' is 'NHWC'"),
        ("softmax", {"use_length": "True"}, "attribute 'use_length'"),
        ("SliceChannel", {"num_outputs": "2"}, "cannot be split"),
    ],
)
def test_what_is_not_implemented_stops_at_its_node(tmp_path, op, attributes, complaint):
    with pytest.raises(NodeError, match=f"'layer'.*{complaint}"):
        Session(one_layer(tmp_path, op, **attributes)).run({"data": X})


def test_half_precision_parameters_run_and_go_back_as_they_were(case, tmp_path):
    found = case("mxnet/c3d")
    halves = {name: ArrayTensor.of(array.astype(np.float16)) for name, array in found.arrays("tensors").items()}
    source = load(found.folder / "c3d-0000.params")
    template = Model(
        None, halves, origin=replace(source.origin, model=replace(source.origin.model, contents=Contents()))
    )
    before = save(template, found.folder / "c3d-0000.params")[0].read_bytes()
    model, said = load(found.path), []
    assert_close(Session(model).run(found.arrays("inputs"))["output_0"], found.arrays("outputs")["output_0"], 1e-2)
    assert save(model, tmp_path / "same-symbol.json", warn=said.append)[0].read_bytes() == before
    model.edit(next(iter(halves)), 0.1)
    save(model, tmp_path / "edited-symbol.json", warn=said.append)
    assert len(said) == 1
    assert "float16, which rounds it by up to 2.44e-05" in said[0]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "problem"),
    [
        ("BatchNorm", 5, {"axis": "-2000000"}, "axis cannot be"),
        ("Pooling", 1, {"pool_type": "sum", "kernel": str((2**30,) * 40)}, "at most 3"),
        ("Reshape", 1, {"shape": "(-4, -1, -1)"}, "followed by two sizes"),
        ("softmax", 1, {"temperature": "1" + "0" * 400}, ""),
    ],
)
def test_absurd_numbers_do_not_keep_a_symbol_from_opening(tmp_path, op, inputs, attributes, problem):
    found = one_layer(tmp_path, op, inputs, **attributes).graph.nodes[0].problem
    assert problem in found if problem else found is None
