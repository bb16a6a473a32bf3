"""Showing the scores of segmented cases, and keeping them in a project."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from netloupe.cli.models import keeper_of, save_model
from netloupe.cli.terminal import note, say, table

if TYPE_CHECKING:
    from netloupe.engine import Model
    from netloupe.engine.model.evaluation import Evaluation, Score
    from netloupe.io.segmenting.predictor import Predictor

HEADINGS = ("case", "class", "Dice", "HD95 mm", "predicted ml", "target ml")
DECIMALS = (4, 2, 2, 2)
KEPT = "a pipeline and scores"


def show_scores(cases: Mapping[str, Sequence["Score"]]) -> None:
    """A class that is in neither map of a case gets no row, and does not count towards a mean."""
    from netloupe.engine.pipeline.scores import mean, mean_dice

    rows = [(case, each) for case, scores in cases.items() for each in scores if each.dice is not None]
    lines = [(case, each.name, *_cells(each[2:])) for case, each in rows]
    for kind in dict.fromkeys(each[:2] for _, each in rows) if len(cases) > 1 else ():
        columns = zip(*(each[2:] for _, each in rows if each[:2] == kind), strict=True)
        lines.append(("(mean)", kind[0], *_cells([*map(mean, columns)])))
    say()
    table(HEADINGS, lines)
    if means := {case: dice for case, scores in cases.items() if (dice := mean_dice(scores)) is not None}:
        worst = min(means, key=means.__getitem__)
        ending = f" The worst case is {worst}, with {means[worst]:.4f}." if len(means) > 1 else ""
        say(f"The mean Dice is {mean([*means.values()]):.4f}.{ending}")


def _cells(figures: Sequence[float | None]) -> list[str]:
    return ["-" if each is None else f"{each:.{places}f}" for each, places in zip(figures, DECIMALS, strict=True)]


def keep(model: "Model", project: Path, predictor: "Predictor | None", evaluation: "Evaluation | None") -> None:
    """With a predictor, its pipeline becomes the project's, unless that holds another model."""
    from netloupe.io.segmenting.predictor import is_same_model

    keeper = keeper_of(model, project, KEPT)
    if predictor and (keeper is model or is_same_model(keeper, model)):
        predictor.pipeline.keep_in(keeper)
    elif predictor:
        note(f"{project} holds another model, so it keeps its own pipeline.")
    if evaluation:
        keeper.keep_evaluation(evaluation)
    save_model(keeper, project, None)
