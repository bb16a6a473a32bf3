"""The choices of a fine-tuning on whole scans."""

import re
from dataclasses import dataclass

from netloupe.engine.errors import InputError
from netloupe.engine.pipeline.description import MAX_LABEL

Labels = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class ScanSetup:
    """How a `FineTuner` picks patches, and which cases it holds out."""

    foreground: float = 1 / 3
    """The share of the patches that are centred on a labelled voxel. The others lie anywhere."""
    labels: Labels = ()
    """For each channel of the output, the labels of the files that stand for it. By default the pipeline's."""
    dice_background: bool = False
    """Whether the background counts in a Dice loss."""
    held_out: tuple[str, ...] = ()
    """The cases that are scored, and not trained on. With none named, `held_out_share` of them are picked."""
    held_out_share: float = 0.2
    score_every: int = 250
    """In steps. The last step is scored too."""

    def __post_init__(self) -> None:
        if not (0 <= self.foreground <= 1 and 0 <= self.held_out_share < 1):
            raise InputError("The share of foreground must be from 0 to 1, and that of held-out cases below 1.")
        if self.score_every < 1:
            raise InputError("Held-out cases are scored after 1 step or more.")
        if not all(group and all(0 <= label <= MAX_LABEL for label in group) for group in self.labels):
            raise InputError(f"Each channel needs a label, from 0 to {MAX_LABEL:,}.")

    def __str__(self) -> str:
        labels = f", labels {labels_text(self.labels)}" * bool(self.labels)
        return f"patches with {self.foreground:.0%} on the foreground{labels}"


def parse_labels(text: str) -> Labels:
    """`0,1,4`, or `0,1+2,4` to merge two labels."""
    groups = [each.split("+") for each in text.split(",")] if text.strip() else []
    if not all(re.fullmatch(r"\s*[0-9]{1,9}\s*", label) for group in groups for label in group):
        raise InputError(
            f"'{text:.60}' are no labels. Give one for each channel, as in 0,1,4, or several, as in 0,1+2."
        )
    return tuple(tuple(map(int, group)) for group in groups)


def labels_text(labels: Labels) -> str:
    return ",".join("+".join(map(str, group)) for group in labels)


def parse_held_out(text: str) -> tuple[tuple[str, ...], float]:
    """Names of cases with commas between, or a share such as `20%` or `0.2`."""
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?%|0?\.[0-9]+|0", text := text.strip()):
        return (), float(text[:-1]) / 100 if text.endswith("%") else float(text)
    return tuple(filter(None, map(str.strip, text.split(",")))), 0.0
