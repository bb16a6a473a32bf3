"""Stepping into a loop in the window."""

import numpy as np
from body_cases import COUNTDOWN, GATHERING, NESTED, written
from PySide6.QtWidgets import QDialog


def fed(user, folder, text, x, n):
    user.drop(written(folder, text))
    for name, array in {"x": np.float32(x), "n": np.array(n)}.items():
        np.save(folder / f"{name}.npy", array)
    user.drop(folder / "x.npy", folder / "n.npy")
    return user.bench.graph.bar


def test_the_graph_the_stack_and_the_inspector_follow_the_cursor(newcomer, tmp_path):
    bar = fed(user := newcomer, tmp_path, NESTED, [1, 2, 3], 3)
    display = user.canvas.scene.display
    assert display.boxes[display.box_of_node["loop"]].rows[-1] in user.model.graph.fixed
    user.click(bar.into)
    assert (bar.summary.text(), user.state) == ("loop: turn 0", "Paused at step 1 of 6, forward, in turn 0 of 'loop'")
    user.press(*["Ctrl+F11"] * 4, "F10", "F10")
    assert bar.summary.text() == "loop: turn 0 › choice: else_branch"
    np.testing.assert_allclose(user.reading.array, [1.3, 2.6, 3.9], 1e-6)
    stack = user.click_panel("Call stack").sheet
    assert [len(each.places) for each in stack.rows] == [2, 1, 0]
    user.click_item(stack, stack.model().index(1, 0))
    assert bar.summary.text() == "loop: turn 0"
    user.press("Shift+F11")
    user.click_node("mix")
    user.press("F9", "F5", "F5")
    assert user.state == "Paused at a breakpoint: step 6 of 6, forward, in turn 1 of 'loop'"
    user.press("Ctrl+Shift+F9", "Shift+F11")
    assert user.state == "Forward pass done" and not user.workspace.diagram.trail
    user.click_tensor("w")
    user.click_node("bias")
    assert bar.summary.text() == "loop: turn 2 · finished"
    np.testing.assert_array_equal(user.reading.array, user.run.value("y"))


def test_a_nan_that_came_in_by_a_sequence(newcomer, tmp_path):
    fed(user := newcomer, tmp_path, GATHERING, [1, np.nan], 0)
    user.press("Ctrl+Shift+N", "F5")
    assert user.bench.pause.reason.text().endswith("It came in by the input all[0, 1] = nan.")
    user.click(user.bench.pause.source)
    user.click(user.bench.pause.element)
    assert user.inspector.focus.position == (0, 1)


def test_breaking_on_nan_and_in_a_turn(newcomer, tmp_path):
    bar = fed(user := newcomer, tmp_path, COUNTDOWN, [9, 4], 6)
    user.press("Ctrl+Shift+N", "F5")
    assert user.bench.pause.title.text() == "NaN or Inf at 'log' (Log) in turn 3 of 'loop'"
    assert (bar.summary.text(), user.inspector.focus.position) == ("loop: turn 3", (1,))
    user.edit("one", "0.5")
    assert "No more NaN" in user.news and bar.summary.text() == "loop: turn 3"
    user.click_node("down")
    user.click(user.inspector.heading.diff)
    assert [each.array[1] for each in (user.reading, *user.reading.companions)] == [2, 0, 2]
    user.click(user.inspector.heading.value)
    user.click_node("add")
    user.press("Shift+F9")
    [dialog] = user.dialogs(QDialog)
    dialog.place.setCurrentIndex(1)
    dialog.condition.setCurrentIndex(0)
    user.type(dialog.turn, "5")
    user.press("F5", "Shift+F10", "Shift+F10", "Shift+F10")
    assert user.state == "Paused at the end of turn 4 of 'loop'"
    user.press("Ctrl+Shift+F5")
    assert user.state == "Ready" and not user.workspace.diagram.trail
