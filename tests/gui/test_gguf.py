"""A GGUF file in the window: its metadata, and the question of an edited tensor's type."""

import shutil
from pathlib import Path

from gguf_writing import llama, write

from netloupe.io import load

EVERY_TYPE = Path(__file__).parents[1] / "data/gguf/types/model.gguf"
TEMPLATE = "<b>{% for message in messages %}\n{{ message }}"


def test_the_metadata_has_a_panel_that_shows_a_template_as_text(newcomer, tmp_path):
    metadata, tensors = llama(blocks=1)
    newcomer.drop(write(tmp_path / "m.gguf", metadata | {"tokenizer.chat_template": TEMPLATE}, tensors))
    newcomer.command("panel-metadata")
    panel = newcomer.window.workbench.metadata
    newcomer.type(panel.filter, "template", enter=False)
    newcomer.click_item(panel.sheet, panel.sheet.model().index(0, 0))
    assert len(panel.sheet.rows) == 1 and panel.text.toPlainText() == TEMPLATE


def test_saving_asks_for_a_type_that_can_be_encoded(newcomer, tmp_path):
    newcomer.drop(Path(shutil.copy(EVERY_TYPE, tmp_path)))
    newcomer.edit("q4_k", "x + 1")
    newcomer.press("Ctrl+Shift+S")
    newcomer.choose_file(out := tmp_path / "out.gguf")
    assert not out.exists() and "'q4_k' cannot keep its type" in newcomer.answer("Store as F16")
    newcomer.wait()
    assert "was Q4_K, and is stored as F16" in newcomer.answer()
    assert load(out).tensors["q4_k"].encoding == "float16"
