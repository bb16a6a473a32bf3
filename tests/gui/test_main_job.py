import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

from netloupe.engine import Key, Phase


def test_open_step_backward_edit_save_and_reopen(newcomer, make_model, tmp_path):
    user, weight = newcomer, "net.conv1.weight"
    user.click(user.window.welcome.open)
    user.choose_file(make_model())
    assert user.window.windowTitle().startswith("tiny.onnx")

    user.press("F10")
    assert user.reading.key == Key("a")
    assert user.canvas.marks.next_box == user.canvas.scene.display.box_of_node["relu"]
    assert "seeded random" in user.news

    user.click(user.window.toolbar.buttons["backward"])
    assert user.run.cursor == user.run.end_of(Phase.BACKWARD)
    assert user.reading.key == Key("a", "gradient") and user.reading.array.any()
    assert "mse against zero" in user.news

    user.click(user.inspector.heading.value)
    user.click_node("last")
    before = user.reading.array.copy()

    user.click_tensor(weight)
    user.click_tab(user.inspector.tabs, user.inspector.table)
    table = user.inspector.table.view
    user.click_item(table, table.model().index(1, 2))
    QTest.keyClick(table, Qt.Key.Key_F2)
    user.type(table.findChild(QLineEdit), "2.5")
    assert table.model().index(1, 2).data() == "2.5"
    assert "Output 'y' changed by up to" in user.news
    assert "1 unsaved edit" in user.window.status.totals.text()

    user.click_node("last")
    after = user.reading.array.copy()
    assert not np.allclose(before, after)

    user.press("Ctrl+Shift+S")
    user.choose_file(tmp_path / "patched")  # The suffix is that of the open file.
    assert not user.window.isWindowModified()

    edited = user.model
    user.press("Ctrl+O")
    user.choose_file(tmp_path / "patched.onnx")
    assert user.model is not edited
    assert user.model.tensors[weight].read()[0, 0, 1, 1, 2] == 2.5
    user.press("F5")
    np.testing.assert_allclose(user.reading.array, after, atol=1e-5)


def test_the_example_opens_with_its_scan_and_target(newcomer):
    newcomer.click(newcomer.window.welcome.example)
    assert len(newcomer.reading.axes.planes) == 3
    assert "random" not in newcomer.window.toolbar.buttons["inputs"].text()
    newcomer.press("F6")
    assert newcomer.news.startswith("Loss") and "zero" not in newcomer.news
