"""Stacks of identical blocks, weights under their layers, shortened names, and what must not be clipped."""

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetrics
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDockWidget, QPushButton
from repeated_blocks import write_blocks

from netloupe.engine import Key
from netloupe.gui.graph_layout.scene import CHART_INSET, WIDTH
from netloupe.gui.graph_view.painting.drawing import Drawing
from netloupe.gui.graph_view.painting.surfaces import Svg
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.shortening import WORD, shortened


@pytest.fixture
def stacked(newcomer, tmp_path):
    newcomer.drop(write_blocks(tmp_path / "blocks.onnx", between=True))
    newcomer.click(newcomer.bench.graph.bar.stack)
    return newcomer


def stacks(user):
    return [(box.title, len(box.blocks)) for box in user.canvas.scene.display.boxes if box.blocks]


def click_bar(user, number):
    box = user.canvas.scene.display.box_of_node["/h.0/Add"]
    user.canvas.reveal(box)
    across = CHART_INSET + (number + 0.5) * (WIDTH - 2 * CHART_INSET) / 8
    user.click(user.canvas, (user.canvas.place_of(box).topLeft() + QPointF(across, 85) * user.canvas.zoom).toPoint())


def test_a_stack_is_stepped_through_and_charts_what_onnx_runtime_computes(stacked, tmp_path):
    user = stacked
    assert stacks(user) == [("h.0–7", 8)]
    click_bar(user, 4)
    QTest.keyClick(user.canvas, Qt.Key.Key_Right)
    assert user.workspace.selection.group.name == user.canvas.marks.selected_block.name == "h.5"
    user.press("F9", "F5")
    marks = user.canvas.marks
    assert (user.run.next_step.name, marks.next_label) == ("/h.5/mlp/up/MatMul", "next: MatMul in h.5")
    assert [block.name for block in marks.block_breakpoints] == ["h.5"] and len(marks.chart.figures) == 5
    user.press("F11", "F11", "F11")
    assert (user.run.next_step.name, stacks(user)) == ("/Neg_6", [("h.0–7", 8)])

    user.press("F5")
    proto, names = onnx.load(tmp_path / "blocks.onnx"), [f"/h.{number}/Add_output_0" for number in range(8)]
    proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    wanted = onnxruntime.InferenceSession(proto.SerializeToString()).run(names, {"x": user.run.value("x")})
    figures = [
        figure
        for _, figure in sorted((block.name, figure) for block, figure in user.canvas.marks.chart.figures.items())
    ]
    np.testing.assert_allclose(figures, [abs(each).max() for each in wanted], rtol=1e-3)
    user.command("colour-time")
    assert user.canvas.marks.chart.colouring.id == "time"
    user.press("Ctrl+B")
    assert stacks(user) == [("h.0–7", 8), ("∂ h.7–0", 8)]


def test_choosing_a_weight_opens_only_its_block_and_folding_puts_it_back(stacked):
    user = stacked
    user.click_tensor("onnx::MatMul_6")
    assert user.reading.key == Key("onnx::MatMul_6") and stacks(user) == [("h.0–2", 3), ("h.4–7", 4)]
    assert user.canvas.scene.display.boxes[user.canvas.marks.selected_box].node.name == "/h.3/mlp/up/MatMul"
    user.click_node("/h.3/Add")
    user.press("Ctrl+.")
    assert stacks(user) == [("h.0–7", 8)]
    user.click_node("/h.0/Add")
    QTest.keyClick(user.canvas, Qt.Key.Key_Return)
    user.wait()
    assert stacks(user) == [("h.1–7", 7)]
    user.workspace.select_node(user.model.graph.by_name["/Neg_4"])
    user.wait()
    assert user.canvas.scene.display.boxes[user.canvas.marks.selected_box].node.name == "/Neg_4"
    user.press("Ctrl+\\")
    assert not stacks(user)

    [layers] = user.bench.tensors.catalogue.root.children
    assert layers.children[3].names == ("h.3.mlp.up.bias", "onnx::MatMul_6", "onnx::MatMul_7")


def test_the_next_label_stays_in_view(user):
    class Texts(Svg):
        def text(self, x, baseline, text, size, bold, ink):
            if "next" in text:
                ends.append(x + QFontMetrics(theme.font(size, bold=bold)).horizontalAdvance(text))

    user.press("F10")
    scene, marks, ends = user.canvas.scene, user.canvas.marks, []
    view = QRectF(0, 0, scene.layout.boxes[marks.next_box][2] + 20, scene.height)
    Drawing(Texts(view), scene, marks, theme.current()).paint(view)
    assert ends and max(ends) <= view.right()


def test_no_panel_below_the_graph_squeezes_the_inspector(user):
    before = user.inspector.width()
    user.command("compare-float16")
    dock = user.window.findChild(QDockWidget, "Run")
    for each in dock.widget().findChildren(QPushButton):  # As if every panel had all that it can to offer.
        each.setHidden(False)
    user.wait()
    assert {
        name: page.minimumSizeHint().width()
        for name, page in dock.pages.items()
        if page.minimumSizeHint().width() > 600
    } == {}
    assert user.inspector.width() == before


def test_no_two_names_of_a_transformer_are_shortened_alike(qapp):
    modules = "self/query", "self/key", "self/value", "output/dense"
    modules = [*(f"attention/{each}" for each in modules), "intermediate/dense", "output/dense"]
    names = [
        f"/{half}/layer.{number}/{module}/{op}"
        for half in ("encoder", "decoder")
        for number in (0, 1, 11)
        for module in modules
        for op in ("MatMul", "Add", "Add_1")
    ]
    metrics = QFontMetrics(theme.font(12))
    width = metrics.horizontalAdvance("/encoder…11/attention/output…MatMul")
    short = [shortened(name, names, metrics, width) for name in names]
    assert len(set(short)) == len(names) and max(map(metrics.horizontalAdvance, short)) <= width


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("aB1é./_: ", max_size=60), min_size=1, max_size=5), st.integers(20, 200))
def test_any_name_is_shortened_to_fit(qapp, names, width):
    metrics = QFontMetrics(theme.font(12))
    assert "".join(WORD.findall(names[0])) == names[0]
    assert metrics.horizontalAdvance(shortened(names[0], names, metrics, width)) <= width + 1
