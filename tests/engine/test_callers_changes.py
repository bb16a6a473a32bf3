"""What a caller does to a list or an array after passing it reaches the next call, and nothing before."""

import numpy as np
import pytest
from building import model_of, node, normal

from netloupe.engine import SGD, ArrayTensor, Edit, Objective, Override, Precision, SavedRun, Session
from netloupe.engine.editing.operations import Block

X = np.array([1.0001, 2, 3, 4], np.float32)
W = np.array([5, 6, 7, 8], np.float32)


def product():
    return model_of([node("Mul", "x w", "y")], w=W)


@pytest.mark.parametrize("kind", [list, np.array, lambda places: (list(places),)])
def test_a_kept_plan_has_its_own_index(kind):
    session, index = Session(product()), kind([0])
    objective = Objective("y", "sum", index=index)
    assert session.gradients({"x": X}, [objective])["x"].tolist() == [5, 0, 0, 0]
    (index[0] if isinstance(index, tuple) else index)[0] = 2
    assert session.gradients({"x": X}, [Objective("y", "sum", index=kind([0]))])["x"].tolist() == [5, 0, 0, 0]
    assert session.gradients({"x": X}, [objective])["x"].tolist() == [0, 0, 7, 0]


def test_a_run_keeps_what_it_was_planned_with():
    run, index, target, wrt, frozen = Session(product()).start({"x": X}), [1], np.zeros(4, "f"), ["x", "w"], []
    run.plan([Objective("y", "mse", target, index=index)], SGD(rate=1), wrt=wrt, frozen=frozen)
    index[0], target[:], wrt[:], frozen[:] = 3, 100, ["x"], ["w"]
    run.alter(overrides=[Override("y", "x", "0")])
    run.finish()
    assert run.loss == 12**2
    assert run.model.tensors["w"].read().tolist() == [5, 6 - 2 * 12 * 2, 7, 8]


def test_planning_again_with_the_same_objective_takes_its_present_target():
    run, objective = Session(product()).start({"x": X}), Objective("y", "l1", np.zeros(4, "f"), index=[1])
    for target, loss in ((0, 12), (2, 10)):
        objective.target[:] = target
        run.plan([objective])
        run.finish()
        assert run.loss == loss


def test_a_precision_counts_as_it_was_when_it_was_passed():
    precision = Precision(nodes={})
    session = Session(product(), precision=precision)
    (run := session.start({"x": X})).finish()
    precision.nodes["y_node"] = "float16"
    assert session.run({"x": X})["y"][0] == X[0] * W[0]
    run.alter(precision)
    assert run.value("y")[0] == 5
    precision.nodes.clear()
    run.alter(precision)
    assert run.value("y")[0] == X[0] * W[0]


def test_packed_filters_follow_an_array_that_is_passed_again():
    x, w = normal(1, 2, 5, 5), np.ones((2, 2, 3, 3), np.float32)
    session = Session(model := model_of([node("Conv", "x w", "y")], w=w))
    first = session.run({"x": x})["y"]
    w *= 2
    assert (model.tensors["w"].read() == 1).all()
    for factor in (2, 4):
        np.testing.assert_array_equal(session.run({"x": x, "w": w})["y"], factor * first)
        model.commit("Replace", {"w": ArrayTensor.of(w)})
        w *= 2
        np.testing.assert_array_equal(session.run({"x": x})["y"], factor * first)


def test_the_history_keeps_an_edit_as_it_was_made():
    model, index, rows = product(), [0, 1], [1.0, 2.0]
    Edit(("w",), Block(rows), index).apply(model)
    model.edit("w", values := np.array([9.0]), other := [3])
    index[0], rows[0], values[0], other[0] = 2, -1.0, -1, 2
    assert model.tensors["w"].read().tolist() == [1, 2, 7, 9]
    model.history[1].edit.apply(again := product())
    assert again.tensors["w"].read().tolist() == [1, 2, 7, 8]


def test_a_saved_run_keeps_its_inputs_and_settings():
    x, settings = X.copy(), {"notes": ["first"]}
    run = Session(product()).start({"x": x})
    x[:] = 0
    run.finish()
    saved = SavedRun.of(run, "one", settings=settings)
    settings["notes"].append("second")
    assert saved.settings["notes"] == ["first"] and run.value("y")[1] == 12


def test_a_method_can_stop_watching_a_model():
    model, calls = product(), [1, 2, 3]
    model.watch(calls.pop)
    model.edit("w", 0)
    model.unwatch(calls.pop)
    model.undo()
    assert calls == [1, 2]
