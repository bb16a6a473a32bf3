import threading

import numpy as np
import pytest

from netloupe.engine import Key, Phase, Run
from netloupe.engine.warmup import warm_up


@pytest.fixture
def endless_step(monkeypatch):
    """Makes a run go on until it is stopped. The event is set once it has begun."""
    begun = threading.Event()

    def advance(self, last, control, *_):
        begun.set()
        while not threading.Event().wait(0.01):
            control.check()

    monkeypatch.setattr(Run, "advance", advance)
    return begun


@pytest.fixture
def slow_compiler(monkeypatch):
    """Compiling goes on until the event is set."""
    done = threading.Event()

    def slow(control):
        control.report(0, 1, "Compiling")
        while not done.wait(0.01):
            control.check()
        warm_up(control)

    monkeypatch.setattr("netloupe.gui.state.kernels.warm_up", slow)
    return done


def test_while_kernels_compile_the_model_opens_and_a_run_waits(slow_compiler, newcomer, make_model):
    user, debugger = newcomer, newcomer.workspace.debugger
    user.drop(make_model(), wait=False)
    user.qtbot.waitUntil(lambda: bool(user.model and user.reading) and user.news == "Compiling…", timeout=60_000)
    user.press("F5", "Shift+F5", wait=False)
    user.qtbot.waitUntil(lambda: not debugger.busy)
    user.press("F10", wait=False)
    assert debugger.busy and debugger.cursor == 0
    slow_compiler.set()
    user.wait()
    assert debugger.cursor == 1


def test_quick_presses_add_up_and_step_back_undoes_one(user):
    user.press("F10", "F10", "F10")
    assert user.run.cursor == 3
    user.press("Shift+F10")
    assert (user.run.cursor, user.reading.key) == (2, Key("b"))
    assert user.state.startswith("Paused at step 3") and user.canvas.marks.next_label == "next: Identity"
    user.press("Ctrl+Shift+F5")
    assert (user.state, user.canvas.marks.costs) == ("Ready", {})


def test_continue_ends_each_pass_and_never_changes_the_weights(user):
    user.press("F5")
    assert (user.state, user.canvas.marks.next_label) == ("Forward pass done", "next: loss")
    user.press("F10")
    assert user.canvas.marks.next_label == "next: backward"
    user.press("F5", "F5")
    assert user.state == "Backward pass done" and not user.model.modified
    assert not user.window.toolbar.buttons["continue"].isEnabled()
    assert user.canvas.marks.next_row == "net.conv1.weight"


def test_minimize_takes_one_undoable_sgd_step_at_the_chosen_rate(user):
    user.press("F6")
    name, loss = "net.conv1.bias", user.run.loss
    weight, gradient = user.model.tensors[name].read(), user.run.gradient(name)
    user.type(user.window.toolbar.rate, "0.02")
    user.press("F7")
    np.testing.assert_allclose(user.model.tensors[name].read(), weight - 0.02 * gradient, rtol=1e-5)
    assert user.run.loss < loss
    assert f"loss {loss:.5g} → {user.run.loss:.5g}" in user.news
    user.press("Ctrl+Z")
    assert user.run.loss == pytest.approx(loss)


def test_a_click_on_the_timeline_goes_there(user):
    user.press("F6")
    timeline = user.bench.timeline
    user.click(timeline, timeline.slot(1).center().toPoint())
    assert (user.run.cursor, user.workspace.selection.node.name) == (2, "relu")
    user.click(timeline, timeline.slot(6).center().toPoint())
    assert user.run.steps[user.run.cursor - 1].phase is Phase.BACKWARD


def test_stop_ends_a_run(user, endless_step):
    user.press("F5", wait=False)
    user.qtbot.waitUntil(endless_step.is_set, timeout=60_000)
    assert user.state.startswith("Running")
    user.click(user.window.toolbar.buttons["stop"])
    assert user.state.startswith("Stopped at step 1")


def test_closing_during_a_run_joins_the_workers(user, endless_step):
    user.press("F5", wait=False)
    user.qtbot.waitUntil(endless_step.is_set, timeout=60_000)
    assert user.window.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("netloupe-run")]


def test_a_node_that_cannot_run_is_named_once_and_selected(newcomer, make_model):
    newcomer.drop(make_model(last="Mystery"))
    newcomer.press("F5", "F5")
    assert "'last' (Mystery)" in newcomer.answer()
    assert newcomer.workspace.selection.node.name == "last" and newcomer.state.startswith("Failed at step 5")
    newcomer.click_node("relu")
    assert newcomer.reading.array.shape == (1, 4, 4, 6, 8)
