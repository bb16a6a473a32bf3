"""What it costs on ordinary data to look for results that Winograd's rounding has drowned, and to compute them again.

The yardstick is the same kernels, compiled here without the check. The two take turns on one thread.
"""

import statistics
import sys
import tempfile
import time
import types
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numba
import numpy as np
from workloads import LAYERS, NETWORKS, noise

from netloupe.engine import Session
from netloupe.engine.kernels.conv import winograd, winograd_gradient
from netloupe.engine.kernels.simd import compiler, inlined
from netloupe.engine.kernels.simd.entries import Kernel
from netloupe.io import load, load_input
from netloupe.resources import EXAMPLE

ROUNDS = 7


def inside(shape):
    """An ellipsoid that nearly fills the volume."""
    axes = np.ix_(*(np.linspace(-1.15, 1.15, size) for size in shape[2:]))
    return sum(axis**2 for axis in axes) < 1


DATA = {
    "CT values, air at −1000": lambda shape: np.where(inside(shape), 40 + 20 * noise(shape), np.float32(-1000)),
    "a background of zeros": lambda shape: np.where(inside(shape), 400 + 100 * noise(shape), np.float32(0)),
    "heavy tails": lambda shape: np.random.default_rng(0).standard_t(3, shape).astype(np.float32),
}


def without(module, kernel, check):
    """A patch that puts in a kernel's place one whose check does nothing."""
    source = getattr(module, kernel).dispatcher.py_func
    twin = Kernel(source)
    function = types.FunctionType(source.__code__, vars(module) | {check: inlined(lambda *_: None)})
    twin.dispatcher = numba.njit(function, nogil=True, **compiler.FLAGS)
    return mock.patch.object(module, kernel, twin)


PATCHES = (
    without(winograd, "_convolve", "mark_drowned"),
    without(winograd_gradient, "_accumulate", "count_quiet_taps"),
    mock.patch.object(winograd_gradient, "has_drowned_taps", lambda *_: False),
)


@contextmanager
def unchecked():
    with ExitStack() as stack:
        for patch in PATCHES:
            stack.enter_context(patch)
        yield


def seconds(work):
    start = time.thread_time()
    work()
    return time.thread_time() - start


def extra_time(work):
    ratios = []
    for _ in range(ROUNDS):
        with unchecked():
            plain = seconds(work)
        ratios.append(seconds(work) / plain)
    return statistics.median(ratios) - 1


def redone(work):
    """The share of Winograd's voxels that are computed again, and how many of its weight gradients."""
    counts, convolve, gradient = Counter(), winograd.convolve, winograd_gradient.weight_gradient

    def count_voxels(g, *rest):
        counts.update(drowned=len(drowned := convolve(g, *rest)), voxels=g.batch * np.prod(g.out_size))
        return drowned

    def count_gradients(*operands):
        counts.update(refused=int((found := gradient(*operands)) is None), gradients=1)
        return found

    with (
        mock.patch.object(winograd, "convolve", count_voxels),
        mock.patch.object(winograd_gradient, "weight_gradient", count_gradients),
    ):
        work()
    if counts["voxels"]:
        return f"{counts['drowned'] / counts['voxels']:.2%} | {counts['refused']} of {counts['gradients']}"
    return None


def row(name, model, inputs, targets=None, loss="mse"):
    session = Session(model, 1)
    targets = targets or {"y": noise(session.run(inputs)["y"].shape, seed=1)}
    works = lambda: session.run(inputs), lambda: session.gradients(inputs, targets, loss)
    if not (again := redone(works[1])):
        return None
    forward, backward = costs = list(map(extra_time, works))
    print(f"| {name} | {forward:+.1%} | {backward:+.1%} | {again} |", flush=True)
    return costs


def report(folder, only=""):
    print("\n| The check's cost | Forward | With gradients | Voxels redone | Weight gradients redone |")
    print("|---|---|---|---|---|")
    path, costs = folder / "model.onnx", []
    for name, workload in (LAYERS | NETWORKS).items():
        if only in name:
            workload.export(path)
            costs.append(row(name, load(path), {"x": noise(workload.shape)}))
    if any(costs):
        print("| mean | {:+.1%} | {:+.1%} | | |".format(*np.mean(list(filter(None, costs)), 0)))
    for name, workload in NETWORKS.items():
        if only in name:
            workload.export(path)
            for kind, make in DATA.items():
                row(f"{name}, {kind}", load(path), {"x": make(workload.shape)})
    model = load(EXAMPLE.graph, EXAMPLE.weights)
    inputs = {name: load_input(file, name, model.graph.types[name]).array for name, file in EXAMPLE.inputs.items()}
    targets = {name: load_input(file, name).array for name, file in EXAMPLE.targets.items()}
    row("the example on its scan", model, inputs, targets, "dice_cross_entropy")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch), *sys.argv[1:])
