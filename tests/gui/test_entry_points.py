import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
from PIL import Image
from repeated_blocks import write_blocks

from netloupe.engine import NetloupeError
from netloupe.gui import launch, photograph, render_graph, requirements
from netloupe.io import load

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the checks are for Linux")


def python(code, tmp_path, **environment):
    environment = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path), **environment}
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_heavy_modules_wait_until_they_are_needed(tmp_path):
    code = """
import sys, netloupe.gui
print("PySide6" in sys.modules)
from PySide6.QtCore import QTimer
from netloupe.gui.application import application
qt = application()
print("pyqtgraph" in sys.modules)
QTimer.singleShot(50, qt.closeAllWindows)
print(netloupe.gui.launch(), {"numba", "onnx"} & set(sys.modules))
"""
    assert python(code, tmp_path) == "False\nFalse\n0 set()"


def test_svg_keeps_names_as_text(qapp, make_model, tmp_path):
    render_graph(load(make_model(names={"conv1": "<b>&\x01</b>"})), tmp_path / "graph.svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "graph.svg").iterfind(".//{*}text")]
    assert {"<b>& </b>", "Relu", "1×4×4×6×8"} <= set(texts)


@on_linux
def test_pictures_have_text_on_a_machine_without_fonts(qapp, make_model, tmp_path):
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    code = f"""
import netloupe.gui, netloupe.io
netloupe.gui.render_graph(netloupe.io.load({str(make_model())!r}), "graph.png")
from PySide6.QtGui import QRawFont
from netloupe.gui.widgets.theme import font
print([QRawFont.fromFont(each).supportsCharacter(ord("×")) for each in (font(), font(mono=True))])
"""
    assert python(code, tmp_path, FONTCONFIG_FILE=str(tmp_path / "fonts.conf")) == "[True, True]"
    assert Image.open(tmp_path / "graph.png").convert("L").getextrema()[0] < 60


@pytest.mark.parametrize("name", ["graph.gif", "absent/graph.png"])
def test_a_picture_that_cannot_be_written_is_named(qapp, make_model, tmp_path, name):
    with pytest.raises(NetloupeError, match=r"graph\."):
        render_graph(load(make_model()), tmp_path / name)


def test_photograph_saves_the_window_or_raises(qapp, make_model, tmp_path):
    photograph(make_model(), None, None, None, tmp_path / "window.png")
    assert Image.open(tmp_path / "window.png").size == (1600, 960)
    with pytest.raises(NetloupeError, match="no input 'z'"):
        photograph(make_model(), None, {"z": "scan.npy"}, None, tmp_path / "window.png")


@on_linux
def test_a_missing_display_or_library_is_explained(monkeypatch):
    for variable in ("QT_QPA_PLATFORM", "WAYLAND_DISPLAY", "DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(NetloupeError, match="no display"):
        launch()

    monkeypatch.setenv("DISPLAY", "nowhere")
    monkeypatch.setattr(requirements, "_x_server_answers", lambda: False)
    monkeypatch.setattr(requirements, "_loads", lambda library: "icccm" not in library)
    with pytest.raises(NetloupeError, match=r"apt-get install libxcb-icccm4$"):
        launch()

    monkeypatch.setattr(requirements, "_loads", lambda library: True)
    with pytest.raises(NetloupeError, match="'nowhere' cannot be reached"):
        launch()


def test_render_stacks_blocks_and_shows_constants_when_asked(qapp, tmp_path):
    def drawn(model, flags):
        tiny.netloupe(f"render '{model}' '{tmp_path / 'graph.svg'}' --expand {flags}")
        return [each.text for each in ElementTree.parse(tmp_path / "graph.svg").iterfind(".//{*}text")]

    blocks = write_blocks(tmp_path / "blocks.onnx", 4)
    assert [drawn(blocks, flags).count("Split") for flags in ("", "--stack")] == [4, 1]
    nodes = [tiny.node("Neg", ["w"], ["v"]), tiny.node("Add", ["x", "v"], ["y"])]
    folded = tiny.write_onnx(tmp_path / "folded.onnx", nodes, {"x": np.ones(2)}, {"w": np.ones(2)})
    assert ["Neg" in drawn(folded, flags) for flags in ("", "--constants")] == [False, True]
