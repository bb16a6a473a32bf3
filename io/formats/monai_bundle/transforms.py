"""MONAI's transforms as a pipeline's steps. A rule takes the arguments that it understands. Any other is refused."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from netloupe.engine import InputError
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.steps import Clip, Crop, MinMax, Normalize, Orient, Resample, Step, ZScore
from netloupe.io.formats.monai_bundle.config import Unresolved

Result = TypeVar("Result")

IMMATERIAL = {
    *("keys", "allow_missing_keys", "meta_keys", "meta_key_postfix", "lazy", "device", "track_meta", "dtype"),
    *("image_only", "simple_keys", "overwriting", "data_type", "wrap_sequence", "strict_check", "recompute_affine"),
    *("start_coord_key", "end_coord_key", "sw_batch_size", "sw_device", "progress", "cpu_thresh", "buffer_steps"),
    *("buffer_dim", "cache_roi_weight_map", "orig_keys", "orig_meta_keys", "to_tensor", "to_onehot"),
}
"""Arguments that change no label."""
FOR_EACH_KEY = "mode", "padding_mode", "align_corners", "nearest_interp", "softmax", "sigmoid", "argmax", "threshold"
"""As a list, these have a value for each of the `keys`."""
ORDERS: dict[object, Literal[0, 1]] = {"bilinear": 1, "trilinear": 1, "linear": 1, 1: 1, "nearest": 0, 0: 0}


class UnsupportedTransform(Exception):
    """Its text names a step, or an argument of one."""


def kind_of(entry: Any) -> str:
    """The class, without its module or the ending of the form for dictionaries."""
    if not (isinstance(entry, dict) and isinstance(target := entry.get("_target_"), str)):
        raise UnsupportedTransform(f"{entry!r:.80}")
    module, _, name = target.rpartition(".")
    if module and module.partition(".")[0] != "monai":
        return target
    return re.sub(r"(d|D|Dict)$", "", name)


def flattened(entry: Any) -> Iterator[Any]:
    """The transforms that are not disabled, out of any Compose."""
    if isinstance(entry, list):
        for each in entry:
            yield from flattened(each)
    elif isinstance(entry, dict) and str(entry.get("_disabled_")).lower() == "true":
        return
    elif isinstance(entry, dict) and str(entry.get("_target_")).rpartition(".")[2] == "Compose":
        yield from [entry] * _has_code(entry.get("_disabled_"))  # It is refused as a step.
        yield from flattened(entry.get("transforms"))
    elif entry is not None:
        yield entry


def keys_of(entry: Any) -> list[Any]:
    keys = entry.get("keys", []) if isinstance(entry, dict) else []
    return keys if isinstance(keys, list) else [keys]


@contextmanager
def naming(entry: Any) -> Iterator[None]:
    """An argument of an unexpected type or value fails in one of these ways."""
    try:
        yield
    except (TypeError, ValueError, LookupError, ArithmeticError, InputError) as error:
        own = (f"{key}={value!r:.40}" for key, value in entry.items() if key not in IMMATERIAL and key != "_target_")
        raise UnsupportedTransform(f"{entry['_target_']:.80} with {', '.join(own):.200}") from error


def translated(entry: Any, rules: Mapping[str, Callable[..., Result]], key: Any = None) -> Result:
    """`key` is the item whose way is followed."""
    if not (rule := rules.get(kind_of(entry))):
        raise UnsupportedTransform(f"{entry['_target_']:.80}")
    known, keys = inspect.signature(rule).parameters, keys_of(entry)
    given = {name: each for name, each in entry.items() if not re.fullmatch(r"_\w+_", str(name))}
    given = {name: each for name, each in given.items() if name not in IMMATERIAL and each is not None}
    for name, value in {**given, "_disabled_": entry.get("_disabled_")}.items():
        if (name in given and name not in known) or (name != "transform" and _has_code(value)):
            raise UnsupportedTransform(f"{entry['_target_']:.80} with {name}={value!r:.80}")
    with naming(entry):
        if re.search("int|bool|16", str(entry.get("dtype"))):
            raise UnsupportedTransform(f"{entry['_target_']:.80} with dtype={entry['dtype']!r:.80}")
        for name in FOR_EACH_KEY if key in keys else ():
            if isinstance(given.get(name), list):
                given[name] = given[name][keys.index(key)]
        return rule(**given)


def _has_code(value: Any) -> bool:
    return isinstance(value, Unresolved) or (isinstance(value, list) and any(map(_has_code, value)))


def require(holds: object) -> None:
    if not holds:
        raise ValueError


def per_axis(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] * rank


def _nothing() -> list[Step]:
    return []


def _load(reader: str = "", ensure_channel_first: bool = False) -> list[Step]:
    require(reader.lower() in ("", "nibabelreader", "itkreader", "nrrdreader", "pilreader"))
    return []


def _channel_first(channel_dim: Any = -1) -> list[Step]:
    require(channel_dim in ("no_channel", -1))
    return []


def _orientation(axcodes: str = "", as_closest_canonical: bool = False, labels: Any = None) -> list[Step]:
    require(labels in (None, [["L", "R"], ["P", "A"], ["I", "S"]]))
    return [Orient("RAS" if as_closest_canonical else axcodes.upper())]


def _spacing(
    pixdim: Any,
    mode: Any = "bilinear",
    padding_mode: str = "border",
    align_corners: bool = False,
    diagonal: bool = False,
    scale_extent: bool = False,
) -> list[Step]:
    require(padding_mode == "border" and not (diagonal or scale_extent))
    sizes = [max(float(each), 0.0) for each in per_axis(pixdim, 3)]
    return [Resample((*sizes, sizes[-1], sizes[-1])[:3], ORDERS[mode], "first")]


def _range(
    a_min: float, a_max: float, b_min: float | None = None, b_max: float | None = None, clip: bool = False
) -> list[Step]:
    low, high = (None if each is None else float(each) for each in (b_min, b_max))
    if a_max == a_min:
        return [Normalize(float(a_min) - (low or 0), 1.0)]
    start, width = (0.0, 1.0) if low is None or high is None else (low, high - low)
    divisor = (float(a_max) - float(a_min)) / width
    return [Normalize(float(a_min) - start * divisor, divisor), *([Clip(low, high)] if clip else [])]


def _percentiles(
    lower: float,
    upper: float,
    b_min: float,
    b_max: float,
    clip: bool = False,
    relative: bool = False,
    channel_wise: bool = False,
) -> list[Step]:
    """Clipped to them, the percentiles are the least and the greatest value."""
    require(clip and not relative)
    return [Clip(float(lower), float(upper), percentiles=True), MinMax(float(b_min), float(b_max), bool(channel_wise))]


def _normalise(
    subtrahend: Any = None, divisor: Any = None, nonzero: bool = False, channel_wise: bool = False
) -> list[Step]:
    if subtrahend is None and divisor is None:
        return [ZScore("nonzero" if nonzero else "all", bool(channel_wise))]
    require(not nonzero)
    if not channel_wise:
        return [Normalize(float(subtrahend), float(divisor) or 1.0)]
    pairs = enumerate(zip(subtrahend, divisor, strict=True))
    return [Normalize(float(mean), float(std) or 1.0, channels=(channel,)) for channel, (mean, std) in pairs]


def _scale(minv: float = 0.0, maxv: float = 1.0, channel_wise: bool = False) -> list[Step]:
    return [MinMax(float(minv), float(maxv), bool(channel_wise))]


def _threshold(threshold: float, above: bool = True, cval: float = 0.0) -> list[Step]:
    require(cval == threshold)
    return [Clip(float(cval), None) if above else Clip(None, float(cval))]


def _crop(
    source_key: str, margin: Any = 0, allow_smaller: bool = False, mode: str = "constant", k_divisible: int = 1
) -> list[Step]:
    require(mode == "constant" and k_divisible == 1)
    return [Crop("positive", (*map(int, per_axis(margin, 3)), 0)[:3], pads=not allow_smaller)]


STEPS: dict[str, Callable[..., list[Step]]] = {
    **dict.fromkeys(("EnsureType", "ToTensor", "ToDevice", "CastToType", "AddChannel", "Identity"), _nothing),
    "LoadImage": _load,
    "EnsureChannelFirst": _channel_first,
    "Orientation": _orientation,
    "Spacing": _spacing,
    "ScaleIntensityRange": _range,
    "ScaleIntensityRangePercentiles": _percentiles,
    "NormalizeIntensity": _normalise,
    "ScaleIntensity": _scale,
    "ThresholdIntensity": _threshold,
    "CropForeground": _crop,
}


def steps_of(entry: Any, key: Any, before: list[Step], channels: int) -> list[Step]:
    """`channels` is their number, or 0 if that is not known."""
    steps = translated(entry, STEPS, key)
    with naming(entry):
        require(entry.get("source_key", key) == key)
        # To ScaleIntensity, a bound of null is not its default.
        require(None not in (entry.get("minv", 0), entry.get("maxv", 1)))
        # A pipeline takes percentiles channel by channel.
        require("lower" not in entry or entry.get("channel_wise") or channels == 1)
        Pipeline((1, 1, 1), (*before, *steps))
    return steps
