"""What nnU-Net's predictor does before and after the network, as a pipeline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from netloupe.engine.pipeline.description import Fold, Pipeline
from netloupe.engine.pipeline.steps import Clip, Crop, MinMax, Normalize, Orient, Resample, Step, Transpose, ZScore
from netloupe.io.formats.nnunet.plans import Plans

RESAMPLER = "resample_data_or_seg_to_shape"
RESAMPLER_DEFAULTS: dict[str, Any] = {"order": 3, "order_z": 0, "force_separate_z": False}
READERS = "SimpleITKIO", "NibabelIO", "NaturalImage2DIO", "SimpleITKIOWithReorient", "NibabelIOWithReorient"
THICK_SLICES: dict[bool | None, Any] = {None: "auto", True: "always", False: "never"}
LEAST_DEVIATION = 1e-8


def pipeline_of(plans: Plans, mirror: Any, folds: tuple[Fold, ...], beside: Callable[[str], Path]) -> Pipeline:
    """`beside` gives the folder of another configuration."""
    own, reader = plans.configuration, plans.whole["image_reader_writer"]
    data, back = (RESAMPLER_DEFAULTS | own[f"resampling_fn_{each}_kwargs"] for each in ("data", "probabilities"))
    choices = [
        (reader, READERS),
        (own["preprocessor_name"], ["DefaultPreprocessor"]),
        (plans.whole.get("label_manager", "LabelManager"), ["LabelManager"]),
        *((own[f"resampling_fn_{each}"], [RESAMPLER]) for each in ("data", "probabilities")),
    ]
    unsupported = [str(name) for name, known in choices if name not in known]
    if not (unsupported or _is_usual(data, back)):
        unsupported.append(f"resampling with {data}, and back with {back}")
    steps: list[Step] = [Orient()] if reader.endswith("WithReorient") else []
    steps += Transpose(tuple(2 - int(axis) for axis in plans.whole["transpose_forward"])), Crop()
    for channel in range(len(plans.channels)):
        if (found := _normalisation(plans, channel)) is None:
            unsupported.append(str(own["normalization_schemes"][channel]))
        steps += found or ()
    if not unsupported:
        spacing = (0.0, *map(float, own["spacing"]))[-3:]
        thick_slices = THICK_SLICES[data["force_separate_z"]]
        steps.append(Resample(spacing, data["order"], "edges", thick_slices, data["order_z"]))
    return Pipeline(
        tuple(map(int, own["patch_size"])),
        tuple(steps),
        mirror=tuple(map(int, mirror or ())),
        folds=folds,
        order_back=1 if back["order"] else 0,
        threshold=0.0 if plans.has_regions else None,
        classes=plans.classes,
        ignore=None if (ignore := plans.dataset["labels"].get("ignore")) is None else int(ignore),
        channels=plans.channels,
        previous_stage=str(beside(previous)) if (previous := _plain_name(own.get("previous_stage"))) else "",
        unsupported=tuple(dict.fromkeys(unsupported)),
    )


def _is_usual(data: dict[str, Any], back: dict[str, Any]) -> bool:
    """Whether a pipeline can resample so, there and back."""
    treats_slices_alike = all(data[key] == back[key] for key in ("force_separate_z", "order_z"))
    return {data["order"], data["order_z"]} <= {0, 1, 3} and back["order"] in (0, 1) and treats_slices_alike


def _normalisation(plans: Plans, channel: int) -> list[Step] | None:
    own, channels = plans.configuration, (channel,)
    match own["normalization_schemes"][channel]:
        case "CTNormalization":
            found = plans.whole["foreground_intensity_properties_per_channel"][str(channel)]
            low, high, mean, std = (float(found[key]) for key in ("percentile_00_5", "percentile_99_5", "mean", "std"))
            return [Clip(low, high, channels=channels), Normalize(mean, max(std, LEAST_DEVIATION), channels=channels)]
        case "ZScoreNormalization":
            return [ZScore("mask" if own["use_mask_for_norm"][channel] else "all", channels=channels)]
        case "RescaleTo01Normalization":
            return [MinMax(channels=channels)]
        case "RGBTo01Normalization":
            return [Normalize(0.0, 255.0, channels=channels)]
        case "NoNormalization":
            return []
    return None


def _plain_name(name: str | None) -> str | None:
    """It becomes part of a path."""
    if name and {*name} & {*"/\\\0"}:
        raise ValueError(f"'{name:.80}' cannot name a previous stage")
    return name
