"""The flags that say how a whole scan is prepared and covered with windows."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import click

from netloupe.cli.options import Command, flag_options
from netloupe.cli.terminal import printable

if TYPE_CHECKING:
    from netloupe.engine import Model
    from netloupe.engine.pipeline.description import Pipeline

PIPELINE_FLAGS = {
    "orientation": ("CODES", "Turn the scan so that its axes run towards these sides: RAS. Or none."),
    "axes": ("ORDER", "Then reorder its axes: 2,1,0."),
    "foreground": ("KIND", "Crop to the voxels that are nonzero, or positive. Or none."),
    "spacing": ("MM", "Resample to this spacing: 1.5,1.5,2. Or none."),
    "clip": ("LOW:HIGH", "Clip the values to a window, -1000:400, or to percentiles, 0.5%:99.5%."),
    "normalise": ("HOW", "zscore, nonzero (a z-score of the non-zero voxels), range (0 to 1), MEAN:STD or none."),
    "patch": ("SIZE", "The size of a window: 96x96x96. By default that of the model's input."),
    "overlap": ("SHARE", "How much of a window the next one covers too; 0.5 by default."),
    "blend": ("HOW", "Weigh a window's voxels by a gaussian (the default), or as constant."),
    "mirror": ("AXES", "Average the mirror images on these axes of the patch: 0,1. Or all, or none."),
    "folds": ("FOLDS", "Average only these folds: 0,1."),
    "activation": ("KIND", "softmax if the classes compete, sigmoid if they may overlap."),
    "classes": ("NAMES", "Name the output's channels, and choose their labels: background,liver,tumour=4."),
    "output": ("NAME", "The value that holds the classes' scores. By default the first output."),
}


def pipeline_options(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """The command gets their texts together, as `pipeline_texts`."""

    def collect(context: click.Context, option: click.Parameter, text: str | None) -> None:
        context.params.setdefault("pipeline_texts", {}).update({option.name: text} if text is not None else {})

    return flag_options({flag: row for flag, row in PIPELINE_FLAGS.items() if flag not in without}, collect)


def chosen_pipeline(model: "Model", texts: Mapping[str, str], *, afresh: bool = False) -> "Pipeline":
    from netloupe.engine.pipeline.options import BadOption, pipeline_for

    try:
        return pipeline_for(model, texts, afresh=afresh)
    except BadOption as error:
        raise click.BadParameter(printable(error.reason), param_hint=f"--{error.option}") from error
