import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from PySide6.QtWidgets import QMessageBox

from netloupe.engine import Control
from netloupe.engine.model.model import TrainingState
from netloupe.engine.model.tensors import ArrayTensor
from netloupe.io import load
from netloupe.io.journal.basis import Basis
from netloupe.io.journal.reading import read_journal
from netloupe.io.journal.writing import Journal
from netloupe.resources import EXAMPLE

Button = QMessageBox.StandardButton
BIG = np.arange(5_000_000, dtype=np.float32).reshape(5, 1000, 1000)
CHILD = """
import sys
from pathlib import Path
from PySide6.QtCore import QSettings
from netloupe.gui.application import application
from netloupe.gui.state.workspace import Workspace

qt = application()
workspace = Workspace(QSettings(sys.argv[2], QSettings.Format.IniFormat))
workspace.document.changed.connect(lambda: workspace.journalling.when_written(lambda: print(flush=True)))
edit = lambda model, _: model.edit("b", 7, 1, label="b[1] = 7")
workspace.open(Path(sys.argv[1]), then=lambda: workspace.document.change(edit))
qt.exec()
"""


@pytest.fixture
def source(tmp_path):
    np.savez(tmp_path / "w.npz", a=np.ones(40), b=np.zeros(40))
    return tmp_path / "w.npz"


@pytest.fixture
def crashed(newcomer, source, journals):
    """The journal of a whole edit and of a cell's, as a dead window leaves it."""
    newcomer.drop(source)
    newcomer.edit("a", "5")
    newcomer.edit("b", "7", "1")
    [own] = journals.glob("*/")
    shutil.copytree(own, journals / "dead")
    newcomer.press("Ctrl+W")
    newcomer.answer(Button.Discard)
    assert not own.exists()
    return journals / "dead"


def contents(model):
    return {name: (each.dtype, each.shape, each.read().tobytes()) for name, each in model.tensors.items()}


def test_edits_outlive_a_kill_but_are_not_taken_from_a_live_process(newcomer, source, journals, tmp_path):
    command = [sys.executable, "-P", "-c", CHILD, source, tmp_path / "child.ini"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline()
            newcomer.wait()
            newcomer.command("recover")
            assert newcomer.news == "There are no edits to recover"
        finally:
            child.kill()
    [dead] = journals.glob("*/")
    newcomer.command("recover")
    assert "b[1] = 7" in newcomer.answer("Later")
    newcomer.command("recover")
    assert str(source) in newcomer.answer("Restore")
    assert newcomer.model.tensors["b"].read()[:3].tolist() == [0, 7, 0] and newcomer.window.isWindowModified()
    assert not dead.exists() and list(journals.glob("*/"))
    newcomer.press("Ctrl+S")
    newcomer.answer("Write .npz")
    assert not list(journals.iterdir())


def test_a_launch_offers_what_is_left(source, journals, request):
    model = load(source)
    basis = Basis.opened(model, source, None, None)
    model.edit("a", 2)
    journals.mkdir()
    Journal(journals / "dead").write(basis, model.revision, basis.labels(), Control())
    (user := request.getfixturevalue("newcomer")).wait()
    assert "Edit a" in user.answer("Discard") and not list(journals.iterdir())


def test_cells_are_not_restored_among_other_values(newcomer, crashed, source):
    np.savez(source, a=np.ones(40), b=np.full(40, 3.0))
    newcomer.command("recover")
    assert "has changed" in newcomer.answer("Restore")
    assert "'b' are not restored" in newcomer.answer()
    assert [set(newcomer.model.tensors[name].read()) for name in "ab"] == [{5}, {3}] and crashed.exists()


def test_whole_tensors_outlive_their_file(newcomer, crashed, source, tmp_path):
    source.unlink()
    newcomer.command("recover")
    assert "no longer there" in newcomer.answer("Save the whole tensors…")
    newcomer.choose_file(tmp_path / "rescued.npz")
    newcomer.answer()
    assert np.load(tmp_path / "rescued.npz")["a"].tolist() == [5] * 40


def test_damage_gives_a_message(newcomer, crashed):
    next(path for path in crashed.iterdir() if not path.suffix).write_bytes(b"junk")
    newcomer.command("recover")
    newcomer.answer("Restore")
    assert "damaged" in newcomer.answer() and not newcomer.model.modified
    (crashed / "index.json").write_text('{"version": 1, "path": [')
    newcomer.command("recover")
    assert "damaged" in newcomer.answer("Discard") and not crashed.exists()


def test_a_journal_that_cannot_be_written_gives_one_notice(user, journals):
    journals.write_text("in the way")
    user.edit("net.conv1.bias", "7")
    assert "cannot be journalled" in user.answer()
    user.edit("net.conv1.bias", "8")
    assert len(user.model.history) == 3


def test_a_clean_close_leaves_no_journal(user, journals):
    user.edit("net.conv1.bias", "7")
    assert list(journals.glob("*/"))
    user.window.close()
    user.answer(Button.Discard)
    user.qtbot.waitUntil(lambda: not list(journals.iterdir()))


def test_only_what_is_new_is_written_and_every_kind_of_edit_comes_back(tmp_path):
    np.savez(
        path := tmp_path / "w.npz", **{f"m.{name}": BIG if name == "big" else np.ones(50) for name in ["big", *"abc"]}
    )
    model, journal = load(path, key="m"), Journal(folder := tmp_path / "journal")
    basis, seen = Basis.opened(model, path, None, "m"), set()

    def new_bytes():
        journal.write(basis, model.revision, basis.labels(), Control())
        found = read_journal(folder)
        again = load(found.path, found.weights, found.usable_key())
        assert found.restore(again, Control()) == [] and contents(again) == contents(model)
        new = set(folder.iterdir()) - seen - {folder / "index.json"}
        seen.update(new)
        return sum(each.stat().st_size for each in new)

    model.edit("big", -1, (4, 999, 3))
    assert new_bytes() == 12
    model.commit(
        "Rename and delete", {"big": None, "large": model.tensors["big"], "a": None, "b": None, "d": model.tensors["b"]}
    )
    assert new_bytes() == 0
    retyped, added = np.ones(50, ml_dtypes.bfloat16), np.array(3, np.int8)
    model.commit("Retype and add", {"c": ArrayTensor.of(retyped), "e": ArrayTensor.of(added)})
    assert new_bytes() == 101
    model.edit("large", BIG[::-1])
    assert new_bytes() == BIG.nbytes
    model.edit("large", np.nan, (0, 0, 0))
    assert new_bytes() == 12
    model.go_to(model.history[1])
    assert new_bytes() == 12 and len(list(folder.iterdir())) == 3


def test_bound_weights_and_the_minimizer_come_back(tmp_path):
    weights = shutil.copy(EXAMPLE.weights, tmp_path / "other")
    model = load(EXAMPLE.graph, weights)
    basis, name = Basis.opened(model, EXAMPLE.graph, weights, None), next(iter(model.tensors))
    moments = {name: {"m": ArrayTensor.of(np.arange(3.0))}}
    model.commit(
        "Train", {name: ArrayTensor.of(model.tensors[name].read() + 1)}, TrainingState({"name": "adam"}, 4, moments)
    )
    Journal(tmp_path / "journal").write(basis, model.revision, basis.labels(), Control())
    found = read_journal(tmp_path / "journal")
    found.restore(again := load(found.path, found.weights), Control())
    assert found.weights == weights and contents(again) == contents(model)
    assert again.training.steps == 4 and again.training.auxiliary[name]["m"].read().tolist() == [0, 1, 2]
