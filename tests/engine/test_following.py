"""What runs a model when the model gets another graph."""

import numpy as np
import pytest
from building import model_of, node, normal

from netloupe.engine import SGD, InputError, Key, Model, Session, Trainer, extended_graph

X, W, B = normal(4, 3), normal(3, seed=1), normal(3, seed=2)
SCALED = model_of([node("Mul", "x w", "y")], w=W, b=B)
SHIFTED = model_of([node("Add", "x b", "y")], w=W, b=B)
RENAMED = model_of([node("Mul", "x w", "z")], outputs="z", w=W, b=B)


def test_a_session_follows():
    session = Session(model := Model(SCALED.graph, SCALED.tensors))
    for source, want, trained in ((SCALED, X * W, "w"), (SHIFTED, X + B, "b"), (SCALED, X * W, "w")):
        model.commit("Switch", {}, graph=source.graph)
        np.testing.assert_array_equal(session.run({"x": X})["y"], want)
        assert session.gradients({"x": X}, {"y": X}).keys() == {"x", trained}
        (run := session.start({"x": X})).finish()
        np.testing.assert_array_equal(run.value("y"), want)


def test_a_trainer_follows_or_says_why_it_cannot():
    trainer = Trainer(model := Model(SCALED.graph, SCALED.tensors), {"x": X, "y": X}, SGD())
    assert trainer.parameters == ("w",)
    model.commit("Switch", {}, graph=RENAMED.graph)
    for _ in range(2):
        with pytest.raises(InputError, match="The data holds 'y'"):
            trainer.step()
    model.commit("Switch", {}, graph=SHIFTED.graph)
    step = trainer.step()
    assert step.loss == pytest.approx(np.mean(B**2)) and step.gradient_norms.keys() == {"b"}


def test_a_run_refuses_until_its_graph_is_back():
    (run := Session(model := Model(SCALED.graph, SCALED.tensors)).start({"x": X})).finish()
    twin = run.twin()
    model.commit("Switch", {}, graph=RENAMED.graph)
    uses = run.step, run.refresh, run.twin, lambda: run.read(Key("y")), lambda: run.value("z")
    for use in (*uses, lambda: extended_graph(run)):
        with pytest.raises(InputError, match="Start a new run"):
            use()
    np.testing.assert_array_equal(twin.value("y"), X * W)
    model.undo()
    np.testing.assert_array_equal(run.value("y"), X * W)
