"""The debugger's commands and their outcomes, against y = relu(x w) worked out with NumPy."""

import numpy as np
import pytest
from building import assert_close, model_of, node

from netloupe.engine import SGD, Breakpoint, Control, Edit, InputError, Key, Objective, Override, Phase, Session
from netloupe.engine.debugging.outcomes import FirstFault, NewLoss, RunChanges, WeightUpdate
from netloupe.engine.debugging.session import DebugSession, GradientProbe, UpdateSettings
from netloupe.engine.debugging.watching import Break
from netloupe.engine.editing import Formula
from netloupe.engine.running.alterations import Alterations

X = np.array([[1, 2]], np.float32)
W = np.array([[1, -2, 3], [0.5, 0.25, 1]], np.float32)
NAN = [Breakpoint("nan")]


def loss_of(w):
    return np.mean(np.maximum(X @ w, 0) ** 2)


def started(w=W, objectives=lambda: [Objective("y")]):
    session = DebugSession(Session(model_of([node("MatMul", "x w", "a"), node("Relu", "a", "y")], w=w)))
    session.start({"x": X}, objectives)
    return session


def finish(session, phase, breakpoints=(), **options):
    return session.move(lambda run: run.end_of(phase), breakpoints, Control(), **options)


def test_a_loss_is_told_once_and_an_update_with_the_loss_that_it_leads_to():
    session = started()
    assert finish(session, Phase.BACKWARD) == NewLoss(pytest.approx(loss_of(W)))
    assert finish(session, Phase.BACKWARD) is None
    stepped = W - 0.1 * X.T @ (2 / 3 * np.maximum(X @ W, 0))
    outcome = finish(session, Phase.UPDATE, settings=UpdateSettings(SGD(rate=0.1)))
    assert outcome == WeightUpdate(SGD(rate=0.1), pytest.approx((loss_of(W), loss_of(stepped))))
    assert_close(session.model.tensors["w"].read(), stepped)


def test_a_run_without_objectives_only_goes_forward():
    session = started(objectives=tuple)
    assert finish(session, Phase.UPDATE) is None and session.winners == {Key("y"): (0, 2)}
    with pytest.raises(InputError, match="no loss"):
        finish(session, Phase.BACKWARD, needs_loss=True)


def test_a_probe_stands_in_for_the_loss_and_trains_nothing():
    session = started()
    session.probe = GradientProbe("y", "0, 2")
    assert finish(session, Phase.UPDATE, needs_loss=True) == NewLoss(5)
    assert_close(session.run.read(Key("x", "gradient")), W[None, :, 2])
    assert session.loss is None and not session.model.can_undo


def test_a_fault_is_named_gone_back_to_and_cleared_by_an_edit():
    session = started(np.where(W == 3, np.inf, W))
    outcome = finish(session, Phase.FORWARD)
    assert isinstance(outcome, FirstFault) and outcome.step.name == "a_node"
    found = session.look_back(NAN, Control())
    assert (found.cause, found.source.element, session.run.cursor) == ("weight", (0, 2), 1)
    session.move(lambda _: 0, NAN, Control())
    assert isinstance(paused := finish(session, Phase.FORWARD, NAN), Break) and session.paused is paused
    Edit(("w",), Formula("1")).apply(session.model)
    assert session.refresh(Control()).cleared is paused and session.paused is None


def test_an_edit_and_its_undoing_are_measured_at_the_outputs():
    finish(session := started(), Phase.BACKWARD)
    assert session.refresh(Control()) == RunChanges()
    Edit(("w",), Formula("-x")).apply(session.model)
    edited, changes = session.model.revision, session.refresh(Control())
    assert [(each.name, each.difference.largest, each.classes) for each in changes.outputs] == [("y", 5, (2, 1))]
    assert changes.losses == pytest.approx((loss_of(W), loss_of(-W))) and changes.undone is None
    session.model.undo()
    assert session.refresh(Control()).undone is edited


def test_what_ifs_change_the_outputs_until_they_are_taken_back():
    finish(session := started(), Phase.FORWARD)
    plain = session.what_ifs
    assert session.supply("a", np.full((1, 3), 9, np.float32), Control()).outputs[0].difference.largest == 9
    session.withdraw("a", Control())
    assert session.what_ifs == plain
    changes = session.alter(Alterations(overrides=(Override("a", "2 * x"),)), Control())
    assert changes.outputs[0].difference.largest == 5 and session.what_ifs != plain
    assert_close(session.run.value("y"), 2 * np.maximum(X @ W, 0))
