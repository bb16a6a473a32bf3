"""Markdown from plain text."""

import re


def escaped(text):
    """Spans in backticks stay code, and all else is shown as it stands."""
    return re.sub(r"`[^`]*`|([\\*<\[]|__)", lambda found: "".join(f"\\{c}" for c in found[1] or "") or found[0], text)


def prose(text):
    """A docstring or a help text. Lines that are indented or set in columns become a block of code."""
    lines = [f"    {line.strip()}" if "  " in line else escaped(line) for line in text.splitlines()]
    return re.sub(r"(?m)^(\S.*\n)(?=    )", r"\1\n", "\n".join(lines))


def table(headings, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])
