"""A photo, a recording or real values as the model itself wants them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, Model, ValueType
from netloupe.engine.arrays import is_float
from netloupe.engine.quantization import Quantization
from netloupe.engine.viewing.quantized import quantization_of
from netloupe.io.errors import about
from netloupe.io.inputs.features import features, has_features
from netloupe.io.inputs.photos import configured
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.inputs.readers import Data
from netloupe.io.inputs.sample import Sample, prepared, refusing
from netloupe.io.inputs.sound import mono, resampled
from netloupe.io.processors.preprocessor import MAX_RATE, preprocessor_of, sampling_rate


def processed(
    model: Model, data: Data, path: Path, name: str, wanted: ValueType, steps: Preparation, earlier: Iterable[Sample]
) -> Sample:
    """As `prepared`, like the first scan among the `earlier` inputs.

    An array is taken to be processed already, and so is a picture for an input such as a mask.
    """
    like = next((each for each in earlier if each.grid), None)
    if (quantization := quantization_of(model.graph, name)) and (real := _real(data, quantization, steps)):
        sample = _fitted(model, real, path, name, replace(wanted, dtype=np.dtype(np.float32)), steps, like)
        if np.isnan(sample.array).any():
            raise InputError(f"{path}: it holds NaN, and '{name}' takes {wanted.dtype}.")
        return replace(sample, array=quantization.levels(sample.array))
    return _fitted(model, data, path, name, wanted, steps, like)


def _real(data: Data, quantization: Quantization, steps: Preparation) -> Data | None:
    """For a quantised input, unless the file holds its integers. A picture spans all of those, unless normalised."""
    if not data.pixels:
        return data if is_float(data.array.dtype) or steps.sets_values else None
    shades = data.pixels.shades(data.array.shape[-1]) / np.float32(data.pixels.white)
    low, high = quantization.span
    return replace(data, array=shades if steps.sets_values else low + shades * (high - low))


def _fitted(
    model: Model, data: Data, path: Path, name: str, wanted: ValueType, steps: Preparation, like: Sample | None
) -> Sample:
    if data.rate:
        return _recording(model, data, path, name, wanted, steps)
    if data.pixels and (wanted.dtype is None or is_float(wanted.dtype)) and "mask" not in name.lower():
        steps = configured(preprocessor_of(model), steps)
        if wanted.shape and len(wanted.shape) == 4 and not isinstance(wanted.shape[1], int) and preprocessor_of(model):
            wanted = replace(wanted, shape=(wanted.shape[0], data.array.shape[-1], *wanted.shape[2:]))
    return prepared(data, path, name, wanted, steps, like)


def _recording(model: Model, data: Data, path: Path, name: str, wanted: ValueType, steps: Preparation) -> Sample:
    """The user's steps act on the waveform, once it is resampled."""
    assert data.rate
    config, rate = preprocessor_of(model), steps.rate or sampling_rate(model) or data.rate
    if (stated := config.get("sampling_rate")) is not None and not (steps.rate or sampling_rate(model)):
        raise InputError(
            f"The model's sampling_rate is {stated!r:.40}, and must be a whole number up to {MAX_RATE:,}. "
            "Mend its configuration, or choose the rate yourself, such as with --rate."
        )
    keeps_channels = data.array.shape[-1] in (wanted.shape or ())[1:] and not has_features(config)
    with about(path):
        data = resampled(data if keeps_channels else mono(data), rate)
    steps = replace(steps, rate=rate)
    if not has_features(config):
        if not keeps_channels or data.array.shape[-1] == 1:
            data = replace(data, array=data.array[:, 0], has_channels=False)
        return replace(prepared(data, path, name, wanted, steps), rate=rate)
    wave = prepared(
        Data(data.array[:, 0], rate=rate), path, name, ValueType(shape=(None,)), replace(steps, repeat=1)
    ).array
    with refusing(path, name):
        array = features(wave, rate, config)
    sample = prepared(Data(array), path, name, wanted, Preparation(repeat=steps.repeat))
    return replace(sample, preparation=steps, rate=rate if array.ndim == 1 else None)
