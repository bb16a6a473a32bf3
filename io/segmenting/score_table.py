"""Scores as a CSV file, with a row for each case and class."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from netloupe.engine.model.evaluation import Score
from netloupe.io.errors import about
from netloupe.io.inputs.exporting import csv_cell
from netloupe.io.staging import Staging

HEADER = "case,class,label,dice,hd95_mm,predicted_ml,target_ml"


def check_replaceable(path: Path, *, overwrite: bool) -> None:
    """An earlier table of scores may be replaced."""
    with about(path):
        (staging := Staging(overwrite=overwrite)).check(path)
        if path.exists():
            with path.open("rb") as file:
                if file.readline(1024).rstrip() not in (HEADER.encode(), b""):
                    staging.refuse_loss("this file holds something other than scores, and would be replaced", path)


def write_scores(path: Path, cases: Mapping[str, Sequence[Score]], inputs: Iterable[Path] = ()) -> None:
    """A figure that is undefined is left empty."""
    lines = [HEADER]
    for case, scores in cases.items():
        for name, label, *figures in scores:
            cells = ("" if figure is None else f"{figure:.6g}" for figure in figures)
            lines.append(",".join([csv_cell(case, ","), csv_cell(name, ","), str(label), *cells]))
    with about(path), Staging(inputs=inputs) as staging:
        staging.file(path).write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace", newline="")
