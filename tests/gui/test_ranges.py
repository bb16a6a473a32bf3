"""Masks, waveforms and extreme values in the inspector."""

import ml_dtypes
import numpy as np
import pytest
from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QStyleOptionViewItem
from safetensors.numpy import save_file
from tiny import node, write_onnx

from netloupe.engine import ArrayTensor, Control
from netloupe.engine.viewing.colouring import MASKED
from netloupe.engine.viewing.survey import Survey
from netloupe.gui.inspector.colour_bar import SWATCH
from netloupe.gui.widgets import theme

SCORES = np.random.default_rng(0).uniform(1, 9, (1, 2, 8, 8)).astype(np.float32)
TOP, LEAST = np.finfo(float).max, 5e-324


def fits(bar):
    return all(QFontMetrics(theme.font(10)).horizontalAdvance(each) <= bar.width() - SWATCH for each in bar.ends)


@pytest.mark.parametrize("mask", [np.finfo("f").min, -1e9, -65504, -1e4, -np.inf])
def test_masked_scores_have_a_colour_of_their_own(newcomer, tmp_path, mask):
    added = np.float32([0] * 5 + [mask] * 3)
    path = write_onnx(tmp_path / "m.onnx", [node("Add", ["x", "mask"], ["y"])], {"x": SCORES}, {"mask": added})
    np.save(tmp_path / "x.npy", SCORES)
    newcomer.drop(path, tmp_path / "x.npy")
    newcomer.press("F5")
    view, rest = newcomer.inspector.slices.views[0], SCORES[..., :5]
    pixels = view.images[0].layers[-1][1].pixels
    [(name, colour)] = view.bar.marks.items()
    assert (name, colour == MASKED) == (("Inf", False) if np.isinf(mask) else ("masked", True))
    assert (pixels[:, 5:] == colour).all() and colour not in pixels[:, :5] and len(np.unique(pixels)) > 30
    assert view.bar.scale.levels == (rest.min(), rest.max())
    assert newcomer.inspector.figures.histogram.ticks == ["2", "4", "6", "8"]


@pytest.mark.parametrize("values", [[-3e5, 0, 1], [-1e4, -6e3, 1], [-1e4, 0, 9e3], [-1e9, -1e9]])
def test_other_low_values_are_no_mask(values):
    assert Survey.of(ArrayTensor.of(np.float32(values)), None, Control()).mask is None


EXTREMES = {
    "widest": np.array([-TOP, TOP]),
    "highest": np.array([TOP, TOP]),
    "lowest": np.array([-TOP, -TOP]),
    "tiniest": np.array([0, LEAST]),
    "tiny": np.array([1e-300, 3e-300]),
    "narrow": np.array([1, 1 + 2**-52]),
    "zero": np.zeros(2),
    "float32": np.float32([-3.4e38, 3.4e38]),
    "subnormal": np.float32([0, 1e-45]),
    "float16": np.float16([-65504, 65504]),
    "bfloat16": np.array([-3e38, 3e38], ml_dtypes.bfloat16),
    "int64": np.array([-(2**63), 2**63 - 1]),
    "uint64": np.array([2**64 - 1] * 2, np.uint64),
    "bool": np.array([True, True]),
}


@pytest.mark.filterwarnings("error")
def test_any_range_is_drawn_with_whole_numbers(newcomer, tmp_path):
    matrices = {f"{name}_2d": np.stack([ends, ends]) for name, ends in EXTREMES.items()}
    save_file(EXTREMES | matrices, tmp_path / "w.safetensors")
    newcomer.drop(tmp_path / "w.safetensors")
    view = newcomer.inspector.slices.views[0]
    for name, ends in EXTREMES.items():
        newcomer.click_tensor(name)
        newcomer.window.grab()
        assert np.isfinite([float(each) / 2 for each in view.line.ticks[1:-1]]).all(), name
        newcomer.click_tensor(f"{name}_2d")
        newcomer.window.grab()
        pixels = view.images[0].layers[-1][1].pixels
        assert fits(view.bar) and (pixels[0, 0] == pixels[0, 1]) == (ends[0] == ends[1]), name
        assert np.expm1(newcomer.reading.survey.histogram[0]).sum() == pytest.approx(4), name
        assert newcomer.inspector.figures.histogram.ticks, name
        assert np.isfinite(newcomer.reading.survey.channels.table()).all(), name


def test_the_middle_of_a_signed_vectors_axis_is_zero(newcomer, tmp_path):
    vectors = {f"v{power}": np.float32([-6.88, 3.42]) * np.float32(10.0**power) for power in (-20, -3, 0, 30)}
    save_file(vectors, tmp_path / "w.safetensors")
    newcomer.drop(tmp_path / "w.safetensors")
    for name in vectors:
        newcomer.click_tensor(name)
        assert newcomer.inspector.slices.views[0].line.ticks[2] == "0", name


def test_the_table_shows_a_number_whole_or_not_at_all(newcomer, tmp_path):
    save_file({"w": np.full((2, 12), -TOP)}, tmp_path / "w.safetensors")
    newcomer.drop(tmp_path / "w.safetensors")
    newcomer.click_tab(newcomer.inspector.tabs, page := newcomer.inspector.table)
    shown = set()
    for column in range(12):
        option, cell = QStyleOptionViewItem(), page.cells.index(0, column)
        page.view.initViewItemOption(option)
        option.rect = page.view.visualRect(cell)
        page.view.itemDelegate().initStyleOption(option, cell)
        shown.add(option.text)
        if option.text != "…":
            assert QFontMetrics(option.font).horizontalAdvance(option.text) < option.rect.width()
            assert option.rect.right() <= page.view.viewport().width()
    assert shown == {"-1.7977e+308", "…"}


@pytest.mark.parametrize("shape", [(1, 1, 1, 4000), (1, 4000)])
def test_a_waveform_is_a_plot_without_winners(newcomer, tmp_path, shape):
    sound = np.random.default_rng(0).standard_normal(shape, "f")
    np.save(tmp_path / "x.npy", sound)
    newcomer.drop(write_onnx(tmp_path / "m.onnx", [node("Tanh", ["x"], ["y"])], {"x": sound}), tmp_path / "x.npy")
    before = newcomer.inspector.focus.position
    newcomer.press("F5")
    assert newcomer.inspector.slices.views[0].line.isVisible() and not newcomer.inspector.leaders.isVisible()
    assert newcomer.inspector.focus.position == before
