"""PyTorch's checkpoints and tensors in the window."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from netloupe.engine import ArrayTensor, Model
from netloupe.io import load, save

MIXED = Path(__file__).parents[1] / "data/pytorch/mixed/model.pt"


def test_a_checkpoint_shows_its_epoch_and_is_saved_over(newcomer, tmp_path):
    newcomer.drop(path := Path(shutil.copy(MIXED, tmp_path / "last.ckpt")))
    details, document = newcomer.bench.overview.details, newcomer.workspace.document
    assert details.isVisible() and details.rows[0] == ("epoch", "7")
    document.change(lambda model, _: model.edit("net.column", -1))
    newcomer.wait()
    newcomer.press("Ctrl+S")
    newcomer.answer("Write .ckpt")
    saved = load(path)
    assert (saved.details["epoch"], saved.tensors["net.base"].read((0, 2)), document.in_project) == (7, -1, False)


def test_a_dropped_tensor_is_an_input_and_a_dropped_checkpoint_opens(user, tmp_path):
    [name] = user.model.graph.inputs
    user.press("F5")
    array = np.full_like(user.run.value(name), 3)
    user.drop(*save(Model(None, {"tensor": ArrayTensor.of(array)}), tmp_path / "x.pt"))
    user.press("F5")
    np.testing.assert_array_equal(user.run.value(name), array)
    user.drop(MIXED)
    assert user.model.format == "pytorch"


SCRIPT = """
import sys
import numpy as np
from PySide6.QtCore import QTimer
from netloupe.gui import show
from netloupe.gui.application import MainWindow, application
from netloupe.io import load

def act():
    [window] = [each for each in application().topLevelWidgets() if isinstance(each, MainWindow)]
    if window.workspace.feeder.feeds.sources:
        timer.stop()
        window.workspace.document.change(lambda model, _: model.edit(name, model.tensors[name].read() + 1))
        window.workspace.document.when_settled(window.close)

model = load(sys.argv[1])
name, [source] = next(iter(model.tensors)), model.graph.inputs
model.edit(name, 0)
timer = QTimer(application(), interval=20, timeout=act)
for _ in range(2):
    timer.start()
    show(model, {source: np.ones(model.graph.types[source].shape, "f")})
model.edit(name, model.tensors[name].read() + 1)
print(model.tensors[name].read().max(), model.settings.get("inputs"))
"""


def test_a_script_keeps_what_is_edited_in_the_window(make_model, tmp_path):
    places = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"), str(tmp_path))
    command = [sys.executable, "-P", "-c", SCRIPT, make_model()]
    done = subprocess.run(command, env=os.environ | places, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.returncode) == ("3.0 None\n", 0) and "Traceback" not in done.stderr, done.stderr
