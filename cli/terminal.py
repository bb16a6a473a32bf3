"""Printing. Names come from untrusted files, so everything is shown as plain text."""

import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from netloupe.engine import Control, Statistics

Result = TypeVar("Result")

WIDEST_COLUMN = 60
STATISTICS_HEADINGS = ("min", "max", "mean", "std", "NaN", "Inf")


def printable(text: str) -> str:
    """Control characters, with which a name could move the cursor or start a line, spelled as escapes."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def say(text: str = "", *, aside: bool = False) -> None:
    """An aside goes to standard error, and leaves standard output to the results."""
    encoding = (sys.stderr if aside else sys.stdout).encoding or "utf-8"
    click.echo(printable(text).encode(encoding, "backslashreplace").decode(encoding), err=aside)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A long cell shifts the rest of its row, but is never cut: it may be a name that the user has to copy."""
    lines = [list(headings), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(len(cell) for cell in column if len(cell) <= WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def statistics_cells(statistics: "Statistics | None") -> list[str]:
    if statistics is None:
        return ["-"] * len(STATISTICS_HEADINGS)
    figures = (statistics.minimum, statistics.maximum, statistics.mean, statistics.std)
    cells = [f"{figure:.4g}" if figure == figure else "-" for figure in figures]
    return [*cells, str(statistics.nans), str(statistics.infinities)]


def with_progress(work: Callable[["Control"], Result]) -> Result:
    """Do the work on a thread, so that this one can show a bar on a terminal and answer Ctrl+C at once."""
    from netloupe.engine import Control

    control = Control()
    with ThreadPoolExecutor(1) as worker:
        future = worker.submit(work, control)
        try:
            if sys.stderr.isatty() and not wait([future], timeout=0.3).done:
                _show_bar(control, lambda: bool(wait([future], timeout=0.1).done))
            return future.result()
        finally:
            control.stop()


def ensure_kernels() -> None:
    from netloupe.engine.warmup import is_warm, warm_up

    if not is_warm():
        say("Compiling the kernels for this processor. This happens once.", aside=True)
        with_progress(warm_up)


def _show_bar(control: "Control", finished: Callable[[], bool]) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=1)
        while not finished():
            progress.update(task, completed=control.fraction, description=printable(control.activity)[:WIDEST_COLUMN])
