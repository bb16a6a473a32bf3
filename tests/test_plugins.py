"""Plug-ins are found through the metadata of installed packages, so each test has a process of its own."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
BROKEN = """
from netloupe.engine import operator
from netloupe.io import Format, file_format
import netloupe.engine.operators.activations
import netloupe_acme

operator("Half", domain="com.acme")(lambda x: x / 2)
operator("Relu", since=14)(lambda x: x)
netloupe_acme.snake.gradient("x")(lambda upstream: upstream)

@file_format
class Greedy(Format):
    name, title, suffixes = "greedy", "Greedy", (".greedy",)
    recognises = read = lambda self, _: True

import absent_library
"""
CARELESS = """
from netloupe.io import Format, file_format

@file_format
class Careless(Format):
    name, title, suffixes = "{}", "Careless", (".careless",)
    recognises = read = lambda self, _: 1 / 0
"""


class Site:
    """A folder of installed packages, laid out as pip leaves them. .ci/installed uses pip itself."""

    def __init__(self, folder):
        self.folder = folder
        project = tomllib.loads((TESTS / "plugin/pyproject.toml").read_text())["project"]
        shutil.copy(TESTS / "plugin/netloupe_acme.py", folder)
        self.declare(project["name"], project["entry-points"])
        (folder / "w.acme").write_bytes(b'ACME\n{"layer.weight": [[1, 2]]}')

    def declare(self, package, groups):
        (info := self.folder / f"{package.replace('-', '_')}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        lines = (f"[{group}]\n{name} = {module}\n" for group in groups for name, module in groups[group].items())
        (info / "entry_points.txt").write_text("".join(lines))

    def install(self, name, code):
        (self.folder / f"{name}.py").write_text(code)
        self.declare(f"{name}-package", {"netloupe.plugins": {name: name}})

    def python(self, *words, status=0):
        """Gives all that it printed, on one line."""
        folders = {"PYTHONPATH": str(self.folder), "NETLOUPE_DATA_DIR": str(self.folder / "data")}
        environment = os.environ | folders | {"QT_QPA_PLATFORM": "offscreen"}
        done = subprocess.run(
            [sys.executable, "-P", *words], cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    def netloupe(self, line, status=0):
        return self.python("-m", "netloupe.cli", *line.split(), status=status)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_plugin_adds_an_operator_with_a_gradient_and_a_format(site):
    site.python(TESTS / "support/plugin_job.py")
    assert "format acme" in site.netloupe("info edited.acme")
    site.netloupe("convert w.acme w.npz")
    site.netloupe("convert w.npz back.acme")
    assert (site.folder / "back.acme").read_bytes() == b'ACME\n{"layer.weight": [[1.0, 2.0]]}'


def test_plugins_load_on_first_need(site):
    site.install("loud", "print('loud is loaded')")
    assert "loud" not in site.netloupe("--help")
    assert not site.python("-c", "import netloupe.io, netloupe.gui.window.main_window")
    script = "import sys, netloupe.io; netloupe.io.load('w.acme'); print({'numba', 'onnx'} & set(sys.modules))"
    assert site.python("-c", script) == "loud is loaded set()"
    script = "from netloupe.engine.operators.registry import operators; operators(); operators()"
    assert site.python("-c", script) == "loud is loaded"


def test_a_plugin_that_fails_is_named_and_leaves_nothing_behind(site):
    site.install("a_broken", BROKEN)  # It comes first, and imports the good one.
    site.install("quitter", "raise SystemExit(3)")
    site.install("twin", CARELESS.format("onnx"))
    site.python(TESTS / "support/plugin_job.py")
    said = site.netloupe("info w.acme")
    assert "layer.weight" in said and "'quitter' failed to load" in said and "named 'onnx' already" in said
    assert "'a_broken' failed to load (ModuleNotFoundError: No module named 'absent_library')" in said
    assert "uninstall a_broken-package" in site.netloupe("info a_broken.py", status=2)
    script = """
from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.registry import find
print(find(Primitive("Half", (), (), domain="com.acme")), find(Primitive("Relu", (), ())).forward.__module__)
"""
    assert site.python("-c", script) == "None netloupe.engine.operators.activations"


def test_a_format_that_fails_to_recognise_keeps_no_other_file_from_opening(site):
    site.install("a_careless", CARELESS.format("careless"))
    assert "layer.weight" in site.netloupe("info w.acme")
    assert "'careless' failed to look at it (ZeroDivisionError" in site.netloupe("info a_careless.py", status=2)


def test_a_format_that_fails_to_read_is_named(site):
    site.install("a_careless", CARELESS.format("careless") + "    recognises = lambda self, _: True\n")
    assert "format 'careless' failed (ZeroDivisionError" in site.netloupe("info w.acme", status=2)


def test_a_format_may_be_a_folder_or_a_kind_that_netloupe_refuses(site):
    code = """
import numpy as np
from netloupe.engine import ArrayTensor
from netloupe.io import Contents, Format, file_format

@file_format
class Bundle(Format):
    name, title, suffixes = "bundle", "Bundle", (".bundle",)
    recognises = lambda self, probe: "configs/bundle.json" in probe.members or probe.head.startswith(b"GGUF")
    read = lambda self, path: Contents({"bundled": ArrayTensor.of(np.ones(2))})
"""
    site.install("bundles", code)
    (site.folder / "model/configs").mkdir(parents=True)
    (site.folder / "model/configs/bundle.json").touch()
    (site.folder / "model.gguf").write_bytes(b"GGUF\3")
    assert "bundled" in site.netloupe("info model") and "bundled" in site.netloupe("info model.gguf")


def test_the_window_offers_the_format_and_names_the_failure(site):
    site.install("broken", "import absent_library")
    script = """
from pathlib import Path
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication, QFileDialog
from netloupe.gui.window.main_window import MainWindow

application = QApplication([])
QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, "settings")
window = MainWindow(QSettings("settings.ini", QSettings.Format.IniFormat))
window.show()
window.workspace.open(Path("w.acme"))
while window.workspace.workers.busy:
    application.processEvents()
print(window.workbench.notes.text.text())
for command in ("open", "save-as"):
    window.commands.refresh()
    window.commands.by_id[command].trigger()
    [dialog] = [each for each in window.findChildren(QFileDialog) if each.isVisible()]
    print(command, [each for each in dialog.nameFilters() if each.startswith("Acme")])
    dialog.reject()
window.close_regardless()
"""
    said = site.python("-c", script)
    assert "The plug-in 'broken' failed to load" in said
    assert "open ['Acme weights (*.acme)']" in said and "save-as ['Acme weights (*.acme)']" in said
