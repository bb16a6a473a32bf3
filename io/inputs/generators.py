"""Inputs that are made up."""

import math
import re

import numpy as np

from netloupe.engine import InputError, ValueType
from netloupe.engine.arrays import Array, is_float, is_number, shape_text
from netloupe.engine.model.fitting import converted
from netloupe.io.inputs.axes import spatial_axes
from netloupe.io.inputs.preparation import MAX_ELEMENTS
from netloupe.io.inputs.sample import Sample

FREE_SIZE = 32
GENERATORS = {
    "random": "Random, to suit the graph",
    "normal": "Standard normal",
    "uniform": "Uniform from 0 to 1",
    "integers": "Integers below a bound",
    "zeros": "Zeros",
    "ones": "Ones",
    "impulse": "An impulse at the centre",
    "ramp": "A ramp",
    "values": "Typed values",
}
SEEDED = ("random", "normal", "uniform", "integers")
MOST_BOUND = 2**31 - 1


def typed_values(text: str) -> list[int | float]:
    """The numbers of a text such as `0.667, 1, 0.8`. None, if it holds anything else."""
    words = re.findall(r"[^\s,\[\]]+", text)
    try:
        return [int(word) if re.fullmatch(r"[+-]?\d{1,18}", word) else float(word) for word in words]
    except ValueError:
        return []


def canonical(text: str) -> str:
    """A generator as a project remembers it."""
    kind, bound = parse_generator(text)
    return {"integers": f"{kind}:{bound}", "values": ",".join(map(str, typed_values(text)))}.get(kind, kind)


def parse_generator(text: str) -> tuple[str, int]:
    """The kind, and the bound of `integers:BOUND`."""
    if typed_values(text):
        return "values", 2
    kind, _, bound = text.strip().lower().partition(":")
    if kind == "integers" and bound.isdecimal() and len(bound) < 11 and 0 < int(bound) <= MOST_BOUND:
        return kind, int(bound)
    if kind not in GENERATORS or kind in ("integers", "values") or bound:
        kinds = (
            ", ".join(GENERATORS).replace("integers", "integers:BOUND").replace("values", "or numbers such as 1,0.5")
        )
        raise InputError(f"'generate' takes one of {kinds}, not '{text:.60}'.")
    return kind, 2


def random_input(value_type: ValueType, seed: int = 0, generator: str = "random") -> Sample:
    """By default standard normal floats; other types get 0 and 1, which are valid as indices and as masks.

    `generator` may also be normal, uniform, integers:BOUND, zeros, ones, impulse, ramp, or numbers such as "1, 0.5".
    """
    dtype = np.dtype(np.float32) if value_type.dtype is None else value_type.dtype
    if value_type.shape is None or not is_number(dtype):
        raise InputError(f"No values can be made up for an input of type {value_type}. Give a file for it.")
    shape = [size if isinstance(size, int) else FREE_SIZE if axis else 1 for axis, size in enumerate(value_type.shape)]
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise InputError(f"An input of {shape_text(shape)} is too large to be made up. Give a file for it.")
    kind, bound = parse_generator(generator)
    if kind == "random":
        kind = "normal" if is_float(dtype) else "integers"
    if kind == "values":
        values = _filled(shape, typed_values(generator))
    else:
        values = np.asarray(_values(kind, shape, np.random.default_rng(seed), bound, is_float(dtype)))
    if kind in ("normal", "uniform") and is_float(dtype):
        return Sample(values.astype(dtype, copy=False))
    try:
        return Sample(converted(values, dtype))
    except ValueError as error:
        raise InputError(f"The generator '{generator:.60}' does not suit it: {error}.") from error


def _filled(shape: list[int], numbers: list[int | float]) -> Array:
    """The numbers may be repeated along leading axes, such as the batch."""
    if all(len(numbers) != math.prod(shape[axis:]) for axis in range(len(shape) + 1)):
        raise InputError(f"It takes {math.prod(shape):,} values ({shape_text(shape)}), not {len(numbers):,}.")
    return np.tile(numbers, math.prod(shape) // len(numbers)).reshape(shape)


def _values(kind: str, shape: list[int], random: np.random.Generator, bound: int, floats: bool) -> Array:
    match kind:
        case "normal":
            return random.standard_normal(shape, np.float32)
        case "uniform":
            return random.random(shape, np.float32)
        case "integers":
            return random.integers(0, bound, shape)
        case "ramp" if floats:
            return np.linspace(0, 1, math.prod(shape), dtype=np.float32).reshape(shape)
        case "ramp":
            return np.broadcast_to(np.arange(shape[-1]) if shape else 0, shape).copy()
    values = np.full(shape, kind == "ones", np.float32)
    if kind == "impulse" and values.size:
        spatial = spatial_axes(tuple(shape))
        values[tuple(size // 2 if axis in spatial else slice(None) for axis, size in enumerate(shape))] = 1
    return values
