"""What `netloupe train` adds for whole scans: its flags, and its lines about held-out cases."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.options import Choices, Command, together
from netloupe.cli.pipelines import chosen_pipeline, pipeline_options
from netloupe.cli.terminal import note, say

if TYPE_CHECKING:
    from netloupe.engine import FineTuner, Model
    from netloupe.engine.training.examples import DataSource
    from netloupe.engine.training.held_out import HeldOutScore

SHARED_FLAGS = "axes", "clip", "normalise", "activation"
"""They prepare any training data. For scans they change the pipeline."""
SCAN_FLAGS = "foreground_share", "class_labels", "dice_background", "hold_out", "score_every"
MOST_CLASSES_SHOWN = 6


def scan_options(command: Command) -> Command:
    options = [
        pipeline_options(without=(*SHARED_FLAGS, "folds")),
        click.option(
            "--foreground-share",
            type=click.FloatRange(0, 1),
            help="The share of patches that are centred on a labelled voxel; a third by default.",
        ),
        click.option(
            "--class-labels", metavar="LABELS", help="The label of each output channel: 0,1,4. 1+2 merges two."
        ),
        click.option(
            "--dice-background/--no-dice-background",
            default=None,
            help="Whether the background counts in a Dice loss on scans. By default it does not.",
        ),
        click.option(
            "--hold-out", metavar="CASES", help="The scans to score and not train on: a,b or 20% (the default)."
        ),
        click.option(
            "--score-every",
            type=click.IntRange(1),
            metavar="STEPS",
            help="How often to score the held-out scans; 250 by default.",
        ),
    ]
    return together(options)(command)


def scan_data(
    model: "Model",
    kept: "DataSource | None",
    path: Path | None,
    choices: Choices,
    pipeline_texts: Mapping[str, str],
    flags: Mapping[str, Any],
) -> "DataSource | None":
    """None unless whole scans are meant. If they are, the model gets the pipeline that the flags ask for."""
    from netloupe.engine.pipeline.description import Pipeline
    from netloupe.engine.training.examples import DataSource
    from netloupe.engine.training.scan_setup import ScanSetup, parse_held_out, parse_labels
    from netloupe.io.fine_tuning import holds_scans

    given = {name: flags[name] for name in SCAN_FLAGS if flags[name] is not None}
    scans, others = kept and kept.scans, [flag for flag in choices if flag not in SHARED_FLAGS]
    is_usual = (not others and Pipeline.of(model) and holds_scans(path)) if path else scans
    if not (given or pipeline_texts or is_usual):
        return None
    if not (path := path or (kept.path if kept else None)):
        raise click.UsageError("The flags for scans need a folder of them. Add --data.")
    if others:
        raise click.UsageError(f"--{others[0]} is not for whole scans, which the pipeline prepares.")
    shared = {flag: text for flag, texts in choices.items() for text in texts.values()}
    chosen_pipeline(model, {**pipeline_texts, **shared}).keep_in(model)
    changes: dict[str, Any] = {name: given[name] for name in ("dice_background", "score_every") if name in given}
    if "foreground_share" in given:
        changes["foreground"] = given["foreground_share"]
    if "class_labels" in given or "classes" in pipeline_texts:
        changes["labels"] = parse_labels(given.get("class_labels", ""))
    if "hold_out" in given:
        changes["held_out"], changes["held_out_share"] = parse_held_out(given["hold_out"])
    return DataSource(path.absolute(), {}, replace(scans or ScanSetup(), **changes))


def say_cases(tuner: "FineTuner") -> None:
    from netloupe.engine.arrays import shape_text
    from netloupe.engine.wording import counted
    from netloupe.io.errors import listed

    cases, count = tuner.cases, len(tuner.cases.training)
    held_out = f"Held out: {listed(list(cases.held_out))}" if cases.held_out else "None is held out"
    patches = f"patches of {shape_text(tuner.pipeline.patch)}"
    note(f"Training on {patches} from {counted(count, 'scan')}, with {tuner.loss}. {held_out}.")
    for text in tuner.notes:
        note(text)
    tuner.on_score = _say_score


def say_best(tuner: "FineTuner") -> None:
    if best := tuner.scores.best:
        say(f"Kept the weights of step {best.step}, with a held-out Dice of {best.dice:.4f}")
        if (first := tuner.scores.scores[0]).dice > best.dice:
            note(f"The model scored better before it was trained: {first.dice:.4f}.")


def _say_score(score: "HeldOutScore") -> None:
    classes = ", ".join(f"{each.name} {each.dice:.4f}" for each in score.classes)
    parts = f"  ({classes})" if 1 < len(score.classes) <= MOST_CLASSES_SHOWN else ""
    say(f"step {score.step}  held-out Dice {score.dice:.4f}{parts}")
