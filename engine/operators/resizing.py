"""Resize and its forerunner Upsample, one axis at a time. The gradient applies the same taps transposed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, limits
from netloupe.engine.kernels.resampling import Taps, resample
from netloupe.engine.operators import flops
from netloupe.engine.operators.attributes import axes_of, ints, one_of
from netloupe.engine.operators.registry import Unsupported, operator
from netloupe.engine.taps import LINEAR, cubic_convolution, taps

FITS = {"not_larger": min, "not_smaller": max}
ROUNDINGS = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


@dataclass(frozen=True)
class _Sampling:
    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    antialias: int = 0
    extrapolation_value: float = 0.0
    axes: tuple[int, ...] | None = None
    keep_aspect_ratio_policy: str = "stretch"

    def taps(self, x: Array, scales: Sequence[float] | Array | None, sizes: Array | None) -> list[tuple[int, Taps]]:
        """For the axes that change, the last first: enlarging is cheaper that way."""
        axes = axes_of(self.axes, x.ndim)
        lengths, scale_each = [x.shape[axis] for axis in axes], list[float | None]()
        if sizes is not None and sizes.size:
            wanted, scale_each = list(ints(sizes)), [None] * sizes.size
            if self.keep_aspect_ratio_policy != "stretch":
                pick = FITS[one_of("keep_aspect_ratio_policy", self.keep_aspect_ratio_policy, FITS)]
                scale = pick(size / length for size, length in zip(wanted, lengths, strict=True))
                wanted, scale_each = [int(scale * length + 0.5) for length in lengths], [scale] * len(axes)
        elif scales is not None and len(scales):
            scale_each = list(map(float, scales))
            if not all(0 < scale < math.inf for scale in scales):
                raise ValueError(f"its scales must be positive, not {scale_each}")
            # In float32, as the runtimes do it: 10 × 0.7 must give 7.
            wanted = [
                int(np.float32(scale) * np.float32(length)) for scale, length in zip(scales, lengths, strict=False)
            ]
        if len(scale_each) != len(axes):
            raise ValueError(f"it needs a scale or a size for each of {len(axes)} axes, but has {len(scale_each)}")
        changes = sorted(zip(axes, lengths, wanted, scale_each, strict=True), reverse=True)
        if self.coordinate_transformation_mode == "tf_crop_and_resize":
            raise Unsupported("with tf_crop_and_resize")
        return [
            (axis, self._along(n, size, scale))
            for axis, n, size, scale in changes
            if size != n or scale not in (None, 1)
        ]

    def _coordinates(self, length: int, size: int, scale: float | None) -> Array:
        def unscaled(at: Array) -> Array:
            # Multiplying first keeps a coordinate that is a whole number whole.
            return at * length / size if scale is None else np.float32(at / scale).astype(np.float64)  # type: ignore[return-value]

        at = np.arange(size, dtype=np.float64)
        match self.coordinate_transformation_mode:
            case "asymmetric":
                return unscaled(at)
            case "align_corners":
                return at * (length - 1) / (size - 1) if size > 1 else at
            case "pytorch_half_pixel" if size == 1:
                return at
            case "half_pixel" | "pytorch_half_pixel":
                return unscaled(at + 0.5) - 0.5
            case "half_pixel_symmetric":
                return length / 2 + unscaled(at + 0.5 - size / 2) - 0.5
            case "tf_half_pixel_for_nn":
                return unscaled(at + 0.5)
        raise ValueError(f"coordinate_transformation_mode cannot be '{self.coordinate_transformation_mode}'")

    def _along(self, length: int, size: int, scale: float | None) -> Taps:
        at = self._coordinates(length, size, scale)
        if self.mode == "nearest":
            rounding = one_of("nearest_mode", self.nearest_mode or ("floor" if size >= length else "ceil"), ROUNDINGS)
            cells = np.clip(ROUNDINGS[rounding](at), 0, length - 1)  # type: ignore[operator]
            return Taps.of(cells[:, None], np.ones((size, 1)), length)
        one_of("mode", self.mode, ("linear", "bilinear", "cubic"))
        squeeze = min(scale or size / length, 1) if self.antialias else 1
        kind = cubic_convolution(self.cubic_coeff_a) if self.mode == "cubic" else LINEAR
        return Taps.of(*taps(at, length, kind, squeeze=squeeze, inside=bool(self.exclude_outside)), length)

    def resize(self, x: Array, scales: Sequence[float] | Array | None, sizes: Array | None = None) -> Array:
        if x.dtype.kind != "f" and self.mode != "nearest":
            y = self.resize(x.astype(np.float64), scales, sizes)
            # ONNX Runtime truncates a plain linear mix. Rounding first keeps a flat area from falling by one.
            y = np.rint(y) if self.antialias or self.mode == "cubic" else np.trunc(y.round(6))
            return np.asarray(y.clip(*limits(x.dtype)), x.dtype)
        for axis, along in self.taps(x, scales, sizes):
            x = resample(x, axis, along) if x.dtype.kind == "f" else x.take(along.sources, axis)
        return x

    def gradient(
        self, upstream: Array, x: Array, scales: Sequence[float] | Array | None, sizes: Array | None = None
    ) -> Array:
        for axis, along in reversed(self.taps(x, scales, sizes)):
            upstream = resample(upstream, axis, along.transposed())
        return upstream


@operator("Resize", since=11, grows=True, sized_by_floats=True, flops=flops.one_per_result)
def resize(
    x: Array, roi: Array | None = None, scales: Array | None = None, sizes: Array | None = None, **attributes: Any
) -> Array:
    return _Sampling(**attributes).resize(x, scales, sizes)


@resize.gradient("x")
def _(upstream: Array, x: Array, scales: Array | None, sizes: Array | None, **attributes: Any) -> Array:
    return _Sampling(**attributes).gradient(upstream, x, scales, sizes)


def _early(mode: str) -> _Sampling:
    """Before opset 11, nearest rounded down when enlarging and up when shrinking."""
    return _Sampling(mode, "asymmetric", nearest_mode="")


for _name in ("Resize", "Upsample"):
    _register = operator(_name, grows=True, sized_by_floats=True, flops=flops.one_per_result)
    _entry = _register(lambda x, scales, *, mode="nearest": _early(mode).resize(x, scales))
    _entry.gradient("x")(lambda upstream, x, scales, mode: _early(mode).gradient(upstream, x, scales))
