"""A comparison as one page of HTML or Markdown, which needs no other file."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from netloupe.engine import Comparison
from netloupe.engine.comparing.account import HEADLINES, OwnErrors, Section, account, tables
from netloupe.io.errors import FormatError, about
from netloupe.io.staging import Staging

STYLE = """
:root { color-scheme: light dark; --bad: #c62828; --line: #8884 }
body { font: 14px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 1200px; padding: 0 1em }
h1.agree { color: #2e7d32 } h1.differ, tr.differs { color: var(--bad) } h1.incomplete { color: #b26a00 }
h2 { font-size: 1.1em; margin-top: 2em } p, td { overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid var(--line); padding: 3px 10px 3px 0; text-align: left }
th, td.short { white-space: nowrap } th { position: sticky; top: 0; background: Canvas }
@media (prefers-color-scheme: dark) { :root { --bad: #ff7b72 } h1.agree { color: #7ee787 } }
"""
SHORT = 14


def check_report_file(path: Path, inputs: Iterable[Path]) -> None:
    with about(path):
        if path.suffix.lower() not in WRITERS:
            raise FormatError("a report is written as .html or .md. Use one of those")
        Staging(inputs=inputs).check(path)


def write_report(found: Comparison, own: OwnErrors, fed: str, path: Path, inputs: Iterable[Path] = ()) -> None:
    """`fed` says what the inputs were."""
    check_report_file(path, inputs)
    sides = [f"A is {found.a.title}, and B is {found.b.title}.", *[f"Inputs: {fed}."] * bool(fed and found.outputs)]
    paragraphs = [" ".join(sides), account(found, own), *found.notes]
    parts = WRITERS[path.suffix.lower()](found, paragraphs, tables(found, own, everything=True, with_own=len(own) > 1))
    with about(path), Staging() as staging:
        staging.file(path).write_text("\n".join(parts) + "\n", "utf-8", "backslashreplace")


def _html(found: Comparison, paragraphs: list[str], sections: Iterable[Section]) -> Iterator[str]:
    headline = HEADLINES[found.verdict]
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield f"<title>{html.escape(f'{headline}: {found.a.title}, {found.b.title}')}</title><style>{STYLE}</style>"
    yield f'<h1 class="{found.verdict}">{headline}</h1>'
    yield from (f"<p>{html.escape(text)}</p>" for text in paragraphs)
    for table in sections:
        headings = "".join(f"<th>{each}</th>" for each in table.headings)
        yield f"<h2>{html.escape(table.title)}</h2><table><tr>{headings}</tr>"
        verdicts = [place for place, heading in enumerate(table.headings) if heading == "verdict"]
        for row in table.rows:
            cells = "".join(f'<td class="{"short" * (len(cell) <= SHORT)}">{html.escape(cell)}</td>' for cell in row)
            yield f'<tr class="{"differs" * any(row[place].startswith("differ") for place in verdicts)}">{cells}</tr>'
        yield "</table>"
        yield from (f"<p>{html.escape(text)}</p>" for text in table.footnotes)
    yield "</html>"


def _markdown(found: Comparison, paragraphs: list[str], sections: Iterable[Section]) -> Iterator[str]:
    yield f"# {HEADLINES[found.verdict]}"
    yield from (f"\n{_escaped(text)}" for text in paragraphs)
    for table in sections:
        yield f"\n## {table.title}\n"
        for row in (table.headings, ("---",) * len(table.headings), *table.rows):
            yield f"| {' | '.join(map(_escaped, row))} |"
        yield from (f"\n{_escaped(text)}" for text in table.footnotes)


def _escaped(text: str) -> str:
    """An underscore within a word is no markup, and stays, so that a name can be searched for."""
    marked = re.sub(r"[\\`*|\[\]~$@#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
    return html.escape(marked, quote=False)


WRITERS = {".html": _html, ".htm": _html, ".md": _markdown}
