"""Keras's side of `make test-keras`. With TF_USE_LEGACY_KERAS=1 it is Keras 2's.

in_keras.py write FOLDER [NETWORK ...]   saves each network, with inputs, outputs and the gradients of their squares
in_keras.py check FOLDER                 loads the files that Netloupe has edited, and compares with its predictions
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf
from networks import APPLICATIONS, IS_LEGACY, NETWORKS, keras

# Keras 3 cannot load its own legacy files if they hold operations.
SUFFIXES = {"operations": [".h5" if IS_LEGACY else ".keras"]}


def randomize(model, random):
    """Biases of zero and scales of one would hide mistakes."""
    for weight in model.weights:
        values = weight.numpy()
        if values.dtype.kind == "f" and (values.ndim < 2 or values.min() == values.max()):
            weight.assign(values + random.uniform(-0.2, 0.2, values.shape).astype(values.dtype))
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def inputs_for(model, random):
    def drawn(x):
        shape, dtype = [size or (5 if axis else 2) for axis, size in enumerate(x.shape)], tf.as_dtype(x.dtype)
        values = (
            random.normal(size=shape) if dtype.is_floating else random.integers(0, 2 if dtype.is_bool else 7, shape)
        )
        return values.astype(dtype.as_numpy_dtype)

    return [drawn(x) for x in model.inputs]


def outputs_of(model, inputs):
    return tf.nest.flatten(model(inputs if len(inputs) > 1 else inputs[0], training=False))


def write(folder, names):
    for name in names or NETWORKS:
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        model, random = NETWORKS[name](), np.random.default_rng(0)
        randomize(model, random)
        if name in APPLICATIONS:  # Without the statistics of real data, the signal would fade away.
            for layer in model.layers:
                if hasattr(layer, "moving_mean"):
                    layer.momentum = 0.0
            model(random.normal(size=(16, *model.input_shape[1:])).astype("f"), training=True)
        (case := folder / name).mkdir(parents=True, exist_ok=True)
        np.savez(case / "inputs.npz", *(inputs := inputs_for(model, random)))
        with tf.GradientTape() as tape:
            tape.watch(first := tf.constant(inputs[0]))
            outputs = outputs_of(model, [first, *map(tf.constant, inputs[1:])])
            loss = sum(tf.reduce_mean(tf.square(each)) for each in outputs)
        np.savez(case / "outputs.npz", *outputs)
        np.save(case / "gradient.npy", tape.gradient(loss, first))
        usual = [".h5" if IS_LEGACY else ".keras"] if name in APPLICATIONS else [".keras", ".h5"]
        for suffix in SUFFIXES.get(name, usual):
            model.save(case / f"model{suffix}")
        if not IS_LEGACY and name == "nested":
            model.save_weights(case / "model.weights.h5")


def error_of(path, expected):
    """How far the outputs are from those in a file, once Keras has loaded the model."""
    try:
        if path.name.endswith(".weights.h5"):
            (model := keras.models.load_model(path.with_name("model.keras"))).load_weights(path)
        else:
            model = keras.models.load_model(path, compile=False)
    except (TypeError, ValueError):
        return np.inf
    outputs = outputs_of(model, list(map(tf.constant, np.load(path.with_name("inputs.npz")).values())))
    pairs = zip(outputs, np.load(expected).values(), strict=True)
    return np.max([np.abs(got - want).max() / max(np.abs(want).max(), 1e-3) for got, want in pairs])


def check(folder):
    failures = 0
    for path in sorted(folder.glob("*/edited*[s5]")):
        limit = 1e-2 if "precision" in path.parent.name else 1e-3
        if (error := error_of(path, f"{path}.npz")) < limit:
            print("ok  ", path, f"{error:.1e}", flush=True)
        elif error_of(path.with_name(path.name.replace("edited", "model")), path.with_name("outputs.npz")) > limit:
            print("skip", path, "Keras does not get the same model back from its own, unedited file", flush=True)
        else:
            print("FAIL", path, f"{error:.1e}", flush=True)
            failures += 1
    return failures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, folder, *names = sys.argv[1:]
    sys.exit(write(Path(folder), names) if job == "write" else check(Path(folder)))
