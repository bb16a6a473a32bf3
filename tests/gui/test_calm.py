"""The window shows what the file and the task call for, and the welcome page starts each job."""

import numpy as np
import pytest
from narrow_models import CULPRIT, cnn, images, qdq
from PySide6.QtWidgets import QFileDialog
from window_checks import clipped

from netloupe.gui.commands.jobs import JOBS
from netloupe.gui.window.palette import Palette
from netloupe.resources import EXAMPLE

AT_FIRST = {"Tensors", "Nodes", "Inspector", "Timeline"}


def tabs(user):
    docks = [dock for dock in user.bench.docks.values() if dock.isVisible()]
    return {title for dock in docks for place, title in enumerate(dock.pages) if dock.tabs.isTabVisible(place)}


def menus(user):
    return [each.text().replace("&", "") for each in user.window.menuBar().actions() if each.isVisible()]


def test_a_checkpoint_has_nothing_for_stepping(newcomer, make_model):
    user, buttons = newcomer, newcomer.window.toolbar.buttons
    assert menus(user) == ["File", "Edit", "View", "Help"] and not user.window.toolbar.isVisible()
    user.drop(EXAMPLE.weights)
    assert menus(user) == ["File", "Edit", "View", "Tensor", "Compare", "Window", "Help"]
    assert [id for id, each in buttons.items() if each.isVisible()] == ["open", "save", "compare-file"]
    assert tabs(user) == {"Tensors", "Inspector"} and not user.window.commands.by_id["repair"].isVisible()
    user.drop(make_model())
    assert "Run" in menus(user) and buttons["step"].isVisible() and tabs(user) == AT_FIRST


def test_panels_appear_when_they_have_something_to_say(user):
    for act, new in (
        (lambda: user.command("break-on-nan"), set()),
        (lambda: user.click_node("relu") or user.press("F9"), {"Breakpoints"}),
        (lambda: user.edit("net.conv1.bias", "x + 1"), {"History"}),
        (lambda: user.command("precision-float16"), set()),
        (lambda: user.click_node("relu") or user.command("node-float32"), {"What if"}),
        (lambda: user.press("F5"), {"Profile", "Problems"}),
        (lambda: user.command("compare-saved"), {"Compare"}),
    ):
        before = tabs(user)
        act()
        assert tabs(user) - before == new
    assert user.bench.what_ifs.isVisible() and user.bench.compare.isVisible()
    user.command("end-comparison")
    assert "Compare" not in tabs(user) and user.bench.timeline.isVisible()


def test_compare_has_room_beside_other_panels(user):
    before = user.bench.docks["Run"].height()
    user.edit("net.conv1.bias", "x + 1")
    user.command("compare-saved")
    assert user.bench.history.isVisible() and user.bench.compare.sheet.viewport().height() >= 9 * 22
    assert user.canvas.height() >= 220
    user.command("end-comparison")
    assert user.bench.docks["Run"].height() == before


def test_a_faulty_file_has_problems_from_the_start(newcomer, make_model):
    newcomer.drop(make_model(last="Unheard"))
    assert tabs(newcomer) == AT_FIRST | {"Problems"}


def test_any_panel_can_be_asked_for_and_closed(user):
    before = user.canvas.size()
    user.press("Ctrl+K")
    user.type(user.dialogs(Palette)[0].query, "go to training")
    assert user.bench.training.isVisible() and user.bench.training.height() > 240
    user.click(user.bench.docks["Run"].closer.button)
    assert tabs(user) == AT_FIRST and user.canvas.size() == before


@pytest.mark.parametrize("width", [1366, 1280, 1100])
def test_the_toolbar_fits(user, tmp_path, width):
    np.save(path := tmp_path / "a scan with a very long name.npy", np.ones((1, 1, 4, 6, 8), np.float32))
    assert user.bench.docks["Lists"].width() >= 290 and user.inspector.width() >= 470
    user.drop(path)
    user.window.resize(width, 690)
    user.wait()
    assert not clipped(user.window.toolbar)


def test_nothing_moves_while_stepping(user):
    def places():
        return [each.geometry() for each in (user.bench.centralWidget(), *map(user.bench.docks.get, ("Run", "Lists")))]

    before = places()
    for key in ("F10", "F10", "Shift+F10", "F5", "F10", "F6", "Ctrl+Shift+F5"):
        user.press(key)
        assert places() == before and user.bench.timeline.isVisible()


@pytest.fixture
def pair(tmp_path):
    return qdq(cnn(tmp_path / "wide.onnx"), tmp_path / "narrow.onnx", images()), tmp_path / "wide.onnx"


def test_a_quantised_model_is_repaired_from_the_welcome_page(newcomer, pair, tmp_path):
    user = newcomer
    user.click(user.window.welcome.cards["quantised"].file)
    user.choose_file(pair[0])
    np.savez(tmp_path / "x.npz", **images())
    user.drop(tmp_path / "x.npz")
    user.click(user.window.job_bar.steps["repair"])
    user.choose_file(pair[1])
    user.click(user.window.job_bar.steps["repair-best"])
    assert CULPRIT in user.workspace.repairing.ticked and user.bench.repair.sheet.viewport().height() >= 8 * 22
    assert user.canvas.height() >= 220
    user.click(user.window.job_bar.steps["repair-save"])
    user.choose_file(tmp_path / "mixed.onnx")
    assert (tmp_path / "mixed.onnx").exists()


def test_repair_is_offered_only_for_a_narrow_form_of_the_same_model(newcomer, pair, tmp_path):
    user, (narrow, wide) = newcomer, pair
    user.drop(narrow)
    for other, is_offered in ((wide, True), (narrow, False), (cnn(tmp_path / "other.onnx", seed=1), False)):
        user.command("compare-file")
        user.choose_file(other)
        assert user.bench.compare.repair.isVisible() == is_offered
        assert user.bench.compare.sheet.viewport().height() >= 10 * 22
    user.drop(wide)
    user.command("compare-float16")
    assert not user.bench.compare.repair.isVisible()


def test_each_job_asks_for_a_file_and_names_real_commands(newcomer):
    for job in JOBS:
        steps = {each for step in job.steps for each in ([step] if isinstance(step, str) else step) if each}
        assert {*steps, *job.start, *job.example} <= newcomer.window.commands.by_id.keys()
        newcomer.click(newcomer.window.welcome.cards[job.id].file)
        [dialog] = newcomer.dialogs(QFileDialog)
        assert dialog.windowTitle() == job.asks_for
        dialog.reject()


def test_the_example_shows_a_nan_without_an_edit(newcomer):
    newcomer.click(newcomer.window.welcome.cards["nan"].example)
    assert newcomer.workspace.debugger.paused.spot and not newcomer.workspace.document.unsaved_edits
    assert newcomer.window.job_bar.steps["repair-float16"].isEnabled()


def test_the_example_shows_a_first_divergence(newcomer):
    newcomer.click(newcomer.window.welcome.cards["conversion"].example)
    assert newcomer.workspace.comparing.result.first_divergence.node == "encoder.1.act1"


def test_a_job_that_needs_a_graph_asks_for_one(newcomer):
    newcomer.drop(EXAMPLE.weights)
    newcomer.command("job-nan")
    newcomer.click(newcomer.window.job_bar.steps["bind-graph"])
    newcomer.choose_file(EXAMPLE.graph)
    assert newcomer.window.job_bar.steps["first-nan"].isEnabled() and newcomer.workspace.debugger.breakpoints.on_nan


def test_the_status_bar_names_what_is_unsaved(user):
    user.model.take_snapshot("Best held-out Dice")
    user.wait()
    assert "unsaved snapshot 'Best held-out Dice'" in user.window.status.totals.text()
