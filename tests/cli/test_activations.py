"""The loss and the activation that a training settles on, and keeps."""

import numpy as np
import pytest
from PIL import Image
from tiny import netloupe, node, write_onnx

from netloupe.engine import SGD, InputError, Objective, Session, Trainer
from netloupe.io import load, load_examples, resume_training

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((2, 1, 6, 8), "f"), RANDOM.standard_normal((3, 1, 1, 1), "f")
LOGITS, CLASSES = X * W.reshape(3, 1, 1), RANDOM.integers(0, 3, (2, 6, 8))
ONE_HOT = np.float32(CLASSES[:, None] == np.arange(3).reshape(3, 1, 1))
REGIONS = np.stack([ONE_HOT[0], np.float32(CLASSES[1] >= np.arange(3).reshape(3, 1, 1))])
"""Only the second sample shows that they overlap."""
SIGMOID, SOFTMAX = 1 / (1 + np.exp(-LOGITS)), np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
STILL = SGD(rate=1e-12)


def dice(p, t):
    """For each sample."""
    return 1 - np.mean((2 * (p * t).sum((2, 3)) + 1e-5) / ((p + t).sum((2, 3)) + 1e-5), 1)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return load(write_onnx("m.onnx", [node("Conv", ["x", "w"], ["y"])], {"x": X[:1]}, {"w": W}))


@pytest.mark.parametrize(("activation", "p"), [(None, SIGMOID), ("softmax", SOFTMAX)])
def test_one_activation_holds_for_every_batch(model, activation, p):
    trainer = Trainer(model, {"x": X, "y": REGIONS}, STILL, "dice", activation=activation, batch=1)
    np.testing.assert_allclose([step.loss for step in trainer.train(2)], dice(p, REGIONS), rtol=1e-5)


def test_a_project_keeps_its_activation_for_data_that_looks_otherwise(tmp_path):
    np.savez("regions.npz", x=X, y=REGIONS)
    np.savez("one_hot.npz", x=X, y=ONE_HOT)
    assert "sigmoid" in netloupe("train m.onnx --data regions.npz --loss dice --lr 1e-12 --steps 1 --out p.sqlite")
    netloupe("train p.sqlite --data one_hot.npz --steps 1 --out p.sqlite")
    assert resume_training(load("p.sqlite")).step().loss == pytest.approx(dice(SIGMOID, ONE_HOT).mean())
    netloupe("train p.sqlite --activation y=softmax --steps 1 --out p.sqlite")
    assert resume_training(load("p.sqlite")).step().loss == pytest.approx(dice(SOFTMAX, ONE_HOT).mean())
    assert "softmax or sigmoid" in netloupe("train p.sqlite --activation tanh --steps 1 --out p.sqlite", 2)


def test_a_last_sigmoid_makes_cross_entropy_binary():
    nodes = [node("Conv", ["x", "w"], ["z"]), node("Sigmoid", ["z"], ["y"])]
    model = load(write_onnx("s.onnx", nodes, {"x": X}, {"w": W}))
    expected = -np.log(np.where(ONE_HOT, SIGMOID, 1 - SIGMOID)).mean()
    run = Session(model).start({"x": X})
    run.plan([Objective("y", "cross_entropy", CLASSES)])
    run.finish()
    assert run.loss == pytest.approx(expected, rel=1e-5)
    assert Trainer(model, {"x": X, "y": CLASSES}, STILL).step().loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", ["dice", "cross_entropy", "dice_cross_entropy"])
def test_the_gradient_under_a_sigmoid_is_the_slope(loss):
    objective, y, nudge = Objective("y", loss, REGIONS), LOGITS.astype(float), 1e-6 * RANDOM.normal(size=LOGITS.shape)
    rise = objective.measure(y + nudge, REGIONS)[0] - objective.measure(y - nudge, REGIONS)[0]
    assert rise == pytest.approx(2 * (objective.measure(y, REGIONS)[1] * nudge).sum(), rel=1e-4)


@pytest.mark.parametrize("data", ["npz", "npy", "png"])
def test_class_indices_get_cross_entropy(model, tmp_path, data):
    np.savez("npz.npz", x=X, y=CLASSES)
    for folder in ("images", "labels"):
        (tmp_path / data / folder).mkdir(parents=True)
    for case, labels in enumerate(CLASSES):
        np.save(f"{data}/images/{case}.npy", X[case])
        path = f"{data}/labels/{case}.{'png' if data == 'png' else 'npy'}"
        Image.fromarray(np.uint8(labels)).save(path) if data == "png" else np.save(path, labels)
    path, expected = "npz.npz" if data == "npz" else data, -np.log((SOFTMAX * ONE_HOT).sum(1)).mean()
    assert Trainer(model, load_examples(path, model), STILL).step().loss == pytest.approx(expected, rel=1e-5)
    netloupe(f"train m.onnx --data {path} --steps 1 --out p.sqlite")
    trained = load("p.sqlite")
    assert trained.settings["training"]["loss"] == "cross_entropy"
    assert list(trained.training.losses) == pytest.approx([expected], rel=1e-5)


def test_other_targets_get_mse_and_a_chosen_loss_is_never_replaced(model):
    assert Trainer(model, {"x": X, "y": LOGITS + 2}, STILL).step().loss == pytest.approx(4)
    with pytest.raises(InputError, match="mse"):
        Trainer(model, {"x": X, "y": CLASSES}, STILL, "mse").step()
