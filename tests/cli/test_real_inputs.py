"""The model gets the data and the weights that the user meant."""

from pathlib import Path

import numpy as np
import pytest
from tiny import netloupe, node, two_layers, write_onnx

pytestmark = pytest.mark.usefixtures("here")
ROW = np.array([[1, 2, 3, 5]], np.float32)


@pytest.fixture
def pair(here):
    write_onnx("two.onnx", [node("Mul", ["a", "mask"], ["y"])], {"a": ROW, "mask": ROW})
    np.save("a.npy", ROW)
    np.savez("a.npz", a=ROW)


@pytest.mark.parametrize("flags", ["--input a=a.npy", "--input a.npz", "--input a=a.npy --seed 3"])
def test_a_forgotten_input_is_not_made_up(pair, flags):
    assert "--generate mask=random" in netloupe(f"run two.onnx {flags} --out y.npy", 2)
    assert not Path("y.npy").exists()
    netloupe(f"run two.onnx {flags} --generate mask=ones --out y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), ROW)


@pytest.mark.parametrize("flags", ["--input a=a.npz --input mask=a.npz", "--input a=a.npy --input mask=a.npz"])
def test_an_array_of_one_inputs_name_never_feeds_another(pair, flags):
    assert "no array called 'mask'" in netloupe(f"run two.onnx {flags}", 2)


def test_an_archive_feeds_by_name(pair):
    np.savez("both.npz", mask=2 * ROW, a=ROW, other=0 * ROW)
    netloupe("run two.onnx --input both.npz --out y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * ROW * ROW)
    np.savez("nameless.npz", ROW)
    assert "Name the arrays" in netloupe("run two.onnx --input nameless.npz", 2)


def test_a_project_prepares_a_new_file_as_it_remembers():
    write_onnx("m.onnx", [node("Neg", ["x"], ["y"])], {"x": ROW})
    np.save("first.npy", ROW)
    np.save("second.npy", 3 * ROW)
    netloupe("run m.onnx --input first.npy --mean 2 --std 4 --save p.sqlite")
    for flags, expected in {"": (3 * ROW - 2) / 4, "--std 2": (3 * ROW - 2) / 2, "--ignore-settings": 3 * ROW}.items():
        netloupe(f"run p.sqlite --input second.npy {flags} --out y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), -expected)
    Path("first.npy").unlink()
    assert "first.npy is missing" in netloupe("run p.sqlite", 2)


def test_weights_with_names_both_missing_and_unused_are_refused():
    two_layers()
    np.savez("w.npz", a=np.eye(4, dtype="f"), head=np.eye(4, dtype="f"))
    said = netloupe("run m.onnx --weights w.npz", 2)
    assert all(word in said for word in ("'b'", "'head'", "--partial"))
    netloupe("run m.onnx --weights w.npz --partial")


def test_a_state_dict_is_refused_for_an_export_with_folded_batch_norm():
    x, weight, ones = np.zeros((1, 1, 3, 3), "f"), np.ones((2, 1, 1, 1), "f"), np.ones(2, "f")
    write_onnx(
        "m.onnx", [node("Conv", ["x", "c.weight", "c.bias"], ["y"])], {"x": x}, {"c.weight": weight, "c.bias": ones}
    )
    state = {"c.weight": weight / 2, "c.bias": ones} | {f"n.{each}": ones for each in ("weight", "running_var")}
    np.savez("w.npz", **state)
    assert "folded into 'c.weight'" in netloupe("run m.onnx --weights w.npz", 2)
    np.savez(
        "w.npz", **{name.replace("n.", "aux."): np.ones(5, "f") if "n." in name else a for name, a in state.items()}
    )
    netloupe("run m.onnx --weights w.npz")


@pytest.mark.parametrize("second", ["a.w", "b.w"])
def test_weights_that_the_exporter_merged_must_still_be_equal(second):
    nodes = [node("Identity", ["a.w"], ["b.w"]), node("Mul", ["x", "a.w"], ["h"]), node("Mul", ["h", second], ["y"])]
    write_onnx("m.onnx", nodes[second == "a.w" :], {"x": ROW}, {"a.w": ROW})
    np.savez("w.npz", **{"a.w": 2 * ROW, "b.w": 2 * ROW})
    netloupe("run m.onnx --weights w.npz")
    np.savez("w.npz", **{"a.w": 2 * ROW, "b.w": 3 * ROW})
    assert "one tensor for 'a.w' and 'b.w'" in netloupe("run m.onnx --weights w.npz", 2)
