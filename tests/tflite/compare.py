"""Holds Netloupe against LiteRT on .tflite files: as they are, edited and saved, and exported to ONNX.

compare.py PYTHON_WITH_LITERT FILE...
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from netloupe.engine import Session
from netloupe.engine.viewing.quantized import quantization_of
from netloupe.io import load, save

RANDOM = np.random.default_rng(0)


def sample(graph, name):
    shape = [size or 4 for size in graph.types[name].shape]
    real, quantization = RANDOM.standard_normal(shape), quantization_of(graph, name)
    return quantization.levels(real) if quantization else real.astype(graph.types[name].dtype)


def edit(model):
    """Every filter outgrows its scale in one channel and shrinks in another, and every bias moves."""
    for node in model.graph.all_nodes.values():
        if node.op in ("DEQUANTIZE", "FULLY_CONNECTED") or "CONV" in node.op:
            for name in filter(model.tensors.__contains__, node.inputs):
                values = np.array(model.tensors[name].read(), ndmin=1)
                values[0] *= -1.25
                values[-1] *= 0.3
                model.edit(name, values.reshape(model.tensors[name].shape))


def tolerance(model, want):
    """Integer kernels round their multipliers, and with float activations they round those."""
    if want.dtype.itemsize < 4 and want.dtype != bool:
        return 3 if want.dtype.itemsize == 1 else 40
    is_quantised = any(each.root.integers for each in model.opened.tensors.values())
    return (0.03 if is_quantised else 2e-4) * max(abs(want.astype(float)).max(initial=0), 1e-2)


def error(model, got, wanted):
    """The largest, as a share of what is allowed."""
    if [(each.shape, each.dtype) for each in got] != [(each.shape, each.dtype) for each in wanted]:
        return np.inf
    return max(abs(x.astype(float) - y).max(initial=0) / tolerance(model, y) for x, y in zip(got, wanted, strict=True))


def predictions(path, folder):
    """For each file that LiteRT is to run: a title, the model, and its outputs."""
    model = load(path)
    inputs = {name: sample(model.graph, name) for name in model.graph.inputs}
    for title in ("as it is", "edited"):
        copy = folder / f"{path.parent.name} {path.stem} {title}.tflite"
        save(model, copy, warn=lambda _: None)
        np.savez(copy.with_suffix(".inputs.npz"), *inputs.values())
        # Saving rounds an edit to the file's integers.
        yield copy, title, model, list(Session(load(copy), 1).run(inputs).values())
        if title == "as it is":
            save(model, exported := folder / f"{path.parent.name} {path.stem}.onnx", warn=lambda _: None)
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            yield copy, "as ONNX", model, onnxruntime.InferenceSession(exported, options).run(None, inputs)
            edit(model)


with tempfile.TemporaryDirectory() as scratch:
    found = [(path, *each) for path in map(Path, sys.argv[2:]) for each in predictions(path, Path(scratch))]
    subprocess.run([sys.argv[1], Path(__file__).with_name("run_litert.py"), scratch], check=True)
    failed = 0
    for name, copy, title, model, got in found:
        share = error(model, got, list(np.load(copy.with_suffix(".outputs.npz")).values()))
        failed += not share <= 1
        print(f"{'ok  ' if share <= 1 else 'FAIL'} {name}, {title}: {share:.2f} of the tolerance")
sys.exit(bool(failed))
