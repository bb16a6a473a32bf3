"""The shared dialogs and tables, without a window."""

import math

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QLabel, QWidget

from netloupe.gui.dialogs import ask_for_text
from netloupe.gui.training.plots import LossPlot
from netloupe.gui.widgets.sheet import Column, Sheet


@pytest.fixture
def parent(qtbot):
    qtbot.addWidget(widget := QWidget())
    return widget


def test_a_question_is_not_taken_for_markup(parent):
    ask_for_text(parent, "Choose", "The graphs in <h1>x:", "", print)
    assert parent.findChild(QLabel).textFormat() == Qt.TextFormat.PlainText


def test_nan_does_not_upset_the_order_of_a_sheet(parent):
    sheet = Sheet("Runs", [Column("LOSS", str, figure=lambda loss: loss)])
    sheet.setParent(parent)
    sheet.fill([1.0, math.nan, 3.0, 2.0])
    sheet.horizontalHeader().sectionClicked.emit(0)
    assert sheet.rows == [3.0, 2.0, 1.0, math.nan]


@pytest.mark.parametrize("ratio", [1, 2])
def test_a_plots_line_is_as_wide_at_any_scale(parent, monkeypatch, ratio):
    (plot := LossPlot()).setParent(parent)
    monkeypatch.setattr(plot, "devicePixelRatio", lambda: ratio)
    QApplication.sendEvent(plot, QEvent(QEvent.Type.DevicePixelRatioChange))
    assert plot.line.opts["pen"].widthF() == ratio
