"""Problems, the Timeline, the edges and the status bar show what is so."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_building import value
from PySide6.QtGui import QColor

from netloupe.gui.graph_view.painting.drawing import Drawing
from netloupe.gui.inputs.dialog import InputsDialog
from netloupe.gui.widgets import theme

RANDOM = np.random.default_rng(0)


def node(op, inputs, output, name=None, **attributes):
    return helper.make_node(op, inputs.split(), [output], name or f"{output}_node", **attributes)


def write(path, nodes, shape, **weights):
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "graph", [value("x", shape=shape)], [value("y", shape=None)], stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def cells(sheet, column):
    return [sheet.model().index(row, column).data() for row in range(len(sheet.rows))]


def test_a_scan_that_is_not_normalised_is_told_of_once_until_it_is(newcomer, tmp_path):
    user, ones, zeros = newcomer, np.ones(1, "f4"), np.zeros(1, "f4")
    nodes = [node("BatchNormalization", f"{x} one zero zero one", y) for x, y in ("xa", "ay")]
    np.save(tmp_path / "ct.npy", RANDOM.normal(-300, 400, (1, 1, 60, 60)).astype("f4"))
    user.drop(write(tmp_path / "net.onnx", nodes, [1, 1, 60, 60], one=ones, zero=zeros), tmp_path / "ct.npy")
    user.press("F5")
    panel = user.click_panel("Problems")
    assert (cells(panel.sheet, 0), cells(panel.sheet, 1)) == (["Not normalised"], ["a_node"])
    assert "stored statistics. Normalise the input" in panel.detail.text()
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    box = dialog.inputs["x"].choices["normalise"]
    box.setCurrentIndex(box.findData("zscore"))
    user.click(dialog.use)
    assert not panel.sheet.rows and not panel.detail.text() and panel.summary.text().startswith("No problems")


def test_dead_channels_share_a_row_that_is_no_problem_and_names_show_whole(newcomer, tmp_path):
    user, name = newcomer, "/resnet/encoder/stages.{}/layers.0/layer/layer.0/activation/Relu"
    nodes = [node("Add", "x shift", "a"), node("Relu", "a", "b", name.format(0))]
    nodes += [node("Add", "b more", "c"), node("Relu", "c", "y", name.format(1))]
    shift, more = np.float32([[0], [-99], [0], [0]]), np.float32([[0], [0], [-99], [0]])
    user.drop(write(tmp_path / "net.onnx", nodes, [1, 4, 32], shift=shift, more=more))
    user.press("F5")
    panel = user.click_panel("Problems")
    assert cells(panel.sheet, 1) == [name.format(1)] and panel.summary.text().startswith("No problems and 1 note")
    assert "2 layers" in panel.detail.text() and "2 of 4" in panel.detail.text()
    assert panel.sheet.columnWidth(1) >= panel.sheet.sizeHintForColumn(1)
    user.edit("shift", "-99")
    assert cells(user.click_panel("Problems").sheet, 0) == ["Dead layer"]


@pytest.mark.parametrize("fill", [-1e9, -3.4e38, -np.inf])
def test_a_mask_is_no_problem_but_an_overflow_beside_it_is(newcomer, tmp_path, fill):
    user = newcomer
    nodes = [node("Mul", "x gain", "s"), node("Where", "keep s fill", "m"), node("Softmax", "m", "y")]
    weights = {"gain": np.ones(3, "f4"), "keep": np.array([True, True, False]), "fill": np.float32(fill)}
    user.drop(write(tmp_path / "net.onnx", nodes, [2, 3], **weights))
    user.press("F5")
    assert not (sheet := user.click_panel("Problems").sheet).rows
    user.edit("gain", "6e4")
    assert cells(sheet, 1) == ["s_node"]


def test_the_timeline_draws_no_bar_for_an_index(newcomer, tmp_path):
    user, end = newcomer, numpy_helper.from_array(np.array([2**63 - 1]))
    nodes = [node("Constant", "", "end", value=end), node("Slice", "x start end", "s"), node("Mul", "s gain", "y")]
    user.drop(write(tmp_path / "net.onnx", nodes, [2, 3], start=[0], gain=np.float32([1, 1, 1])))
    user.press("F5")
    timeline = user.bench.timeline

    def height(step):
        picture, slot = timeline.grab().toImage(), timeline.slot(step).toRect()
        inks = {QColor(theme.current().bar).rgb(), QColor(theme.current().accent).rgb()}
        return sum(picture.pixel(slot.center().x(), y) in inks for y in range(slot.top(), slot.bottom()))

    assert height(0) <= 3 < height(1)


def test_edges_show_the_real_shape_of_what_a_group_hands_on(newcomer, tmp_path, monkeypatch):
    user, drawn, text = newcomer, [], Drawing.text
    nodes = [
        node("NonZero", "x", "places", "/first/NonZero"),
        node("Cast", "places", "found", "/first/Cast", to=TensorProto.FLOAT),
        node("ReduceMax", "found", "top", "/first/ReduceMax", keepdims=0),
        node("Mul", "top found", "scaled", "/second/Mul"),
        node("Neg", "scaled", "y", "/second/Neg"),
    ]
    user.drop(write(tmp_path / "net.onnx", nodes, [2, 3]))
    user.command("fold-all")
    monkeypatch.setattr(
        Drawing, "text", lambda self, *given, **more: drawn.append(given[3]) or text(self, *given, **more)
    )

    def labels():
        drawn.clear()
        user.canvas.grab()
        return [each for each in drawn if "×" in each or each == "scalar"]

    assert sum(bool(box.group) for box in user.canvas.scene.display.boxes) == 2
    assert labels().count("2×?") == 2
    user.press("F5")
    assert labels() == ["2×3", "2×6", "2×6"]


@pytest.mark.parametrize("change", ["override", "edit", "precision", "supplied"])
def test_news_of_a_change_goes_when_it_is_taken_back(user, tmp_path, change):
    user.press("F5")
    if change == "edit":
        user.edit("net.conv1.bias", "x + 1")
    elif change == "override":
        user.click_node("relu")
        user.type(user.inspector.editor.expression, "0")
    elif change == "precision":
        user.workspace.debugger.set_precision("float16")
    else:
        np.save(tmp_path / "b.npy", np.ones((1, 4, 4, 6, 8), "f4"))
        user.workspace.supply("b", tmp_path / "b.npy")
    user.wait()
    assert "changed by up to" in user.news
    if change == "edit":
        user.press("Ctrl+Z")
    else:
        user.click(user.click_panel("What if").remove)
    assert user.news and "changed" not in user.news
    if change == "edit":
        user.press("Ctrl+Shift+Z")
        assert "changed by up to" in user.news
