"""The steps that a Hugging Face image processor's configuration comes to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from netloupe.engine import InputError
from netloupe.io.inputs.preparation import Preparation

GEOMETRY = {"resize", "edge", "fit", "size", "multiple"}
FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
"""By Pillow's numbers."""
IN_PROPORTION = "CLIP", "ChineseCLIP", "Bit", "ConvNext", "MobileNet", "MobileViT", "Detr", "ConditionalDetr"
"""The processors to which one number is the shorter side. To the others it is both."""
BICUBIC = "CLIP", "ChineseCLIP", "Bit", "ConvNext", "DeiT", "Beit", "Siglip"
CROPPING = "CLIP", "ChineseCLIP", "Bit", "DeiT", "MobileNet", "MobileViT"
OTHER_RULES = "Levit", "PoolFormer", "Yolos"
OTHER_GEOMETRY = (
    "keep_aspect_ratio",
    "size_divisor",
    "do_thumbnail",
    "do_align_long_axis",
    "do_pad",
    "do_image_splitting",
)
OTHER_INTENSITY = "rescale_offset", "include_top", "do_color_quantize"
WARPED_FROM = 384
"""ConvNeXt crops only smaller pictures."""


def configured(config: Mapping[str, Any], own: Preparation) -> Preparation:
    """The user's own steps for the size, or for the values, take the place of all that it has for those."""
    if not {"size", "image_mean", "do_resize", "do_rescale"} & config.keys():
        return own
    kind, chosen = str(config.get("image_processor_type") or config.get("feature_extractor_type")), own.texts().keys()
    steps: dict[str, Any] = {}
    try:
        if GEOMETRY.isdisjoint(chosen):
            steps |= _geometry(config, kind) | ({"filter": own.filter} if own.filter else {})
        if not own.sets_values:
            steps |= _intensity(config, kind)
        return replace(own, **steps)
    except (InputError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        reason = f"it lacks or misstates {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"The model's preprocessing cannot be followed ({reason:.200}). "
            "Choose the picture's size and normalisation yourself, such as with --fit and --normalise."
        ) from error


def _geometry(config: Mapping[str, Any], kind: str) -> dict[str, Any]:
    # DETR pads only to the largest picture of a batch.
    _refuse(config, [key for key in OTHER_GEOMETRY if key != "do_pad" or "Detr" not in kind or config.get("pad_size")])
    if kind.startswith(OTHER_RULES):
        raise ValueError(f"{kind} has a rule of its own")
    steps: dict[str, Any] = {}
    if config.get("do_resize", True):
        steps["filter"] = FILTERS[config.get("resample", 3 if kind.startswith(BICUBIC) else 2)]
        size = config["size"]
        if isinstance(size, int | float | str) and kind.startswith(IN_PROPORTION):
            size = {"shortest_edge": size, "longest_edge": config.get("max_size")}
        if not (isinstance(size, dict) and size.get("shortest_edge")):
            steps["resize"] = _sides(size)
        elif not kind.startswith("ConvNext"):
            steps["edge"] = tuple(int(size[key]) for key in ("shortest_edge", "longest_edge") if size.get(key))
        elif (side := int(size["shortest_edge"])) < WARPED_FROM:
            steps |= {"edge": (int(side / (config.get("crop_pct") or 0.875)),), "size": (side, side)}
        else:
            steps["resize"] = side, side
    if config.get("do_center_crop", kind.startswith(CROPPING)):
        steps["size"] = _sides(config["crop_size"])
    return steps


def _intensity(config: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """A picture is read as 0 to 1, so any other scale goes into the mean and the deviation."""
    _refuse(config, list(OTHER_INTENSITY))
    scale = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    steps: dict[str, Any] = {"std": (1 / scale,)}
    if config.get("do_normalize", True) and not kind.startswith("MobileViT"):  # It lists a mean, but uses none.
        for step in ("mean", "std"):
            values = config[f"image_{step}"]
            steps[step] = tuple(each / scale for each in (values if isinstance(values, list) else [values]))
    return steps | (
        {"channels": "bgr"} if config.get("do_flip_channel_order") or config.get("do_flip_channels") else {}
    )


def _sides(size: Any) -> tuple[int, int]:
    height, width = (
        (size["height"], size["width"]) if isinstance(size, dict) else size if isinstance(size, list) else (size, size)
    )
    return int(height), int(width)


def _refuse(config: Mapping[str, Any], keys: list[str]) -> None:
    for key in filter(config.get, keys):
        raise ValueError(f"Netloupe does not know '{key}'")
