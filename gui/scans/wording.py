"""Dice, which of two segmentations is better, and a pipeline, as the window words them. No Qt."""

from netloupe.engine.arrays import shape_text
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.steps import Clip, Crop, MinMax, Normalize, Orient, Resample, Step, ZScore
from netloupe.engine.wording import counted
from netloupe.gui.state.cases import CaseResults

LEAST_GAIN = 0.0005
"""Anything less would show as 0.000."""
FIELDS = {
    "patch": ("Patch", "The size of a patch, in voxels. A model with a fixed input needs none"),
    "orientation": ("Orientation", "The sides of the patient that the axes are turned to"),
    "axes": ("Order of axes", "A transpose, after any turning"),
    "foreground": ("Crop to", "The box around the voxels that are nonzero, or positive"),
    "spacing": ("Spacing", "What the scan is resampled to, in millimetres: one size, or one for each axis"),
    "clip": ("Clip", "The lowest and the highest value, or percentiles"),
    "normalise": ("Normalise", "A z-score of all voxels or of the non-zero ones, the range 0 to 1, or MEAN:STD"),
    "overlap": ("Overlap", "The share of a patch that the next one covers too. By default 0.5"),
    "blend": ("Blend", "How overlapping patches are weighted. By default gaussian"),
    "mirror": ("Mirror", "The axes whose mirror images are averaged. Each doubles the time"),
    "folds": ("Folds", "Those of the model's folds that are averaged"),
    "output": ("Output", "The output with the classes' scores. By default the first"),
    "activation": ("Activation", "Whether the classes compete, or may overlap"),
    "classes": ("Classes", "A name for each channel of the output, with its label if that is not its number"),
}
"""The title and the tip of each option of a pipeline."""


def dice_text(dice: float | None) -> str:
    return "–" if dice is None else f"{dice:.3f}"


def gain_text(gain: float | None) -> str:
    return "" if gain is None else "0" if abs(gain) < LEAST_GAIN else f"{gain:+.3f}".replace("-", "−")


def gain_ink(gain: float | None) -> str:
    """The name of a colour of the theme."""
    return "muted" if gain is None or abs(gain) < LEAST_GAIN else "update" if gain > 0 else "error"


def verdict(before: float, now: float, other: str) -> str:
    """`other` names the checkpoint that gave `before`, if it was not this model before an edit."""
    if before == now:
        return f"Dice {dice_text(now)}, the same as {other or 'before the edit'}"
    digits = next((count for count in range(3, 7) if f"{before:.{count}f}" != f"{now:.{count}f}"), 7)
    was, has, word = f"{before:.{digits}f}", f"{now:.{digits}f}", "better" if now > before else "worse"
    return f"Dice {has}, {word} than {other} ({was})" if other else f"Dice {was} → {has}: {word} after the edit"


def pipeline_text(pipeline: Pipeline) -> str:
    parts = [
        *dict.fromkeys(filter(None, map(_step_text, pipeline.steps))),
        f"patches of {shape_text(pipeline.patch)}",
        f"{2 ** len(pipeline.mirror)} mirror images" if pipeline.mirror else "",
        counted(len(pipeline.folds), "fold") if len(pipeline.folds) > 1 else "",
        "after an earlier stage" if pipeline.previous_stage else "",
    ]
    return ", ".join(filter(None, parts))


def _step_text(step: Step) -> str:
    match step:
        case Orient(codes):
            return f"turned to {codes}"
        case Crop():
            return "cropped"
        case Resample(spacing):
            return f"resampled to {' × '.join(f'{size:.3g}' for size in spacing if size)} mm"
        case Clip():
            return "clipped"
        case ZScore() | Normalize() | MinMax():
            return "normalised"
    return ""


def case_text(results: CaseResults, other: str) -> str:
    latest, earlier = results.latest, results.earlier
    if not latest:
        return ""
    if latest.dice is not None and earlier and earlier.dice is not None:
        return verdict(earlier.dice, latest.dice, other if results.other else "")
    if latest.dice is not None:
        return f"Dice {dice_text(latest.dice)}"
    if results.case.target:
        return "No class is in the labels or in the target"
    return "Without labels to score against, neither can be called better" if earlier else "No labels to score against"
