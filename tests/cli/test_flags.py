"""The rarer flags, each on a model of two layers."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from building import assert_close, normal
from file_system import link_or_skip
from tiny import netloupe, node, two_layers, write_onnx

from netloupe.io import load

X, Y = normal(1, 4), normal(1, 4, seed=1)


@pytest.fixture(autouse=True)
def weights(here):
    np.save("x.npy", X)
    np.savez("data.npz", x=X, y=Y)
    return {name: each.read() for name, each in load(two_layers()).tensors.items()}


def test_diff_binds_other_weights_to_b_and_judges_by_the_cosine(weights):
    a, b = weights.values()
    np.savez("both.npz", **{"old.a": a, "old.b": b, "new.a": a, "new.b": b + 0.3})
    ours, theirs = (X @ a @ each for each in (b, b + 0.3))
    cosine = (ours * theirs).sum() / np.linalg.norm(ours) / np.linalg.norm(theirs)
    line = "diff m.onnx m.onnx --input x.npy --weights-b both.npz --key-b"
    netloupe(f"{line} old")
    netloupe(f"{line} new --cosine {cosine - 1e-4}")
    netloupe(f"{line} new --cosine {cosine + 1e-4}", 1)
    assert "for a second file" in netloupe("diff m.onnx --precision float16 --weights-b both.npz", 2)


def test_a_folder_of_samples_is_listed_as_one_for_training_is():
    for name in ("samples/a.npy", "elsewhere/b.npy", "samples/README", "samples/make.py", "samples/__pycache__/c"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(Path("x.npy").read_bytes())
    link_or_skip("samples/more", "../elsewhere")
    said = netloupe("diff m.onnx m.onnx --input samples --json")
    assert {each["name"] for each in json.loads(said[said.index("{") :])["samples"]} == {"a.npy", "more/b.npy"}


def test_cut_takes_nodes_by_name(weights):
    netloupe("cut m.onnx --node MatMul_1 --input x.npy --out part.onnx")
    [got] = onnxruntime.InferenceSession("part.onnx").run(None, dict(np.load("part.inputs.npz")))
    assert list(load("part.onnx").tensors) == ["b"]
    assert_close(got, X @ weights["a"] @ weights["b"])


def test_a_deleted_snapshot_leaves_the_others(weights):
    netloupe("edit m.onnx --snapshot first --set 'a = 1' --snapshot second --set 'a = 2' --out m.sqlite")
    netloupe("edit m.sqlite --delete-snapshot first --out m.sqlite")
    [(name, snapshot)] = load("m.sqlite").snapshots.items()
    assert name == "second" and (snapshot.tensors["a"].read() == 1).all()


@pytest.mark.parametrize(
    ("flags", "step"),
    [
        ("sgd --scale 3 --decay 0.5", lambda gradient, w: 3 * gradient + 0.5 * w),
        ("sgd --momentum 0.9 --dampening 0.25", lambda gradient, w: 0.75 * gradient),
        ("sgd --momentum 0.9 --nesterov", lambda gradient, w: 1.9 * gradient),
        ("rmsprop --alpha 0.75 --epsilon 0.1", lambda gradient, w: gradient / (abs(gradient) / 2 + 0.1)),
    ],
)
def test_the_first_step_of_a_minimizer(weights, flags, step):
    netloupe(f"train m.onnx --data data.npz --steps 1 --lr 0.1 --minimizer {flags} --out out.sqlite")
    hidden, b = X @ weights["a"], weights["b"]
    gradient = hidden.T @ (hidden @ b - Y) * 2 / Y.size
    assert_close(load("out.sqlite").tensors["b"].read(), b - 0.1 * step(gradient, b))


@pytest.mark.parametrize(("flag", "momentum"), [("--batch-statistics", 0.5), ("--running-statistics", 1)])
def test_batch_statistics_move_the_running_mean(flag, momentum):
    x, stored = normal(8, 4), dict.fromkeys(("scale", "bias", "mean", "variance"), np.ones(4, np.float32))
    write_onnx("norm.onnx", [node("BatchNormalization", ["x", *stored], ["y"], momentum=0.5)], {"x": x}, stored)
    np.savez("data.npz", x=x, y=x)
    netloupe(f"train norm.onnx --data data.npz --steps 1 {flag} --out out.sqlite")
    assert_close(load("out.sqlite").tensors["mean"].read(), momentum + (1 - momentum) * x.mean(0))
