"""Typing a text, and choosing among a folder's variants."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog
from tiny_folders import classifier

from netloupe.gui.inputs.dialog import InputsDialog


def test_a_typed_sentence_runs_and_is_carried_to_another_variant(newcomer, tmp_path):
    user, bar = newcomer, newcomer.window.text_bar
    assert not bar.isVisible()
    user.drop(classifier(tmp_path / "net"))
    user.press("Ctrl+Shift+I")
    assert bar.field.hasFocus()
    for text, scores in (("a good film", [0, 3]), ("bad", [3, 0])):
        user.type(bar.field, text)
        assert user.run.value("logits").tolist() == [scores] and user.reading.output == "logits"
    user.type(bar.field, "a " * 9)
    assert "11 tokens" in user.answer() and bar.count.text() == "3 tokens"
    user.command("variant")
    [dialog] = user.dialogs(QInputDialog)
    dialog.setTextValue("onnx/model_int8.onnx")
    QTest.keyClick(dialog, Qt.Key.Key_Return)
    user.wait()
    user.command("continue")
    assert user.run.value("logits").tolist() == [[6, 0]]


def test_the_dialog_takes_a_pair_of_texts(newcomer, tmp_path):
    user = newcomer
    user.drop(classifier(tmp_path / "net"))
    user.command("inputs")
    [dialog] = user.dialogs(InputsDialog)
    user.type(dialog.inputs["input_ids"].text, "good", enter=False)
    user.type(dialog.inputs["input_ids"].pair, "film", enter=False)
    assert dialog.preview.glance.preview.tokens == ("[CLS]", "good", "[SEP]", "film", "[SEP]")
    user.click(dialog.use)
    assert user.workspace.feeder.inputs.samples["token_type_ids"].array.tolist() == [[0, 0, 0, 1, 1]]
