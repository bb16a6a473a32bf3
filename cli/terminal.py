"""Printing. Names come from untrusted files, so everything is shown as plain text."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from netloupe.engine import Control
    from netloupe.engine.model.statistics import Statistics

Result = TypeVar("Result")

WIDEST_COLUMN = 60
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
STATISTICS_HEADINGS = ("min", "max", "mean", "std", "NaN", "Inf")


def printable(text: str) -> str:
    """Control characters, with which a name could move the cursor or start a line, spelled as escapes."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def say(text: str = "", *, aside: bool = False) -> None:
    """An aside goes to standard error, and leaves standard output to the results."""
    stream = sys.stderr if aside else sys.stdout  # While a bar shows, this is what prints above it.
    encoding = stream.encoding or "utf-8"
    click.echo(printable(text).encode(encoding, "backslashreplace").decode(encoding), stream)


def note(text: str) -> None:
    say(f"Note: {text}", aside=True)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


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


def with_progress(work: Callable[["Control"], Result], *, time_left: bool = False) -> Result:
    """Do the work on a thread, so that this one can show a bar on a terminal and answer Ctrl+C at once."""
    from netloupe.engine import Control

    control = Control()
    with ThreadPoolExecutor(1) as worker:
        future = worker.submit(work, control)
        try:
            if sys.stderr.isatty() and not wait([future], timeout=0.3).done:
                _show_bar(control, lambda: bool(wait([future], timeout=0.1).done), time_left)
            while not wait([future], timeout=0.1).done:
                pass  # Windows sees Ctrl+C only between waits.
            return future.result()
        finally:
            control.stop()


@contextmanager
def interrupted_by_signals() -> Iterator[Callable[[], None]]:
    """A time limit or a closed terminal interrupts like Ctrl+C, and only once. What this gives holds them all back."""
    numbers = [number for name in SIGNALS if (number := getattr(signal, name, None))]
    usual = {number: handler for number in numbers if (handler := signal.getsignal(number)) != signal.SIG_IGN}
    terminals = list(filter(os.isatty, (1, 2)))

    def hold() -> None:
        for number in usual:
            signal.signal(number, detach)

    def detach(number: int, _: object) -> None:
        if signal.Signals(number).name == "SIGHUP":  # Writing to a terminal that is gone would fail.
            with open(os.devnull, "w") as nowhere:  # noqa: PTH123
                for stream in terminals:
                    os.dup2(nowhere.fileno(), stream)

    def interrupt(number: int, frame: object) -> None:
        hold()
        detach(number, frame)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    for number in usual:
        signal.signal(number, interrupt)
    try:
        yield hold
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def ensure_kernels() -> None:
    from netloupe.engine.warmup import is_warm, warm_up

    if not is_warm():
        say("Compiling the kernels for this processor. This happens once.", aside=True)
        with_progress(warm_up)


def _show_bar(control: "Control", finished: Callable[[], bool], time_left: bool) -> None:
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    times = [TimeRemainingColumn(), TextColumn("left")] if time_left else [TimeElapsedColumn()]
    columns = BarColumn(), TaskProgressColumn(), *times, TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task("", total=1)
        while not finished():
            progress.update(task, completed=control.fraction, description=printable(control.activity)[:WIDEST_COLUMN])
