"""Operators that are registered from outside."""

import subprocess
import sys

import numpy as np
import pytest
from building import model_of, node
from onnx import TensorProto, helper, save

from netloupe.engine import NodeError, Objective, Session, ValueType, infer_types, operator
from netloupe.engine.operators import registry
from netloupe.io import load

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    registry.operators()
    monkeypatch.setattr(registry, "_operators", dict(registry._operators))


@pytest.fixture
def model(tmp_path):
    """y = Relu(com.example.Repeat(x))"""
    nodes = [
        helper.make_node("Repeat", ["x"], ["long"], "repeat", domain="com.example", times=2),
        helper.make_node("Relu", ["long"], ["y"], "relu"),
    ]
    x, y = helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape), helper.make_empty_tensor_value_info("y")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.example", 2)]
    save(helper.make_model(helper.make_graph(nodes, "g", [x], [y]), opset_imports=opsets), tmp_path / "m.onnx")
    return load(tmp_path / "m.onnx")


def register_repeat(**options):
    return operator("Repeat", domain="com.example", **options)(lambda x, *, times=1: np.tile(x, times))


def test_a_foreign_operator_runs_steps_and_has_gradients_and_shapes(model):
    repeat = register_repeat()
    repeat.gradient("x")(lambda upstream, times: sum(np.split(upstream, times, -1)))
    repeat.shape(lambda x, times: ValueType(x.dtype, (*x.shape[:-1], x.shape[-1] * times)))
    session = Session(model)
    np.testing.assert_array_equal(session.run({"x": X})["y"], np.maximum(np.hstack([X, X]), 0))
    run = session.start({"x": X})
    run.plan([Objective("y", "sum")])
    run.finish()
    np.testing.assert_array_equal(run.gradient("x"), 2 * (X > 0))
    assert infer_types(model)["y"] == ValueType(np.dtype(np.float32), (2, 6))


def test_an_elementwise_operator_needs_no_shape_rule(model):
    operator("Repeat", domain="com.example", elementwise=True)(lambda x, *, times: x * times)
    assert infer_types(model, {"x": ValueType(X.dtype, ("n", 1, 3))})["y"].shape == ("n", 1, 3)


@pytest.mark.parametrize(("random", "calls"), [(False, 1), (True, 3)])
def test_what_depends_on_weights_alone_is_computed_once_unless_it_is_random(random, calls):
    made = []
    operator("Exp", random=random)(lambda x: made.append(x) or np.exp(x))
    session = Session(model_of([node("Exp", "w", "e"), node("Mul", "x e", "y")], w=X))
    for _ in range(3):
        np.testing.assert_array_equal(session.run({"x": X})["y"], X * np.exp(X))
    assert len(made) == calls


def test_a_replaced_activation_is_not_fused_as_the_built_in_one():
    operator("Relu")(lambda x: np.abs(x))
    model = model_of([node("Add", "x x", "sum"), node("Relu", "sum", "y")])
    np.testing.assert_array_equal(Session(model).run({"x": X})["y"], 2 * np.abs(X))


def test_a_second_run_looks_nothing_up(model, monkeypatch):
    register_repeat().gradient("x")(lambda upstream, times: sum(np.split(upstream, times, -1)))
    session, goal = Session(model), [Objective("y", "sum")]
    session.gradients({"x": X}, goal)
    monkeypatch.delattr(registry, "find")
    np.testing.assert_array_equal(session.gradients({"x": X}, goal)["x"], 2 * (X > 0))


def test_a_registration_reaches_a_session_that_has_run(model):
    session = Session(model)
    with pytest.raises(NodeError, match=r"com\.example\.Repeat"):
        session.run({"x": X})
    register_repeat()
    assert session.run({"x": X})["y"].min() == 0
    operator("Relu")(lambda x: np.abs(x))
    np.testing.assert_array_equal(session.run({"x": X})["y"], np.abs(np.hstack([X, X])))


def test_an_entry_serves_only_its_domain_and_opsets(model):
    register_repeat(since=3)
    operator("Repeat")(lambda x, *, times: x)
    with pytest.raises(NodeError, match="opset 2"):
        Session(model).run({"x": X})


def test_a_missing_gradient_is_an_error_and_not_a_zero(model):
    register_repeat()
    with pytest.raises(NodeError, match="Repeat has no gradient"):
        Session(model).gradients({"x": X}, [Objective("y", "sum")])


def test_registering_loads_nothing_heavy_and_outranks_what_is_loaded_later():
    script = """
import sys
from netloupe.engine import operator
from netloupe.engine.operators import registry
mine = operator("Relu")(lambda x: x)
assert not {"numba", "onnx"} & sys.modules.keys()
assert registry.operators()["Relu"][0] is mine
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
