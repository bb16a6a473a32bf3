"""The inspector on large tensors: the wait for the first picture, scrubbing, and the GUI thread's longest stall."""

import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from window import watched_window

from netloupe.engine import ArrayTensor, Model
from netloupe.io import save


def report(folder, elements=250_000_000, side=256):
    edge, width = int(elements ** (1 / 3)), math.isqrt(elements)
    values = np.random.default_rng(0).standard_normal(elements, np.float32)
    shapes = {"matrix": (width, width), "volume": (edge,) * 3, "vector": (elements,)}
    stalls = []
    for suffix, source in ((".safetensors", "safetensors"), (".sqlite", "a project")):
        for kind, shape in shapes.items():
            path = _saved(folder / f"large{suffix}", values[: math.prod(shape)].reshape(shape))
            first, exact, stall = _first_picture(path)
            what = f"{4 * math.prod(shape) / 1e9:.2g} GB {kind} from {source}"
            print(f"| first picture of a {what} | {first:.2f} s (all exact after {exact:.1f} s) | under 0.5 s |")
            stalls.append(stall)
            path.unlink()
    volume = np.resize(values, (1, 1, side, side, side))
    for name, rate, stall in _scrubbing(_saved(folder / "volume.safetensors", volume), side):
        print(f"| scrubbing a {side}³ volume along {name} | {rate:.0f} frames a second | 30 |")
        stalls.append(stall)
    print(f"| longest stall of the GUI thread in these | {1000 * max(stalls):.0f} ms | 100 ms |")


def _saved(path, array):
    """Opening selects the first tensor, so that is a small one."""
    save(Model(None, {"first": ArrayTensor.of(np.ones((2, 2), np.float32)), "large": ArrayTensor.of(array)}), path)
    return path


def _first_picture(path):
    with watched_window() as watched:
        watched.seconds_until(partial(watched.workspace.open, path))
        inspector, drawn = watched.window.workbench.inspector, []
        inspector.slices.drawn.connect(lambda: drawn.append(inspector.focus.reading.key.name))
        first, stall = watched.seconds_until(partial(watched.workspace.select_value, "large"), lambda: "large" in drawn)
        rest, later_stall = watched.seconds_until(lambda: None)
        return first, first + rest, max(stall, later_stall)


def _scrubbing(path, side):
    with watched_window() as watched:
        watched.seconds_until(partial(watched.workspace.open, path))
        watched.seconds_until(partial(watched.workspace.select_value, "large"))
        focus = watched.window.workbench.inspector.focus
        for axis in focus.reading.axes.shown:
            rate, stall = watched.frames_a_second(lambda index, axis=axis: focus.move({axis: index}), side)
            yield focus.reading.axes.names[axis], rate, stall


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch), *map(int, sys.argv[1:]))
