"""Kills saves with SIGKILL, and prints what each left. A script, as forking beside the tests' threads is unsafe."""

import itertools
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np

from netloupe.engine import ArrayTensor, Model
from netloupe.io import load, save


def project(folder):
    arrays = {f"w{n}": ArrayTensor.of(np.full(750_000, n, np.float32)) for n in range(6)}
    save(Model(None, arrays), folder / "model.sqlite")
    return folder / "model.sqlite"


def pair(folder):
    from onnx import helper, numpy_helper, save_model

    weights = [numpy_helper.from_array(np.ones(size, np.float32), f"w{n}") for n, size in enumerate((500_000, 1))]
    output = helper.make_tensor_value_info("y", 1, None)
    graph = helper.make_graph([helper.make_node("Add", ["w0", "w1"], ["y"])], "g", [], [output], weights)
    save_model(helper.make_model(graph), folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    return folder / "model.onnx"


def is_step(event, arguments):
    writes_plan = event == "open" and str(arguments[0]).endswith(".plan") and arguments[1] == "w"
    return writes_plan or event in ("os.rename", "os.remove")


def outcome(source, destination, value, delay=None, step=None):
    """Save `value` into two tensors, and die after `delay` seconds or before the file operation number `step`."""

    def digest(model):
        return {name: hash(tensor.read().tobytes()) for name, tensor in model.tensors.items()}

    old = digest(load(destination))
    ready, announce = os.pipe()
    if not (child := os.fork()):
        model, steps = edited(source, value), itertools.count()
        sys.addaudithook(lambda *event: is_step(*event) and next(steps) == step and os.kill(os.getpid(), 9))
        os.write(announce, b".")
        save(model, destination)
        os._exit(0)
    os.close(announce)
    os.read(ready, 1)
    start = time.perf_counter()
    if delay is not None:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    seconds = time.perf_counter() - start
    assert status in (0, signal.SIGKILL)
    found = digest(load(destination))
    # A whole plan keeps its files from being swept, so opening must have settled it.
    assert not [plan for plan in destination.parent.glob(".*.plan") if plan.stat().st_size]
    return "old" if found == old else "new" if found == digest(edited(source, value)) else "torn", seconds


def edited(path, value):
    model = load(path)
    for name in ("w0", "w1"):
        model.edit(name, value)
    return model


if __name__ == "__main__":
    kind, folder, moments = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    source = destination = pair(folder) if kind == "two files" else project(folder)
    if kind == "another file":
        destination = shutil.copy(source, folder / "other.sqlite")
    values = itertools.count(10)
    whole = min(outcome(source, destination, next(values))[1] for _ in range(2))
    results = [outcome(source, destination, next(values), delay=whole * n / moments)[0] for n in range(moments)]
    results += [outcome(source, destination, next(values), step=n)[0] for n in range(11 if kind == "two files" else 0)]
    results.append(outcome(source, destination, next(values))[0])
    print(json.dumps(results))
