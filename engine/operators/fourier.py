"""The short-time Fourier transform. A complex number is a last axis of two."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.operators.registry import operator


def _numbers(pairs: Array) -> Array:
    return pairs[..., 0] if pairs.shape[-1] == 1 else np.ascontiguousarray(pairs).view(f"c{2 * pairs.itemsize}")[..., 0]


def _frames(signal: Array, step: Array, window: Array | None, length: Array | None) -> Array:
    """[item, frame, sample]"""
    if signal.ndim != 2 and signal.shape[2:] not in ((1,), (2,)):
        raise ValueError(f"a signal of {shape_text(signal.shape)} is neither real nor complex")
    size = int(length.item()) if length is not None else signal.shape[1] if window is None else window.size
    if window is not None and window.shape != (size,):
        raise ValueError(f"the window is {shape_text(window.shape)}, but a frame has {size} samples")
    if step.item() < 1 or not 0 < size <= signal.shape[1]:
        raise ValueError(f"{signal.shape[1]} samples have no frames of {size} at steps of {step.item()}")
    return sliding_window_view(_numbers(np.atleast_3d(signal)), size, 1)[:, :: step.item()]


@operator("STFT", since=17, cancels=True)
def stft(
    signal: Array, step: Array, window: Array | None = None, length: Array | None = None, *, onesided: int = 1
) -> Array:
    frames = _frames(signal, step, window, length)
    if onesided and frames.dtype.kind == "c":
        raise ValueError("the spectrum of a complex signal cannot be onesided")
    spectrum = (np.fft.rfft if onesided else np.fft.fft)(frames if window is None else frames * window)
    pairs = np.stack([spectrum.real, spectrum.imag], -1).astype(signal.dtype, copy=False)
    if frames.dtype.kind == "f" and (size := frames.shape[-1]).bit_count() > 1:
        for place in (0,) if size % 2 else (0, size // 2):
            _lift(pairs[:, :, place])
    return pairs


def _lift(pairs: Array) -> None:
    """Put negative real numbers just above the axis, where their phase is +π also to a model that asks `imag > 0`.

    There lies ONNX Runtime's first bin, by its rounding error, unless the frame's length is a power of two.
    """
    pairs[..., 1][pairs[..., 0] < 0] = np.finfo(pairs.dtype).tiny


@stft.gradient("signal", "window")
def _(upstream: Array, signal: Array, step: Array, window: Array | None, length: Array | None) -> list[Array]:
    frames, hop = _frames(signal, step, window, length), step.item()
    count, size = frames.shape[1:]
    slopes = np.fft.ifft(_numbers(upstream), size, norm="forward")
    for_window = (slopes * frames.conj()).real.sum((0, 1))
    slopes, total = slopes if window is None else slopes * window, np.zeros(signal.shape[:2], slopes.dtype)
    for sample in range(size):
        total[:, sample : sample + count * hop : hop][:, :count] += slopes[..., sample]
    for_signal = np.stack([total.real, total.imag], -1) if frames.dtype.kind == "c" else total.real
    return [for_signal.reshape(signal.shape), for_window]
