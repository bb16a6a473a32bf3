"""`netloupe train`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.fine_tuning import SCAN_FLAGS, say_best, say_cases, scan_data, scan_options
from netloupe.cli.models import open_model, say_saved
from netloupe.cli.options import (
    ACTIVATION_FLAG,
    PATH,
    PREPARATION_FLAGS,
    Choices,
    choice_options,
    file_argument,
    ignore_settings_option,
    out_weights_option,
    overwrite_option,
    threads_option,
    weights_options,
)
from netloupe.cli.terminal import ensure_kernels, interrupted_by_signals, note, say, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Control, Model, Trainer
    from netloupe.engine.training.examples import DataSource
    from netloupe.engine.training.setup import TrainingSetup

REPORTS = 10


@click.command()
@file_argument
@weights_options
@click.option("--data", type=PATH, help="An .npz with the samples along axis 0, or a folder of samples or scans.")
@choice_options(PREPARATION_FLAGS)
@click.option(
    "--loss",
    help="mse, l1, cross_entropy, binary_cross_entropy, dice or dice_cross_entropy. "
    "By default mse, cross_entropy for targets of class indices, or dice_cross_entropy for whole scans.",
)
@choice_options(ACTIVATION_FLAG)
@scan_options
@click.option("--minimizer", help="sgd, adam (the default), adamw, rmsprop or lamb.")
@click.option("--lr", type=float, help="The learning rate; 0.001 by default.")
@click.option("--steps", type=click.IntRange(1), required=True, help="How many updates to make.")
@click.option("--batch", type=click.IntRange(1), help="Samples in each step; by default all of them, or 2 patches.")
@click.option(
    "--shuffle", type=click.IntRange(0), metavar="SEED", help="Take the samples in a new order in each epoch."
)
@click.option("--freeze", multiple=True, metavar="PATTERN", help="Do not train these tensors; * and ? are wildcards.")
@click.option(
    "--batch-statistics/--running-statistics",
    default=None,
    help="Batch norm uses the batch's statistics, and updates its own; or, by default, uses its own.",
)
@click.option("--momentum", type=float, help="For sgd and rmsprop; 0 by default.")
@click.option("--dampening", type=float, help="For sgd; 0 by default.")
@click.option("--nesterov", is_flag=True, default=None, help="For sgd.")
@click.option("--beta1", type=float, help="For adam, adamw and lamb; 0.9 by default.")
@click.option("--beta2", type=float, help="For adam, adamw and lamb; 0.999 by default.")
@click.option("--amsgrad", is_flag=True, default=None, help="For adam and adamw.")
@click.option("--alpha", type=float, help="For rmsprop; 0.99 by default.")
@click.option("--epsilon", type=float, help="For all but sgd; 1e-8 by default.")
@click.option("--decay", type=float, help="Weight decay; 0 by default, and 0.01 for adamw.")
@click.option("--scale", type=float, help="Multiplies the gradient; 1 by default.")
@threads_option
@click.option("--out", type=PATH, required=True, help="Where to save. A .sqlite project keeps the minimizer's state.")
@out_weights_option
@overwrite_option
@ignore_settings_option
def train(
    file: Path,
    weights: Path | None,
    key: str | None,
    partial: bool,
    data: Path | None,
    choices: Choices,
    pipeline_texts: dict[str, str],
    lr: float | None,
    steps: int,
    threads: int | None,
    out: Path,
    out_weights: Path | None,
    overwrite: bool,
    ignore_settings: bool,
    **flags: Any,
) -> None:
    """Train or fine-tune a model.

    A project goes on where it left off, with its own data and settings, except for those that flags change. The
    training is saved every few minutes, and when it is interrupted. After a NaN loss, the last good step is saved.

    A model with a pipeline, its own or one from --patch and the like, is trained on random patches of whole scans.
    Held-out cases are scored as netloupe segment would score them, and the best weights are kept.

    \b
    Examples:
      netloupe train unet.onnx --data scans/ --loss dice --freeze 'encoder.*' --steps 10 --out unet.sqlite
      netloupe train unet.sqlite --steps 5 --out unet.sqlite
      netloupe train nnunet_model --data Dataset001_Brain --class-labels 0,1,2,4 --steps 4 --out tuned.sqlite
    """
    from netloupe.cli.feeds import naming_flags
    from netloupe.engine import Diverged, FineTuner
    from netloupe.engine.training.setup import TrainingSetup
    from netloupe.io import Preparation
    from netloupe.io.autosave import Autosave
    from netloupe.io.fine_tuning import labelled_cases
    from netloupe.io.training import trainer_for

    model = open_model(file, weights, key, partial, ignore_settings)
    remembered = None if ignore_settings else TrainingSetup.of(model)
    scan_flags, flags["rate"] = {name: flags.pop(name) for name in SCAN_FLAGS}, lr
    setup = _with_flags(model, remembered or TrainingSetup(), {k: v for k, v in flags.items() if v not in (None, ())})
    preparing = {flag: texts for flag, texts in choices.items() if flag not in ACTIVATION_FLAG}
    scans = scan_data(model, setup.data, data, choices, pipeline_texts, scan_flags)
    setup = replace(setup, data=scans or _data(model, setup.data, data, preparing))
    if remembered:
        note(f"Going on with the project's settings: {setup}.")
    steps_by_input = setup.data.preparations if setup.data else {}
    preparations = {name: Preparation.parse(texts) for name, texts in steps_by_input.items()}
    if scans and scans.path:
        read = [file for case in labelled_cases(scans.path, model) for file in (*case.images, case.target) if file]
        autosave = Autosave(model, out, out_weights, note, overwrite=overwrite, inputs=read)
        ensure_kernels()
        trainer = with_progress(lambda control: trainer_for(model, setup, threads=threads, control=control))
    else:
        with naming_flags(preparations):
            trainer = trainer_for(model, setup, threads=threads, activation=choices.get("activation"))
        _note_losses(trainer, is_chosen=bool(setup.loss))
        read = [setup.data.path, *getattr(trainer.examples, "files", ())] if setup.data and setup.data.path else []
        autosave = Autosave(model, out, out_weights, note, overwrite=overwrite, inputs=read)
    if isinstance(trainer, FineTuner):
        say_cases(trainer)
    if model.training and not trainer.steps_taken:
        note(f"The saved minimizer state is not {trainer.minimizer.title}'s, so it starts afresh.")
    ensure_kernels()

    def work(control: "Control") -> None:
        for done, step in enumerate(trainer.train(steps, control), 1):
            if done == 1 or done * REPORTS // steps > (done - 1) * REPORTS // steps:
                say(f"step {step.number}  loss {step.loss:.6g}")
            with control.part(done - 1, steps):
                autosave.save_if_due(control)
        if isinstance(trainer, FineTuner):
            say_best(trainer)

    before, is_complete = model.revision, False
    with interrupted_by_signals() as hold_signals:
        try:
            with naming_flags(preparations):
                with_progress(work)
            is_complete = True
        except Diverged as error:
            say(f"Stopped at step {trainer.steps_taken + 1}. {error}", aside=True)
            raise SystemExit(1) from error
        finally:
            hold_signals()
            if model.revision is not before:
                say_saved(with_progress(lambda control: autosave.finish(control, is_complete=is_complete)))


def _note_losses(trainer: "Trainer", *, is_chosen: bool) -> None:
    for name, loss in trainer.losses.items():
        if (activation := trainer.activations.get(name)) == "sigmoid" or (not is_chosen and loss != "mse"):
            note(f"The loss on '{name}' is {loss}{f', with a {activation} over its classes' if activation else ''}.")


def _with_flags(model: "Model", setup: "TrainingSetup", flags: dict[str, Any]) -> "TrainingSetup":
    from netloupe.engine.objectives.minimizers import minimizer_from

    changes: dict[str, Any] = {
        name: flags.pop(name) for name in ("loss", "batch", "shuffle", "batch_statistics") if name in flags
    }
    if "loss" in changes:
        changes["loss"] = changes["loss"].lower().replace("-", "_")
    if patterns := flags.pop("freeze", None):
        changes["frozen"] = frozenset(name for pattern in patterns for name in _matching(model, pattern))
    kept = setup.minimizer.describe()
    name = flags.pop("minimizer", kept["name"]).lower()
    return replace(
        setup, minimizer=minimizer_from((kept if name == kept["name"] else {"name": name}) | flags), **changes
    )


def _data(model: "Model", kept: "DataSource | None", path: Path | None, choices: Choices) -> "DataSource | None":
    """A folder's files are prepared as the project remembers, and flags add to that."""
    from netloupe.engine.running.program import graph_of
    from netloupe.engine.training.examples import DataSource
    from netloupe.io import Preparation
    from netloupe.io.inputs.choices import feeds_of
    from netloupe.io.inputs.feeds import Feeds, Source
    from netloupe.io.inputs.remembering import recalled

    if not (chosen := path or (kept and kept.path)):
        if choices:
            raise click.UsageError("The preparation flags are for training data. Add --data.")
        return kept
    base = recalled(model.graph, model.settings)[0] if chosen.is_dir() else Feeds()
    if kept and kept.path and (not path or (kept.preparations and chosen.is_dir())):
        base = Feeds({name: Source(preparation=Preparation.parse(each)) for name, each in kept.preparations.items()})
    preparations = feeds_of(graph_of(model), choices, base, files_to_come=True).preparations
    for name, preparation in preparations.items() if base.preparations else ():
        note(f"'{name}' is prepared as the project remembers: {preparation}.")
    return DataSource(chosen, {name: each.texts() for name, each in preparations.items()})


def _matching(model: "Model", pattern: str) -> tuple[str, ...]:
    from netloupe.engine import InputError
    from netloupe.engine.editing import matching
    from netloupe.engine.wording import suggestion

    weights = model.graph.weights if model.graph else ()
    if not (names := matching(pattern, weights)):
        raise InputError(f"--freeze '{pattern}' matches no weight.{suggestion(pattern, weights)}")
    return names
