import ml_dtypes
import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest

from netloupe.engine import ArrayTensor, Key, Model, Objective, Session
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.lists import MARKED
from netloupe.io import save

WEIGHT = "net.conv1.weight"


def test_the_slices_are_linked_and_keep_their_place_while_stepping(user):
    user.press("F10")
    slices = user.inspector.slices
    user.click(slices.images[0], QPoint(1, slices.images[0].height() // 2 + 2))
    QTest.keyClick(user.inspector.sliders.rows[0][1], Qt.Key.Key_End)
    assert user.inspector.focus.position == (0, 3, 2, 3, 0)
    user.press("F10")
    assert user.inspector.readout.text() == f"[0, 3, 2, 3, 0] = {user.run.value('b')[0, 3, 2, 3, 0]!s}"


def test_nan_has_its_own_colour_and_marks_the_nodes_that_it_reaches(user):
    user.press("F5")
    user.edit(WEIGHT, "nan", "0, 0, 1, 0, 2")
    assert user.inspector.slices.images[0].layers[0][0].pixelColor(2, 0) == QColor(theme.current().nan)
    assert user.inspector.figures.figures["NaN / Inf"].text() == "1 / 0"
    assert all(cost.non_finite for cost in user.canvas.marks.costs.values())
    assert "holds NaN or Inf" in user.news


def test_an_expression_applies_to_the_selected_cells_and_history_undoes_it(user):
    original = user.model.tensors[WEIGHT].read()
    user.click_tensor(WEIGHT)
    user.click_tab(user.inspector.tabs, user.inspector.table)
    table = user.inspector.table.view
    user.click_item(table, table.model().index(0, 1))
    user.click_item(table, table.model().index(1, 2), Qt.KeyboardModifier.ShiftModifier)
    user.type(user.inspector.editor.expression, "x * 2")
    expected = original.copy()
    expected[0, 0, 1, 0:2, 1:3] *= 2
    np.testing.assert_array_equal(user.reading.array, expected)
    assert user.bench.tensors.index_of(WEIGHT).data(MARKED)

    history = user.bench.history.view
    assert history.model().index(1, 0).data() == f"{WEIGHT}[0, 0, 1, 0:2, 1:3] = x * 2"
    user.click_item(history, history.model().index(0, 0))
    np.testing.assert_array_equal(user.reading.array, original)
    assert not user.bench.tensors.index_of(WEIGHT).data(MARKED)
    user.press("Ctrl+Shift+Z")
    np.testing.assert_array_equal(user.reading.array, expected)


def test_a_refused_edit_says_why_and_changes_nothing(user):
    user.edit(WEIGHT, "1e99")
    assert WEIGHT in user.answer()
    assert not user.model.modified


def test_a_cell_of_a_value_is_overridden_not_edited(user):
    user.press("F5")
    user.click_node("relu")
    cells = user.inspector.table.cells
    assert cells.setData(cells.index(0, 0), "7", Qt.ItemDataRole.EditRole)
    user.wait()
    assert (user.run.value("b") == 7).sum() == 1 and not user.model.modified


def test_tensors_of_every_rank_and_type_can_be_shown(newcomer, tmp_path):
    arrays = {
        "scalar": np.array(2.5, np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "flags": np.array([True, False]),
        "nothing finite": np.array([np.nan, np.inf], np.float16),
        "constant": np.full((3, 3), 7, np.int64),
        "widest": np.array([[-1e300, 1e300], [0, 1]]),
        "long": np.arange(5000, dtype=np.int32),
        "complex": np.array([[1 + 2j, 3j], [0, -1]], np.complex64),
        "text": np.array([["=a", "<b>"], ["", "c"]], object),
        "narrow": np.arange(6).reshape(2, 3).astype(ml_dtypes.float8_e4m3fn),
        "eight axes": np.ones((2,) * 8, ml_dtypes.bfloat16),
        "six axes": np.ones((2, 1, 2, 3, 2, 2), np.float32),
    }
    save(Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()}), tmp_path / "odd.sqlite")
    newcomer.drop(tmp_path / "odd.sqlite")
    for page in (getattr(newcomer.inspector, name) for name in ("slices", "channels", "table", "statistics")):
        newcomer.inspector.tabs.setCurrentWidget(page)
        for name, array in arrays.items():
            newcomer.click_tensor(name)
            newcomer.inspector.grab()
            np.testing.assert_array_equal(newcomer.reading.array, array)


def test_backward_from_an_element_then_from_a_region_then_from_the_loss(user):
    def saliency(index):
        goal = Objective("a", "sum", index=index)
        return Session(user.model).gradients({"x": user.run.value("x")}, [goal], wrt=["x"])["x"]

    user.press("F5")
    user.click_node("conv1")
    position = user.inspector.focus.position
    user.click(user.inspector.tabs.from_here)
    assert user.reading.key == Key("x", "gradient") and user.news.startswith("Backward from a[")
    np.testing.assert_allclose(user.reading.array, saliency(position), atol=1e-5)

    user.click_node("conv1")
    user.click(user.inspector.heading.value)
    user.click_tab(user.inspector.tabs, table := user.inspector.table)
    user.click_item(table.view, table.cells.index(0, 0))
    user.click_item(table.view, table.cells.index(1, 2), Qt.KeyboardModifier.ShiftModifier)
    user.press("Shift+F6")
    np.testing.assert_allclose(user.reading.array, saliency((*position[:3], slice(2), slice(3))), atol=1e-5)
    user.press("F6")
    assert "mse against zero" in user.news
