"""The manual names the window's real menus and keys, and its tutorial can be followed."""

import re

import numpy as np
import onnxruntime
from manual import PAGES, title_of

from netloupe.cli.example import write_files
from netloupe.gui.window.palette import Palette

USERS_PAGES = [page for page in PAGES if not title_of(page).startswith(("reference/", "developers/"))]
# These belong to a widget, and not to a command of the menus.
WIDGETS_KEYS = {"Ctrl+C", "Ctrl+V"}


def paths_in(menu, above=""):
    for action in menu.actions():
        yield (path := above + action.text().replace("&", "").rstrip("…"))
        if action.menu():
            yield from paths_in(action.menu(), f"{path} › ")


def test_the_menus_and_keys_of_the_manual_exist(newcomer):
    paths = list(paths_in(newcomer.window.menuBar()))
    keys = {key.toString() for each in newcomer.window.commands.by_id.values() for key in each.shortcuts()}
    wrong = []
    for page in USERS_PAGES:
        text = " ".join(page.read_text("utf-8").split())
        named = re.findall(r"\b(?:(?:Ctrl|Shift)\+)*F\d+\b|(?:Ctrl\+|Shift\+)+[A-Z]\b", text)
        wrong += [f"{title_of(page)}: {key}" for key in set(named) - keys - WIDGETS_KEYS]
        for path in sorted(paths, key=len, reverse=True):
            text = text.replace(path, "") if "›" in path else text
        wrong += [f"{title_of(page)}: {each}" for each in re.findall(r"\w* › .{0,40}", text)]
    assert not wrong


def test_the_tutorial_can_be_followed(newcomer, tmp_path):
    user = newcomer

    def edit(name, index, expression):
        user.press("Ctrl+K")
        user.type(user.dialogs(Palette)[0].query, name)
        user.type(user.inspector.editor.index, index, enter=False)
        user.type(user.inspector.editor.expression, expression)

    def lesion_voxels(file):
        return np.sum(onnxruntime.InferenceSession(tmp_path / file).run(None, {"scan": scan})[0] > 0.5)

    write_files(tmp_path)
    files = ({"": tmp_path / name} for name in ("scan.nii.gz", "lesions.nii.gz"))
    user.workspace.open(tmp_path / "unet.onnx", None, *files)
    user.wait()
    for key in ("F10", "F10", "F10"):
        user.press(key)
    assert user.workspace.selection.key.name == "encoder.0.act1"
    for key in ("F5", "Ctrl+M", "Ctrl+T"):
        user.press(key)
    scan, before = user.run.value("scan"), user.run.value("output_0").copy()
    user.press("F6")
    user.press("Ctrl+G")

    edit("encoder.1.conv1.weight", "3", "x * 8000")
    np.testing.assert_allclose(user.run.value("output_0"), before, atol=1e-3)
    user.command("precision-float16")
    user.command("break-on-nan")
    assert "'encoder.1.conv1'" in user.bench.pause.title.text()
    user.click(user.bench.pause.source)
    assert user.workspace.selection.key.name == "encoder.1.conv1.weight"
    user.press("Ctrl+Z")
    assert not user.bench.pause.isVisible()

    user.command("precision-float32")
    user.press("F5")
    edit("head.conv.bias", "", "x - 5")
    user.press("Ctrl+Shift+D")
    user.press("Ctrl+S")
    user.answer("Save a copy…")
    user.choose_file(tmp_path / "unet-edited.onnx")
    assert 0 < lesion_voxels("unet-edited.onnx") < lesion_voxels("unet.onnx")
