import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from building import assert_close, by_onnxruntime, model_of, node, normal
from threadpoolctl import threadpool_info, threadpool_limits
from tiny import write_onnx

from netloupe.engine import (
    Control,
    InputError,
    Model,
    NodeError,
    Objective,
    Session,
    Tensor,
    ValueType,
    infer_types,
    node_costs,
)
from netloupe.engine.errors import GraphError
from netloupe.engine.running.weights import LARGEST_PIECE
from netloupe.io import load, save

FLOAT = np.dtype(np.float32)
WITH_GRADIENTS = sorted(path.parent for path in (Path(__file__).parents[1] / "data").rglob("grads.npz"))


def residual_block(**more):
    nodes = [
        node("Conv", "x w b", "c", pads=(1,) * 6),
        node("InstanceNormalization", "c scale b", "n"),
        node("LeakyRelu", "n", "a", alpha=0.1),
        node("Conv", "a w", "d", pads=(1,) * 6),
        node("Add", "x d", "s"),
        node("Clip", "s low high", "y"),
    ]
    weights = {"w": normal(16, 16, 3, 3, 3) / 20, "b": normal(16), "scale": normal(16, seed=1)}
    return model_of(nodes, low=np.float32(0), high=np.float32(6), fixed=("low", "high"), **weights, **more)


X = normal(2, 16, 9, 12, 13)


@pytest.mark.parametrize("folder", WITH_GRADIENTS, ids=lambda folder: folder.name)
def test_gradients_agree_with_pytorch(folder):
    inputs, targets, wanted = (dict(np.load(folder / f"{name}.npz")) for name in ("inputs", "targets", "grads"))
    found = Session(load(next(folder.glob("model.*")))).gradients(inputs, targets)
    for name, want in wanted.items():
        assert_close(found[name], want, 2e-3, name)


def test_fusing_changes_no_bit():
    model = residual_block()
    session, run = Session(model), Session(model).start({"x": X})
    run.finish()
    np.testing.assert_array_equal(session.run({"x": X})["y"], run.value("y"))
    assert_close(run.value("y"), by_onnxruntime(model, {"x": X})["y"], 2e-5)
    assert list(session.run({"x": X}, ["d", "c"])) == ["d", "c"]


def test_results_belong_to_the_caller():
    nodes = [
        node("Identity", "x", "same"),
        node("Identity", "w", "stored"),
        node("Relu", "x", "y"),
        node("Identity", "y", "twin"),
    ]
    session, x = Session(model_of(nodes, outputs="same stored y twin", w=normal(3))), normal(300, 300)
    first = session.run({"x": x})
    kept = {name: array.copy() for name, array in first.items()}
    second = session.run({"x": -x})
    for name, array in first.items():
        np.testing.assert_array_equal(array, kept[name])
        array += 1
    np.testing.assert_array_equal(first["twin"], kept["twin"] + 1)
    np.testing.assert_array_equal(x, kept["same"])
    np.testing.assert_array_equal(session.run({"x": x})["stored"], second["stored"])


def test_any_strides_byte_order_and_float_type_are_taken():
    session = Session(residual_block(types={"x": ValueType(FLOAT, ("n", 16, None, None, None))}))
    want = session.run({"x": X})["y"]
    backwards, spaced = X[:, ::-1, ::-1].copy()[:, ::-1, ::-1], np.repeat(X, 2, 4)[..., ::2]
    for x in (np.asfortranarray(X), backwards, spaced, X.astype(">f4"), X.astype(np.float64)):
        np.testing.assert_array_equal(session.run({"x": x})["y"], want)


def test_an_edit_reaches_packed_and_folded_weights_and_undo_takes_it_back():
    model = model_of(
        [node("Transpose", "w", "t", perm=(1, 0, 2, 3, 4)), node("Conv", "x t", "y")], w=normal(16, 8, 3, 3, 3)
    )
    session = Session(model)
    before = session.run({"x": X})["y"]
    model.edit("w", 2 * model.tensors["w"].read())
    np.testing.assert_array_equal(session.run({"x": X})["y"], 2 * before)
    model.undo()
    np.testing.assert_array_equal(session.run({"x": X})["y"], before)


def test_weights_given_as_inputs_are_not_remembered():
    session, w = Session(model_of([node("Conv", "x w", "y")], "x w")), normal(8, 16, 3, 3, 3)
    before = session.run({"x": X, "w": w})["y"]
    w *= 2
    np.testing.assert_array_equal(session.run({"x": X, "w": w})["y"], 2 * before)


def test_fan_out_shared_weights_and_several_losses_add_up():
    nodes = [node("Mul", "x w", "a"), node("Mul", "a w", "b"), node("Sum", "a b a", "y"), node("Mul", "a a", "z")]
    x, w = normal(5), normal(5, seed=1)
    goals = [Objective("y", "sum"), Objective("z", "sum", weight=3), Objective("y", "sum", index=0)]
    found = Session(model_of(nodes, outputs="y z", w=w)).gradients({"x": x}, goals, wrt=["w", "x", "a"])
    from_y = np.array([2, 1, 1, 1, 1])
    assert_close(found["a"], from_y * (2 + w) + 6 * x * w)
    assert_close(found["w"], from_y * (2 * x + 2 * x * w) + 6 * x * x * w)
    assert_close(found["x"], found["a"] * w)


def test_what_has_no_gradient_by_nature_is_left_out_and_what_has_no_effect_is_zero():
    nodes = [node("Mul", "half two", "scales"), node("Resize", "x - scales", "y"), node("Mul", "x w", "other")]
    weights = {"half": np.float32([0.5, 1]), "two": np.float32(2), "w": normal(4), "count": np.arange(3)}
    session, feeds = Session(model_of(nodes, outputs="y other", **weights)), {"x": normal(3, 4)}
    found = session.gradients(feeds, [Objective("y", "sum")])
    assert sorted(found) == ["w", "x"]
    np.testing.assert_array_equal(found["w"], np.zeros(4))
    for name in ("half", "count"):
        with pytest.raises(InputError, match=f"'{name}' has no gradient"):
            session.gradients(feeds, [Objective("y", "sum")], wrt=[name])


def test_the_exponent_of_a_square_is_no_parameter_but_one_that_is_learnt_is():
    nodes = [node("Pow", "x two", "squares"), node("Pow", "squares p", "powers"), node("Div", "powers p", "y")]
    session, feeds = Session(model_of(nodes, two=np.float32(2), p=np.float32([3]))), {"x": np.float32([-1, 2])}
    assert sorted(session.gradients(feeds, [Objective("y", "sum")])) == ["p", "x"]
    assert np.isnan(session.gradients(feeds, [Objective("y", "sum")], wrt=["two"])["two"])


def test_a_missing_gradient_names_its_node_and_only_matters_on_the_way():
    session = Session(model_of([node("Shrink", "x", "s"), node("Mul", "s w", "y")], w=normal(4)))
    feeds, goal = {"x": normal(4)}, [Objective("y", "sum")]
    with pytest.raises(NodeError, match=r"'s_node'.*Shrink has no gradient"):
        session.gradients(feeds, goal)
    assert_close(session.gradients(feeds, goal, wrt=["w"])["w"], session.run(feeds, ["s"])["s"])


def test_a_gradient_does_not_vanish_silently_in_integer_arithmetic():
    nodes = [node("QuantizeLinear", "x s", "q"), node("MatMulInteger", "q w", "i"), node("Cast", "i", "y", to=1)]
    model = model_of(nodes, s=np.float32(0.1), w=np.ones((4, 2), np.uint8))
    gradient = Session(model).gradients({"x": abs(normal(3, 4))}, [Objective("y", "sum")])["x"]
    assert_close(gradient, np.full((3, 4), 20))


def test_a_chain_of_5000_nodes_meets_no_recursion_limit():
    nodes = [node("Add", f"v{place} w", f"v{place + 1}") for place in range(5000)]
    model = model_of(reversed(nodes), "v0", "v5000", w=np.float32(1))
    session, feeds = Session(model), {"v0": np.zeros(2, np.float32)}
    assert session.run(feeds)["v5000"].tolist() == [5000, 5000]
    assert session.gradients(feeds, [Objective("v5000", "sum")])["w"] == 10000
    (run := session.start(feeds)).finish()
    model.edit("w", 2)
    assert run.value("v5000").tolist() == [10000, 10000]


@pytest.mark.parametrize(
    ("feeds", "complaint"),
    [
        ({}, r"input 'x' \(float32 2×16×\?×\?×\?\) was not given"),
        ({"X": X, "x": X}, "no input 'X'"),
        ({"x": X[:1]}, r"'x' does not fit: it is 1×16×9×12×13, but the model takes 2×16×\?"),
        ({"x": np.full(X.shape, 1e300)}, r"1e\+300 does not fit float32"),
        ({"x": X.astype(str)}, "cannot be taken as float32"),
    ],
)
def test_bad_inputs_are_named(feeds, complaint):
    with pytest.raises(InputError, match=complaint):
        Session(residual_block(types={"x": ValueType(FLOAT, (2, 16, None, None, None))})).run(feeds)


def test_a_missing_weight_or_graph_is_named():
    model = residual_block()
    with pytest.raises(InputError, match="weight 'scale' is missing"):
        Session(Model(model.graph, {n: t for n, t in model.tensors.items() if n != "scale"})).run({"x": X})
    with pytest.raises(InputError, match="no graph"):
        Session(Model(None, model.tensors))


def test_a_cycle_is_blamed_on_a_node_that_is_on_it():
    with pytest.raises(GraphError, match=r"cycle: node '[ab]_node'"):
        model_of([node("Relu", "b", "y"), node("Add", "x b", "a"), node("Relu", "a", "b")])


def test_shapes_parameters_and_flops_are_known_through_shape_arithmetic():
    nodes = [
        node("Conv", "x w", "c", strides=(2, 2)),
        node("Shape", "x", "shape"),
        node("Slice", "shape two four", "plane"),
        node("Resize", "c - - plane", "r", axes=(2, 3)),
        node("MatMul", "r m", "y"),
        node("Mystery", "y", "z", domain="elsewhere"),
    ]
    weights = {"w": normal(5, 3, 2, 2), "m": normal(10, 7), "two": np.array([2]), "four": np.array([4])}
    model = model_of(nodes, types={"x": ValueType(FLOAT, ("n", 3, "h", "w"))}, **weights)
    assert infer_types(model)["c"].shape == ("n", 5, None, None)
    types = infer_types(model, {"x": ValueType(FLOAT, (2, 3, 8, 10))})
    found = Session(model).run({"x": normal(2, 3, 8, 10)}, ["c", "shape", "r", "y"])
    assert {name: types[name] for name in found} == {name: ValueType(y.dtype, y.shape) for name, y in found.items()}
    costs = node_costs(model, types)
    assert (costs["c_node"].parameters, costs["c_node"].flops) == (60, 2 * (2 * 5 * 4 * 5) * 12)
    assert (costs["y_node"].flops, costs["shape_node"].flops, costs["z_node"].flops) == (
        2 * (2 * 5 * 8 * 7) * 10,
        0,
        None,
    )


def test_a_free_batch_does_not_hide_the_sizes_that_are_known():
    nodes = [node("Shape", "x", "plane", start=2), node("ConstantOfShape", "plane", "y")]
    assert infer_types(model_of(nodes, types={"x": ValueType(FLOAT, ("n", 3, 4, 5))}))["y"].shape == (4, 5)
    assert infer_types(model_of(nodes, types={"x": ValueType(FLOAT, (2, 3, 4, "w"))}))["y"].static_shape is None


def test_importing_loads_no_heavy_library():
    heavy = "{'numba', 'onnx', 'PySide6', 'nibabel'}"
    script = f"import sys, netloupe.engine, netloupe.io, netloupe.gui; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_filters_from_a_file_are_read_once_and_not_kept():
    model, reads = residual_block(), []

    @dataclass(frozen=True, eq=False)
    class Stored(Tensor):
        def _decode(self):
            reads.append(weakref.ref(array := model.tensors["w"].read().copy()))
            return array

    session = Session(Model(model.graph, {**model.tensors, "w": Stored((16, 16, 3, 3, 3), FLOAT)}))
    for _ in range(2):
        assert_close(session.run({"x": X})["y"], by_onnxruntime(model, {"x": X})["y"], 1e-4)
    assert [read() for read in reads] == [None]
    wanted = Session(model).gradients({"x": X}, {"y": X})["w"]
    np.testing.assert_array_equal(session.gradients({"x": X}, {"y": X})["w"], wanted)


@pytest.mark.parametrize("suffix", [".onnx", ".sqlite"])
def test_large_filters_are_read_in_pieces(tmp_path, suffix):
    w, x = normal(301, 150, 3, 3, 3), normal(1, 150, 3, 3, 3)
    assert w.size > LARGEST_PIECE
    conv = onnx.helper.make_node("Conv", ["x", "w"], ["y"])
    save(load(write_onnx(tmp_path / "written.onnx", [conv], {"x": x}, {"w": w})), path := tmp_path / f"saved{suffix}")
    model = load(path)
    assert model.tensors["w"].reads_parts
    assert_close(Session(model).run({"x": x})["y"].ravel(), np.tensordot(w, x[0].astype(np.float64), 4), 1e-4)


def test_a_run_that_cannot_fit_is_refused_with_the_figure():
    model = model_of([node("Expand", "x size", "e"), node("Exp", "e", "y")], size=np.array([10**6, 10**6]))
    for start in (Session(model).run, lambda inputs: Session(model).start(inputs).finish()):
        with pytest.raises(NodeError, match=r"'y_node'.* needs 8\.0 TB of memory here, and [\d.,]+ GB are free"):
            start({"x": normal(1)})


def test_a_buffer_that_cannot_fit_is_refused_where_shapes_are_not_known_beforehand(monkeypatch):
    monkeypatch.setattr("netloupe.engine.kernels.buffers.available_memory", lambda _: 10**8)
    with pytest.raises(NodeError, match=r"'y_node'.* another [\d.]+ GB of memory, and 100 MB are free"):
        Session(model_of([node("Add", "x w", "y")], w=normal(1, 30_000))).run({"x": normal(30_000, 1)})


def test_runs_in_any_thread_give_blas_one_thread_and_leave_the_process_as_it_was():
    def process():
        blas = {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}
        return gc.get_threshold(), blas

    model = model_of([node("Neg", "x", "y")])
    first, second, third = (Session(model).start({"x": normal(3)}).working(Control()) for _ in range(3))
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        usual = process()
        other.submit(first.__enter__).result()
        during = other.submit(process).result()
        with second:
            other.submit(first.__exit__, None, None, None).result()
            assert process() == during != usual and during[1] <= {1}
        assert process() == other.submit(process).result() == usual
        with third:
            assert process() == during
