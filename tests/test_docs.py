import re
from pathlib import Path

from netloupe.engine.operators.registry import operators

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text("utf-8"), re.DOTALL):
        exec(block, names)
    assert names["load"]("unet.sqlite").training.steps == 3


def test_the_operators_page_lists_the_registry():
    sections = (DOCS / "operators.md").read_text("utf-8").split("\n## ")
    smooth, flat = (set(re.findall(r"`(\w+)`", section.split("\n\n")[1])) for section in sections[1:3])
    assert smooth | flat == set(operators())
    assert smooth == {name for name, entries in operators().items() if entries[0].rules} - {"MatMulInteger"}
