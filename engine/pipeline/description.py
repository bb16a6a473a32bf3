"""A pipeline: all that happens to a scan before and after the network. A model keeps it among its settings."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from netloupe.engine.errors import InputError
from netloupe.engine.model.model import Model
from netloupe.engine.pipeline import serializing
from netloupe.engine.pipeline.steps import Clip, Crop, Normalize, Orient, Resample, Step, Transpose

TOPIC = "pipeline"
SIDES = ("LR", "PA", "IS")
"""The two ends of each axis of the world."""
MAX_LABEL, MAX_OVERLAP, MAX_PATCH = 65535, 0.95, 1 << 28


@dataclass(frozen=True)
class OutputClass:
    """What one channel of the network's output stands for."""

    name: str
    label: int
    """What is written where it wins. The background has 0."""
    region: tuple[int, ...] = ()
    """The labels that count as this class, if not its own alone: a whole tumour includes its core."""

    @property
    def members(self) -> tuple[int, ...]:
        return self.region or (self.label,)


@dataclass(frozen=True)
class Fold:
    name: str
    prefix: str = ""
    """Its weights are the model's tensors `<prefix><the graph's name>`. Those that it lacks are the graph's own."""


@dataclass(frozen=True)
class Pipeline:
    patch: tuple[int, ...]
    """Three sizes, or two for a 2D network, which slides over each slice of the first axis."""
    steps: tuple[Step, ...] = ()
    overlap: tuple[float, ...] = (0.5,)
    """The share of a window that the next one covers too: one for all axes, or one for each of the patch's."""
    blend: Literal["gaussian", "constant"] = "gaussian"
    sigma: float = 0.125
    """The Gaussian's, as a share of the patch."""
    windows: Literal["nnunet", "monai"] = "nnunet"
    """Whose rule places the windows and centres the Gaussian."""
    mirror: tuple[int, ...] = ()
    """The patch's axes whose mirror images are averaged."""
    folds: tuple[Fold, ...] = ()
    """Their outputs are averaged. With none, the model's weights are used as they stand."""
    activation: Literal["none", "softmax", "sigmoid"] = "none"
    """Applied after blending, and before the way back to the scan's grid."""
    order_back: Literal[0, 1] = 1
    """Of the resampling on that way."""
    threshold: float | None = None
    """With one, each channel in turn paints its label where it is above it. Otherwise the greatest wins."""
    classes: tuple[OutputClass, ...] = ()
    """One for each channel of the output. With none, they are numbered."""
    ignore: int | None = None
    """A label of the targets that marks voxels which nobody has labelled. They are not scored."""
    channels: tuple[str, ...] = ()
    """The names of the scan's channels, if known."""
    previous_stage: str = ""
    """In a cascade, the path of the model whose foreground labels are fed too, one-hot, after the scan's channels."""
    output: str = ""
    """By default the graph's first."""
    unsupported: tuple[str, ...] = ()
    """The steps of the model's own predictor that are not understood. With any, no scan may be prepared."""

    def __post_init__(self) -> None:
        if fault := next((text for text, holds in self._faults().items() if holds), None):
            raise InputError(f"The pipeline cannot be used: {fault}.")

    def _faults(self) -> dict[str, bool]:
        rank, labels = len(self.patch), [label for each in self.classes for label in (each.label, *each.region)]
        return {
            "its patch needs two or three sizes above 0": rank not in (2, 3) or min(self.patch) < 1,
            f"its patch has more than {MAX_PATCH:,} voxels": math.prod(self.patch) > MAX_PATCH,
            "it needs one overlap, or one for each axis of the patch": len(self.overlap) not in (1, rank),
            f"an overlap must be from 0 to {MAX_OVERLAP}": not all(0 <= each <= MAX_OVERLAP for each in self.overlap),
            "its sigma must be above 0": not 0 < self.sigma < math.inf,
            f"the axes to mirror must differ, and be from 0 to {rank - 1}": len(self.mirror)
            != len({*self.mirror} & {*range(rank)}),
            f"labels must be from 0 to {MAX_LABEL}": not all(0 <= label <= MAX_LABEL for label in labels),
            "it resamples more than once": sum(isinstance(step, Resample) for step in self.steps) > 1,
            **{fault: True for step in self.steps if (fault := _fault_of(step))},
        }

    @classmethod
    def of(cls, model: Model) -> "Pipeline | None":
        return cls.from_json(data) if (data := model.settings.get(TOPIC)) else None

    def keep_in(self, model: Model) -> None:
        model.remember(TOPIC, self.to_json())

    @classmethod
    def from_json(cls, data: Any) -> "Pipeline":
        try:
            pipeline: Pipeline = serializing.decoded(data, cls)
        except ValueError as error:
            raise InputError(f"The pipeline cannot be read: {error}.") from error
        return pipeline

    def to_json(self) -> dict[str, Any]:
        return dict(serializing.encoded(self, Pipeline))

    def classes_for(self, channels: int) -> tuple[OutputClass, ...]:
        """For an output of so many channels."""
        if self.classes:
            return self.classes
        first = int(self.threshold is not None or channels == 1)
        return tuple(numbered_class(label) for label in range(first, first + channels))

    @property
    def names(self) -> dict[int, str]:
        """Of the labels that it writes."""
        return {each.label: each.name for each in self.classes}


def numbered_class(label: int) -> OutputClass:
    return OutputClass(f"class {label}" if label else "background", label)


def _fault_of(step: Step) -> str:
    match step:
        case Orient(codes) if len(codes) != 3 or not all({*codes} & {*ends} for ends in SIDES):
            return f"'{codes}' is no orientation. Give one of L and R, of P and A, and of I and S, such as RAS"
        case Transpose(order) if sorted(order) != [0, 1, 2]:
            return "a transpose must name each of the axes 0, 1 and 2"
        case Crop(margin=margin) if len(margin) != 3 or not all(0 <= each <= 1024 for each in margin):
            return "a crop needs three margins from 0 to 1,024"
        case Resample(spacing) if len(spacing) != 3 or not all(0 <= each < math.inf for each in spacing):
            return "a spacing needs three sizes, none of them negative"
        case Clip(low, high) if low is not None and high is not None and not low <= high:
            return "a lower bound must not be above the upper one"
        case Clip(low, high, True) if not all(each is None or 0 <= each <= 100 for each in (low, high)):
            return "percentiles must be from 0 to 100"
        case Normalize(subtract, divide) if not (divide and math.isfinite(divide) and math.isfinite(subtract)):
            return f"it cannot subtract {subtract:g} and divide by {divide:g}"
    return ""
