"""Writes the reference pages that come from the code: `make reference`. An argument names another folder for them.

Each NAME.md.in is the prose of a page, and the module of that name fills its {{fields}}.
"""

import re
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent


def page(template):
    fill = import_module(template.name.partition(".")[0]).fill
    text = re.sub(r"\{\{(.*?)\}\}", lambda field: fill(field[1]), template.read_text("utf-8"))
    return f"<!-- Written by `make reference`. Edit docs/generators/{template.name} or the code. -->\n{text}"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else HERE.parent / "reference"
    for each in HERE.glob("*.md.in"):
        (folder / each.stem).write_text(page(each), "utf-8", newline="\n")
