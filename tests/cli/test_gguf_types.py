"""The commands ask for a type where an edited GGUF tensor cannot keep its own."""

from pathlib import Path

from click.testing import CliRunner

from netloupe.cli import main, models
from netloupe.io import load

EDIT = ["edit", str(Path(__file__).parents[1] / "data/gguf/types/model.gguf"), "--set", "q4_k = x + 1", "--out"]


def test_a_script_must_name_the_type(tmp_path):
    refused = CliRunner().invoke(main, [*EDIT, str(out := tmp_path / "out.gguf")])
    assert refused.exit_code == 2 and "--codec Q8_0 or F16 or F32" in refused.output and not out.exists()
    assert CliRunner().invoke(main, [*EDIT, str(out), "--codec", "Q8_0"]).exit_code == 0
    assert load(out).tensors["q4_k"].encoding == "Q8_0"


def test_a_terminal_is_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "can_ask", lambda: True)
    assert CliRunner().invoke(main, [*EDIT, str(out := tmp_path / "out.gguf")], input="f16\n").exit_code == 0
    assert load(out).tensors["q4_k"].encoding == "float16"
