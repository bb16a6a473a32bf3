"""Netloupe's side of `make test-keras`: in_netloupe.py CASE ...

It holds each file against Keras's outputs and gradient, also as ONNX in ONNX Runtime. Then it edits every weight, and
saves a copy with the outputs that it predicts.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

from netloupe.engine import NetloupeError, Session
from netloupe.io import load, save


def errors(got, wanted):
    for (name, array), want in zip(got.items(), wanted, strict=True):
        error = np.abs(array - want).max() if array.shape == want.shape else np.inf
        yield np.nan_to_num(error / max(np.abs(want).max(), 1e-3), nan=np.inf), name


def check(path):
    """The largest error of each comparison, and where it is."""
    is_weights = path.name.endswith(".weights.h5")
    model = load(path.with_name("model.keras"), path) if is_weights else load(path)
    inputs = dict(zip(model.graph.inputs, np.load(path.with_name("inputs.npz")).values(), strict=True))
    wanted, session = list(np.load(path.with_name("outputs.npz")).values()), Session(model, threads=1)
    found = {"outputs": max(errors(outputs := session.run(inputs), wanted))}
    gradients = session.gradients(inputs, {name: np.zeros_like(each) for name, each in outputs.items()}, loss="mse")
    first = model.graph.inputs[0]
    found["gradient"] = max(errors({first: gradients[first]}, [np.load(path.with_name("gradient.npy"))]))
    save(model, exported := path.with_name("exported.onnx"), overwrite=True, warn=lambda _: None)
    results = onnxruntime.InferenceSession(exported).run(list(outputs), inputs)
    found["onnx"] = max(errors(dict(zip(outputs, results, strict=True)), wanted))

    # A larger change makes the deep networks blow up, and their rounding errors with them.
    edited, random = load(path), np.random.default_rng(0)
    for name in model.graph.weights:
        if (values := edited.tensors[name].read()).dtype.kind == "f":
            edited.edit(name, values * random.uniform(0.99, 1.01, values.shape).astype(values.dtype))
    save(edited, copy := path.with_name(path.name.replace("model", "edited")), overwrite=True)
    predictor = load(path.with_name("model.keras"), copy) if is_weights else edited
    np.savez(f"{copy}.npz", *Session(predictor, threads=1).run(inputs).values())
    return found


def main(cases):
    failures = 0
    for path in (path for case in cases for path in sorted(Path(case).glob("model.*"))):
        try:
            found = check(path)
            limit = 1e-2 if "precision" in path.parent.name else 1e-3
            # In a published architecture, rounding can put a value on the other side of a ReLU or a maximum.
            limits = {"gradient": 2e-2} if path.parent.name[0].isupper() else {}
            holds = all(error < limits.get(what, limit) for what, (error, _) in found.items())
            text = ", ".join(f"{what} {e:.1e}" + (f" at {at}" if e >= limit else "") for what, (e, at) in found.items())
        except NetloupeError as error:
            holds, text = False, error
        print("ok  " if holds else "FAIL", path, text, flush=True)
        failures += not holds
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
