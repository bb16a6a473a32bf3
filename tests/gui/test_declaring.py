from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from netloupe.gui.inputs.declaring import DeclareDialog

MODEL = Path(__file__).parents[1] / "data/torchscript/python.pt"


def test_an_optional_input_is_declared_and_undone(newcomer):
    newcomer.drop(MODEL)
    window = newcomer.window
    window.commands.by_id["declare-input"].trigger()
    dialog = window.findChild(DeclareDialog)
    QTest.keyClick(dialog.input, Qt.Key.Key_Down)
    QTest.keyClick(dialog.dtype, Qt.Key.Key_End)
    QTest.mouseClick(dialog.use, Qt.MouseButton.LeftButton)
    newcomer.wait()
    assert {name: str(each.array.dtype) for name, each in window.workspace.feeder.inputs.samples.items()} == {
        "x": "float32",
        "mask": "bool",
    }
    window.commands.by_id["undo"].trigger()
    newcomer.wait()
    assert window.workspace.document.graph.inputs == ("x",)
