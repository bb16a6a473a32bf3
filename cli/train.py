"""`netloupe train`."""

import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netloupe.cli.options import (
    PATH,
    PREPARATION_FLAGS,
    Choices,
    choice_options,
    file_argument,
    key_option,
    naming_flags,
    note,
    open_model,
    out_weights_option,
    save_model,
    weights_option,
)
from netloupe.cli.terminal import ensure_kernels, say, with_progress

if TYPE_CHECKING:
    from netloupe.engine import Control, Model
    from netloupe.io import Preparation

REPORTS = 10


@click.command()
@file_argument
@weights_option
@key_option
@click.option("--data", type=PATH, required=True, help="An .npz with the samples along axis 0, or a folder of pairs.")
@choice_options(PREPARATION_FLAGS)
@click.option(
    "--loss",
    default="mse",
    help="mse (the default), l1, cross_entropy, binary_cross_entropy, dice or dice_cross_entropy.",
)
@click.option("--minimizer", default="adam", help="sgd, adam (the default), adamw, rmsprop or lamb.")
@click.option("--lr", "rate", type=float, help="The learning rate; 0.001 by default.")
@click.option("--steps", type=click.IntRange(1), required=True, help="How many updates to make.")
@click.option("--batch", type=click.IntRange(1), help="Samples in each step; by default all of them.")
@click.option("--shuffle", type=click.IntRange(0), metavar="SEED", help="Take the samples in a new order each round.")
@click.option("--freeze", multiple=True, metavar="PATTERN", help="Leave these tensors alone; * and ? are wildcards.")
@click.option("--batch-statistics", is_flag=True, help="Batch norm uses the batch's statistics, and updates its own.")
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
@click.option("--threads", type=click.IntRange(1), help="By default, every core.")
@click.option("--out", type=PATH, required=True, help="Where to save. A .sqlite project keeps the minimizer's state.")
@out_weights_option
def train(
    file: Path,
    weights: Path | None,
    key: str | None,
    data: Path,
    choices: Choices,
    loss: str,
    minimizer: str,
    steps: int,
    batch: int | None,
    shuffle: int | None,
    freeze: tuple[str, ...],
    batch_statistics: bool,
    threads: int | None,
    out: Path,
    out_weights: Path | None,
    **settings: Any,
) -> None:
    """Train a model with one of ccv's minimizers.

    Training a saved project again with the same minimizer goes on where it left off. If the loss becomes NaN, or
    after Ctrl+C, the weights of the last good step are saved.

    \b
    Examples:
      netloupe train unet.onnx --data scans.npz --loss dice --minimizer adam --lr 1e-3 --steps 10 --out unet.sqlite
      netloupe train unet.sqlite --data scans/ --freeze 'encoder.*' --steps 5 --out unet.sqlite
    """
    from netloupe.engine import Diverged, Trainer
    from netloupe.engine.training.minimizers import minimizer_from
    from netloupe.io import load_examples
    from netloupe.io.saving import check_destination

    model, loss = open_model(file, weights, key), loss.lower().replace("-", "_")
    check_destination(model, out, out_weights)
    preparations = _preparations(model, data, choices)
    trainer = Trainer(
        model,
        load_examples(data, model, loss, preparations),
        minimizer_from({"name": minimizer} | {name: value for name, value in settings.items() if value is not None}),
        loss,
        batch=batch,
        frozen=[name for pattern in freeze for name in _matching(model, pattern)],
        batch_statistics=batch_statistics,
        shuffle=shuffle,
        threads=threads,
    )
    if model.training and not trainer.steps_taken:
        say(f"Note: the saved minimizer state is not {trainer.minimizer.title}'s, so it starts afresh.", aside=True)
    ensure_kernels()

    def work(control: "Control") -> None:
        for done, step in enumerate(trainer.train(steps, control), 1):
            if done == 1 or done * REPORTS // steps > (done - 1) * REPORTS // steps:
                say(f"step {step.number}  loss {step.loss:.6g}")

    before = model.revision
    try:
        with naming_flags(preparations):
            with_progress(work)
    except Diverged as error:
        say(f"Stopped at step {trainer.steps_taken + 1}. {error}", aside=True)
        raise SystemExit(1) from error
    finally:
        if model.revision is not before:
            save_model(model, out, out_weights)


def _preparations(model: "Model", data: Path, choices: Choices) -> "dict[str, Preparation]":
    """Without flags, a folder's files are prepared as the project remembers."""
    from netloupe.engine.running.program import graph_of
    from netloupe.io.samples.choices import feeds_of, recalled

    if choices or not data.is_dir():
        return feeds_of(graph_of(model), choices, files_to_come=True).preparations
    remembered = recalled(model.graph, model.settings)[0].preparations
    for name, preparation in remembered.items():
        note(f"'{name}' is prepared as the project remembers: {preparation}.")
    return remembered


def _matching(model: "Model", pattern: str) -> list[str]:
    from netloupe.engine import InputError
    from netloupe.engine.model.fitting import suggestion

    weights = model.graph.weights if model.graph else ()
    # Brackets are common in tensor names, so they stand for themselves.
    if not (names := [name for name in weights if fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))]):
        raise InputError(f"--freeze '{pattern}' matches no weight.{suggestion(pattern, weights)}")
    return names
