"""What is done to a file before it is fed. Flags, the dialog and projects all spell each step as the same text."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from netloupe.engine import InputError
from netloupe.io.processors.preprocessor import MAX_RATE

FITS = {
    "centre": "Crop or pad about the centre",
    "crop": "Crop only",
    "pad": "Pad only",
    "resize": "Resize",
    "cover": "Resize in proportion, then crop",
    "contain": "Resize in proportion, then pad",
}
NORMALISATIONS = {
    "zscore": "Z-score of each channel",
    "range": "Range to 0 … 1",
    "signed": "Range to −1 … 1",
    "imagenet": "ImageNet mean and deviation",
    "bytes": "Picture values 0 … 255",
}
FILTERS = {"nearest": "Nearest", "bilinear": "Bilinear", "bicubic": "Bicubic", "lanczos": "Lanczos"}
MAX_ELEMENTS = 1 << 28
"""Of an array that is made up, resized or padded."""

Span = tuple[int | None, int | None]


@dataclass(frozen=True)
class Preparation:
    """Steps in the order in which they are taken. By default there are none."""

    rate: int = 0
    """What to resample a recording to, if not to the model's own rate."""
    axes: tuple[int, ...] = ()
    """A new order for the spatial axes of a volume or picture, or for all the axes of an array."""
    flip: tuple[int, ...] = ()
    crop: tuple[Span, ...] = ()
    """A start and a stop for each spatial axis, as in a slice."""
    resize: tuple[int, ...] = ()
    """Sizes to resize to, before the fit."""
    edge: tuple[int, ...] = ()
    """Or else, in proportion: the shortest side, and perhaps the most that the longest may be."""
    filter: str = ""
    """One of `FILTERS`, with which Pillow resizes a picture."""
    fit: str = ""
    """One of `FITS`. With only a `size` or a `multiple`, it is "centre"."""
    size: tuple[int, ...] = ()
    """What to fit the spatial axes to, if not to the model's own sizes."""
    multiple: int = 1
    """What the sizes that the model leaves free must be multiples of."""
    clip: tuple[float, ...] = ()
    normalise: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    channels: str = "rgb"
    fill: float = 0.0
    """The value of padding, which is not normalised."""
    repeat: int = 1
    """How many copies make the batch."""

    def __post_init__(self) -> None:
        sound = {
            "axes": sorted(self.axes) == list(range(len(self.axes))),
            "flip": len(set(self.flip)) == len(self.flip) and min(self.flip, default=0) >= 0,
            "crop": all(len(span) == 2 for span in self.crop),
            "rate": 0 <= self.rate <= MAX_RATE,
            "resize": all(0 < size <= MAX_ELEMENTS for size in self.resize),
            "edge": len(self.edge) <= (0 if self.resize else 2) and all(0 < each <= MAX_ELEMENTS for each in self.edge),
            "filter": self.filter in ("", *FILTERS),
            "fit": self.fit in ("", *FITS),
            "size": all(0 < size <= MAX_ELEMENTS for size in self.size),
            "multiple": 0 < self.multiple <= MAX_ELEMENTS,
            "clip": not self.clip or (len(self.clip) == 2 and -math.inf < self.clip[0] < self.clip[1] < math.inf),
            "normalise": self.normalise in ("", *NORMALISATIONS),
            "mean": all(map(math.isfinite, self.mean)),
            "std": all(0 < each < math.inf for each in self.std),
            "channels": self.channels in ("rgb", "bgr"),
            "fill": math.isfinite(self.fill),
            "repeat": 0 < self.repeat <= MAX_ELEMENTS,
        }
        for step in sound:
            if not sound[step]:
                raise _refusal(step, _text(step, getattr(self, step)))

    @classmethod
    def parse(cls, texts: Mapping[str, str]) -> "Preparation":
        """From the text of each step, as its flag takes it. An empty text leaves the step out."""
        values = {}
        for step, text in texts.items():
            try:
                if text.strip():
                    values[step] = STEPS[step][0](text.strip().lower())
            except ValueError:
                raise _refusal(step, text) from None
        return cls(**values)

    @property
    def sets_values(self) -> bool:
        return bool(self.clip or self.normalise or self.mean or self.std)

    def texts(self) -> dict[str, str]:
        """The inverse of `parse`."""
        chosen = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        return {step: _text(step, getattr(self, step)) for step in chosen}

    def __str__(self) -> str:
        return ", ".join(f"{step} {text}" for step, text in self.texts().items())


def _several(parse: Callable[[str], Any], separators: str = "") -> Callable[[str], tuple[Any, ...]]:
    spaces = str.maketrans(dict.fromkeys(f",;()[]{separators}", " "))
    return lambda text: tuple(map(parse, text.translate(spaces).split()))


def _span(text: str) -> Span:
    start, stop = (int(each) if each else None for each in text.split(":"))
    return start, stop


STEPS: Mapping[str, tuple[Callable[[str], Any], str]] = {
    "rate": (int, f"hertz up to {MAX_RATE}, such as 16000"),
    "axes": (_several(int), "each axis once, counted from 0, such as 2,1,0"),
    "flip": (_several(int), "spatial axes, counted from 0, such as 0,2"),
    "crop": (_several(_span), "START:STOP for each spatial axis, such as 10:74,:,0:64"),
    "resize": (_several(int, "x×"), "a size for each spatial axis, such as 256x256"),
    "edge": (
        _several(int),
        "the shortest side, and perhaps a limit for the longest, such as 800,1333, without 'resize'",
    ),
    "filter": (str, f"one of {', '.join(FILTERS)}"),
    "fit": (lambda text: text.replace("center", "centre"), f"one of {', '.join(FITS)}"),
    "size": (_several(int, "x×"), "a size for each spatial axis, such as 96x96x64"),
    "multiple": (int, "a whole number from 1, such as 16"),
    "clip": (_several(float, ":"), "LOW:HIGH, such as -1000:400"),
    "normalise": (lambda text: text.replace("-", ""), f"one of {', '.join(NORMALISATIONS)}"),
    "mean": (_several(float), "a number, or one for each channel"),
    "std": (_several(float), "a number above 0, or one for each channel"),
    "channels": (str, "rgb or bgr"),
    "fill": (float, "a number"),
    "repeat": (int, "a whole number from 1"),
}
"""How each step's text is read, and what it should be."""
AS_IT_IS = Preparation()


def _text(step: str, value: object) -> str:
    if isinstance(value, tuple | list):
        separator = {"size": "x", "resize": "x", "clip": ":", "span": ":"}.get(step, ",")
        return separator.join(_text("span", each) for each in value)
    return "" if value is None else str(value).removesuffix(".0")


def _refusal(step: str, text: str) -> InputError:
    return InputError(f"'{step}' takes {STEPS[step][1]}, not '{text:.60}'.")
