import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QFontMetrics
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from netloupe.engine import ArrayTensor, Key, Model
from netloupe.gui.state import survey
from netloupe.gui.state.requests import set_cells
from netloupe.gui.tensors.tiling import squarified
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.lists import matcher
from netloupe.gui.widgets.shortening import shortened
from netloupe.io import save

BAD, WIDE, SPARSE = "net.10.bias", "net.2.weight", "head.weight"
CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def write(path, layers=(10, 2, 1)):
    generator = np.random.default_rng(0)
    parts = {"weight": (8, 8), "bias": (8,), "scale": (8,)}
    arrays = {f"net.{n}.{part}": generator.random(shape, np.float32) for n in layers for part, shape in parts.items()}
    arrays[BAD][:2], arrays[WIDE][0, 0], arrays[SPARSE] = np.nan, 500, np.eye(16, dtype=np.float16)
    save(Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()}), path)
    return path


@pytest.fixture
def reader(newcomer, tmp_path):
    newcomer.drop(write(tmp_path / "net.ckpt"))
    return newcomer


def command(user, name):
    assert user.window.commands.by_id[name].isEnabled()
    user.window.commands.by_id[name].trigger()
    user.wait()


def labels(listing):
    return [listing.rows.index(row, 0).data() for row in range(listing.rows.rowCount())]


def badges(listing):
    cells = (listing.cell(row, 0) for row in range(len(listing.items)))
    return {cell.text: cell.badge for cell in cells if cell.badge}


def test_sorting_brings_the_worst_of_the_whole_file_to_the_top(reader):
    tree = reader.bench.tensors
    assert badges(tree) == {"net": "NaN", "10": "NaN", "bias": "NaN"}
    for by, name, figure in (("nans", BAD, "2"), ("range", WIDE, "500"), ("zeros", SPARSE, "94%")):
        command(reader, f"sort-{by}")
        assert (labels(tree)[0], tree.rows.index(0, 1).data()) == (name, figure)
    command(reader, "sort-reverse")
    assert labels(tree)[-1] == SPARSE
    command(reader, "sort-name")
    assert [label for label in labels(tree) if label.isdigit()] == ["1", "2", "10"]


def test_statistics_follow_edits_and_undo_and_read_nothing_twice(reader, monkeypatch):
    read, measure = [], survey.tensor_statistics
    monkeypatch.setattr(survey, "tensor_statistics", lambda *both: read.append(both[0]) or measure(*both))
    found = reader.bench.tensors.survey
    command(reader, "pause-statistics")
    set_cells(reader.workspace, BAD, "", "7")
    reader.wait()
    assert BAD not in found.findings and not read and reader.bench.tensors.cell(0, 0).marked
    reader.click(reader.bench.tensors.progress.pause.button)
    assert found.findings[BAD].mean == 7 and not badges(reader.bench.tensors)
    reader.press("Ctrl+Z")
    assert found.not_finite == {BAD} and len(read) == 1


def test_a_tensor_that_cannot_be_read_says_why_and_stops_nothing(newcomer, tmp_path):
    with closing(sqlite3.connect(path := write(tmp_path / "odd.ckpt"))) as database, database:
        database.execute("UPDATE tensors SET type = type | (0x123 << 32) WHERE name = ?", [WIDE])
    newcomer.drop(path)
    tree = newcomer.bench.tensors
    assert "cannot decode codec 0x123" in tree.cell(tree.index_of(WIDE).row(), 0).trouble
    assert len(tree.survey.findings) == 10
    assert newcomer.bench.overview.health.text() == "1 with NaN or Inf · 1 unreadable"


def test_several_tensors_are_selected_by_keys_by_group_and_by_filter(reader):
    tree = reader.bench.tensors
    reader.click_tensor("net.2.scale")
    reader.click_item(tree.view, tree.index_of(BAD), SHIFT)
    assert tree.selected_names[:3] == ["net.2.scale", "net.10.weight", BAD]
    reader.click_tensor(BAD)
    reader.click_item(tree.view, tree.index_of(SPARSE), CONTROL)
    command(reader, "sort-size")
    assert tree.selected_names == [SPARSE, BAD]
    command(reader, "sort-file")
    reader.click_item(tree.view, tree.rows.index(labels(tree).index("2"), 0))
    assert tree.selected_names == [WIDE, "net.2.bias", "net.2.scale"]
    reader.type(tree.filter, "net.1* 8x8", enter=False)
    assert not tree.selected_names
    command(reader, "select-listed")
    tree.view.customContextMenuRequested.emit(QPoint(40, 10))
    [menu] = [each for each in tree.findChildren(QMenu) if each.isVisible()]
    reader.click(menu, menu.actionGeometry(menu.actions()[0]).center())
    assert QApplication.clipboard().text() == "net.1.weight\nnet.10.weight"


def test_groups_fold_by_mouse_and_keys_and_the_view_stays_put(newcomer, tmp_path):
    newcomer.drop(write(tmp_path / "deep.ckpt", range(80)))
    tree = newcomer.bench.tensors
    assert len(labels(tree)) == 82
    newcomer.click(tree.view.viewport(), QPoint(8, 10))
    assert labels(tree) == ["net", SPARSE]
    newcomer.click(tree.view.viewport(), QPoint(8, 10))
    newcomer.click_item(tree.view, tree.rows.index(60, 0))
    top = tree.view.rowAt(0)
    QTest.keyClick(tree.view, Qt.Key.Key_Right)
    newcomer.wait()
    assert labels(tree)[60:62] == ["59", "weight"] and tree.view.rowAt(0) == top > 0
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Left, Qt.Key.Key_Left):
        QTest.keyClick(tree.view, key)
    newcomer.wait()
    assert len(labels(tree)) == 82 and newcomer.reading.key == Key("net.59.weight")


def test_the_overview_drills_down_selects_and_sorts(reader):
    overview = reader.bench.overview
    assert "10 tensors · 496 values · 1.5 kB" in overview.totals.text()
    assert [(share.label, share.stored) for share in overview.types.shares] == [("float32", 960), ("float16", 512)]

    def tile(test):
        return next(each.place for each in overview.treemap.tiles if test(each.item))

    for label in ("net", "2"):
        corner = tile(lambda item, label=label: item.label == label).topLeft().toPoint()
        reader.click(overview.treemap, corner + QPoint(8, 8))
    assert labels(overview.table) == [WIDE, "net.2.bias", "net.2.scale"]
    reader.click(overview.treemap, tile(lambda item: item.key == WIDE).center().toPoint())
    assert reader.reading.key == Key(WIDE) and reader.bench.tensors.selected_names == [WIDE]
    reader.click(overview.types, QPoint(10, 25))
    assert len(labels(overview.table)) == 9
    header = overview.table.view.horizontalHeader()
    reader.click(header.viewport(), QPoint(header.sectionViewportPosition(1) + 20, 8))
    assert all(label.endswith("weight") for label in labels(overview.table)[:3])
    reader.click_item(overview.table.names, overview.table.index_of("net.1.weight"))
    assert reader.reading.key == Key("net.1.weight")


def test_nodes_are_filtered_by_name_and_operator(user):
    user.bench.show_panel("Nodes")
    user.type(user.bench.nodes.filter, "conv -1", enter=False)
    assert labels(user.bench.nodes) == ["conv2"]


@pytest.mark.parametrize(
    ("query", "found"),
    [("", True), ("Q6P 3×3", True), ("[t-*-0]", True), ("0]*unet", False), ("unet -float", False), ("t.1", False)],
)
def test_the_filter_takes_words_and_stars_and_no_other_pattern(query, found):
    assert matcher(query)("__unet__[t-12-0] 8x8x3x3 float16 q6p") == found


def test_long_names_keep_what_tells_them_apart(qapp):
    names = [f"mobilenet_features_block_{n}_depthwise_{part}" for n in (11, 12) for part in ("weights", "offset")]
    metrics = QFontMetrics(theme.font(12))
    width = metrics.horizontalAdvance(names[0]) * 6 // 10
    short = [
        shortened(name, names[max(at - 1, 0) : at] + names[at + 1 : at + 2], metrics, width)
        for at, name in enumerate(names)
    ]
    assert len(set(short)) == 4 and max(map(metrics.horizontalAdvance, short)) <= width + 1


def test_tiles_share_out_the_area_and_do_not_overlap():
    sizes = sorted(np.random.default_rng(0).integers(1, 900, 40).tolist(), reverse=True)
    boxes = np.array(list(squarified(sizes, (0, 0, 300, 200))))
    np.testing.assert_allclose(boxes[:, 2] * boxes[:, 3], np.array(sizes) * 60_000 / sum(sizes))
    low, high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    overlaps = (np.minimum(high, high[:, None]) - np.maximum(low, low[:, None]) > 1e-6).all(2)
    assert overlaps.sum() == 40 and (high < [300.001, 200.001]).all()
