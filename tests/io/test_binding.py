"""Weights from another file, for a model in which an exporter has stored equal tensors once."""

import numpy as np
import pytest
from tiny import node, write_onnx

from netloupe.io import PartialWeights, load


@pytest.mark.parametrize("value", [2.0, np.nan])
def test_tensors_that_the_model_keeps_once_must_be_equal(tmp_path, value):
    weight = np.array([1, value], np.float32)
    nodes = [
        node("Identity", ["a.bias"], ["b.bias"]),
        node("Add", ["x", "a.bias"], ["h"]),
        node("Add", ["h", "b.bias"], ["y"]),
    ]
    path = write_onnx(tmp_path / "m.onnx", nodes, {"x": weight}, {"a.bias": np.zeros_like(weight)})
    np.savez(tmp_path / "equal.npz", **{"a.bias": weight, "b.bias": weight})
    np.savez(tmp_path / "unequal.npz", **{"a.bias": weight, "b.bias": weight + 1})

    np.testing.assert_array_equal(load(path, tmp_path / "equal.npz").tensors["a.bias"].read(), weight)
    with pytest.raises(PartialWeights, match="keep one tensor"):
        load(path, tmp_path / "unequal.npz")
