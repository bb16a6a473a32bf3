"""Writes the lists of operators.md from the registry: `make docs`."""

import re
import textwrap
from pathlib import Path

from netloupe.engine.operators.registry import operators

PAGE = Path(__file__).parent / "reference/operators.md"


def page():
    smooth = {name for name, (entry, *_) in operators().items() if entry.rules or entry.traits.control_flow}
    text = PAGE.read_text(encoding="utf-8")
    for heading, names in (("With gradients", smooth), ("Forward only", operators().keys() - smooth)):
        listed = textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)) + ".", 120)
        text = re.sub(rf"(## {heading}\n\n).*?\n\n", rf"\g<1>{listed}\n\n", text, count=1, flags=re.DOTALL)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
