"""On a small screen, nothing covers the graph or a picture, and every picture can be read. Keys reach it all."""

import h5py
import numpy as np
import pytest
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QWidget
from tiny import node, write_onnx
from window_checks import faults_of

from netloupe.engine import Key

Keys = Qt.Key


def on_screen(widget):
    return QRect(widget.mapToGlobal(QPoint()), widget.size())


def covers(user, widget):
    """The handle between two docks reaches a little way into each."""
    inside = on_screen(widget).adjusted(3, 3, -3, -3)
    others = (each for each in user.window.findChildren(QWidget) if each.isVisible() and not each.isAncestorOf(widget))
    return [each for each in others if on_screen(each).intersects(inside)]


def panes(user):
    return [[pane for pane in view.panes if pane.isVisible()] for view in user.inspector.slices.views if view.reading]


@pytest.fixture
def volume(newcomer, tmp_path):
    """A segmenter of three classes, after its forward pass."""
    generator = np.random.default_rng(0)
    weights = {
        "w": generator.standard_normal((3, 1, 1, 1, 1), "f"),
        "v": generator.standard_normal((3, 3, 1, 1, 1), "f"),
    }
    nodes = [node("Conv", ["x", "w"], ["a"], "first"), node("Conv", ["a", "v"], ["b"], "second")]
    nodes.append(node("Softmax", ["b"], ["y"], "softmax", axis=1))
    newcomer.drop(write_onnx(tmp_path / "net.onnx", nodes, {"x": np.zeros((1, 1, 16, 16, 16), "f")}, weights, ["y"]))
    newcomer.press("F5")
    return newcomer


def test_nothing_lies_over_the_graph_and_the_minimap_scrolls_it(user):
    graph, canvas = user.bench.graph, user.canvas
    assert not graph.legend.isVisible()
    user.command("colour-time")
    user.press("F5", "Ctrl+=", "Ctrl+=", "Ctrl+=", "Ctrl+=")
    minimap = graph.rail.minimap
    assert graph.legend.isVisible() and minimap.isVisible() and not covers(user, canvas) and not faults_of(graph)
    QTest.keyClick(minimap, Keys.Key_Home)
    assert canvas.view.top() < 0 and canvas.view.bottom() < canvas.scene.height
    QTest.keyClick(minimap, Keys.Key_End)
    assert canvas.view.top() > 0 and canvas.view.bottom() > canvas.scene.height
    user.click(minimap, QPoint(minimap.width() // 2, 6))
    assert canvas.view.top() < 0


@pytest.mark.parametrize(("count", "least_seen"), [(3, 3), (12, 3)])
def test_a_graph_opens_at_its_inputs(newcomer, tmp_path, count, least_seen):
    names = [f"x{number}" for number in range(count)]
    nodes = [node("Neg", [name], [f"{name}n"], f"neg{name}") for name in names]
    nodes.append(node("Sum", [f"{name}n" for name in names], ["y"], "sum"))
    newcomer.drop(write_onnx(tmp_path / "wide.onnx", nodes, dict.fromkeys(names, np.zeros(2, "f")), {}, ["y"]))
    canvas = newcomer.canvas
    inputs = canvas.scene.display.box_of_input.items()
    seen = [name for name, box in inputs if canvas.rect().contains(canvas.place_of(box).toRect())]
    assert "x0" in seen and len(seen) >= least_seen


def test_no_slice_of_a_diff_is_too_small_to_read(volume):
    volume.press("Ctrl+D")
    for width in (1, 480, 800):
        volume.bench.resizeDocks([volume.bench.dock_of("Inspector")], [width], Qt.Orientation.Horizontal)
        volume.wait()
        assert len(panes(volume)) == 3
        assert min(min(pane.width(), pane.height()) for view in panes(volume) for pane in view) >= 96


def test_a_view_with_room_for_one_slice_shows_the_one_that_is_worked_in(volume):
    volume.press("Ctrl+D")
    a, b, difference = volume.inspector.slices.views
    assert panes(volume) == [a.images[:1], b.images[:1], difference.images]
    volume.click(difference.images[1])
    assert panes(volume)[:2] == [a.images[1:2], b.images[1:2]]
    a.images[1].setFocus()
    QTest.keyClick(a.images[1], Keys.Key_Return)
    volume.wait()
    assert panes(volume)[:2] == [a.images[2:], b.images[2:]] and a.images[2].hasFocus()


def test_an_explanation_covers_nothing_and_ends_with_escape(volume):
    volume.press("F4")
    inspector, why = volume.inspector, volume.inspector.why
    assert volume.reading.explains and why.method.hasFocus() and not faults_of(inspector)
    assert not any(covers(volume, each) for each in (volume.canvas, *panes(volume)[0]))
    assert panes(volume)[0][0].frame().height() >= 200
    QTest.keyClick(why.method, Keys.Key_Escape)
    volume.edit("v", "x * 2")
    assert not why.isVisible() and volume.reading.key == Key("v")


def test_the_window_of_the_colours_and_the_legend_are_worked_by_keys(volume):
    inspector = volume.inspector
    histogram, legend = inspector.figures.histogram, inspector.slices.views[0].bar
    for key in (Keys.Key_Down, Keys.Key_Space):
        QTest.keyClick(legend, key)
    assert inspector.appearance.hidden == {legend.legend[1].label}
    low, high = volume.reading.array.min(), volume.reading.array.max()
    QTest.keyClick(histogram, Keys.Key_Down)
    narrower = low + 0.05 * (high - low), high - 0.05 * (high - low)
    assert inspector.appearance.window(volume.reading) == pytest.approx(narrower, rel=1e-3)
    QTest.keyClick(histogram, Keys.Key_0)
    assert inspector.appearance.window(volume.reading) is None


def test_only_what_applies_to_the_tensor_is_offered(user):
    inspector, tabs = user.inspector, user.inspector.tabs

    def offered():
        titles = [tabs.tabText(each) for each in range(tabs.count()) if tabs.isTabVisible(each)]
        return titles, [icon for icon, each in inspector.buttons.by_icon.items() if not each.isVisible()]

    user.click_tensor("net.conv1.weight")
    assert offered() == (["Slices", "Channels", "Table", "Stats", "Node"], ["layers-outline"])
    for page in (inspector.channels, inspector.table, inspector.statistics, inspector.node, inspector.slices):
        user.click_tab(tabs, page)
        assert not faults_of(inspector)
    user.click_tensor("net.conv1.bias")
    assert offered() == (["Slices", "Table", "Node"], ["layers-outline", "axis-arrow"])


def test_a_lone_volume_keeps_its_three_slices_at_any_shape_that_has_room(volume):
    view = volume.inspector.slices.views[0]
    for size in ((400, 230), (290, 400), (700, 150)):
        view.resize(*size)
        assert panes(volume) == [view.images]


def test_a_run_that_has_no_loss_ends_with_its_output_in_view(newcomer, tmp_path):
    nodes = [node("Neg", [f"x{number}"], [f"x{number + 1}"], f"neg{number}") for number in range(20)]
    newcomer.drop(write_onnx(tmp_path / "whole.onnx", nodes, {"x0": np.zeros(2, np.int32)}, {}, ["x20"]))
    newcomer.press("Ctrl+F5")
    canvas = newcomer.canvas
    assert canvas.rect().contains(canvas.place_of(canvas.scene.display.box_of_node["neg19"]).toRect())


def test_a_keras_filter_without_its_graph_has_its_kernel_first(newcomer, tmp_path):
    with h5py.File(path := tmp_path / "net.weights.h5", "w") as file:
        file["layers/conv2d/vars/0"] = np.ones((3, 3, 4, 6), "f")
    newcomer.drop(path)
    assert newcomer.reading.axes.names == tuple("HWIO")
