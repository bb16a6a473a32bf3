import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from building import assert_close, by_onnxruntime, model_of, node, normal

from netloupe.engine import (
    LAMB,
    SGD,
    Adam,
    AdamW,
    Diverged,
    InputError,
    Objective,
    RMSProp,
    Session,
    Trainer,
    ValueType,
)
from netloupe.engine.objectives.losses import LOSSES
from netloupe.engine.objectives.minimizers import minimizer_from
from netloupe.io import load
from netloupe.resources import EXAMPLE, make_example

FROM_CCV = [
    Path(__file__).parents[1] / "data/ccv-minimizers",
    *Path(__file__).parents[3].glob("shared/corpus/ccv-minimizers"),
]
LOGITS, LABELS = normal(2, 3, 4, 5), np.random.default_rng(0).integers(3, size=(2, 4, 5))
HOT = np.moveaxis(np.eye(3)[LABELS], -1, 1)


@pytest.mark.parametrize("folder", FROM_CCV, ids=lambda folder: folder.parent.name)
def test_minimizers_repeat_real_ccv(folder):
    cases = json.loads((folder / "hyperparameters.json").read_text())["cases"]
    assert "sgd_all" in cases
    for name, spec in cases.items():
        data, auxiliary = np.load(folder / f"{name}.npz"), spec.pop("saved_aux")
        spec.pop("max_abs_difference_from_torch", None)
        minimizer = minimizer_from({"name": spec.pop("minimizer"), **spec})
        model = model_of([node("Mul", "x w", "y")], w=data["w0"])
        assert list(minimizer.auxiliary) == auxiliary
        for step, gradient in enumerate(data["grads"]):
            run = Session(model).start({"x": gradient})
            run.plan([Objective("y", "sum")], minimizer)
            run.finish()
            assert_close(model.tensors["w"].read(), data["w"][step], 1e-5, name)
            for place, each in enumerate(auxiliary):
                assert_close(model.training.auxiliary["w"][each].read(), data[f"aux{place}"][step], 1e-5, name)


@pytest.mark.parametrize(
    ("minimizer", "want"),
    [
        # Worked by hand for w = 1 and the gradients 2, then 1.
        (SGD(rate=0.1, momentum=0.5, dampening=0.5), 0.8),
        (SGD(rate=0.1, momentum=0.5, nesterov=True, decay=1), 0.65 - 0.1 * (1 + 0.5 * (1.5 + 1 + 0.65))),
        (RMSProp(rate=0.1, alpha=0.75, momentum=0.5), 0.8 - 0.1 * (1 + 1)),
        (Adam(rate=0.1, beta1=0.5, beta2=0.5), 0.9 - 0.1 * (4 / 3) / math.sqrt(2)),
        (Adam(rate=0.1, beta1=0.5, beta2=0.5, amsgrad=True), 0.9 - 0.1 * (4 / 3) / 2),
        (AdamW(rate=0.1, beta1=0.5, beta2=0.5, decay=1), 0.8 - 0.1 * ((4 / 3) / math.sqrt(2) + 0.8)),
        (LAMB(rate=0.1), 0.81),
    ],
)
def test_two_updates_of_one_number(minimizer, want):
    w, saved = np.ones(1, np.float32), [np.zeros(1, np.float32)] * len(minimizer.auxiliary)
    for step, gradient in enumerate((2, 1), 1):
        w, *saved = minimizer.apply(step, np.float32([gradient]), w, *saved)
    assert w == pytest.approx(want, rel=1e-6)
    assert minimizer_from(minimizer.describe()) == minimizer


@pytest.mark.parametrize("probabilities", [False, True])
@pytest.mark.parametrize("index", [..., (slice(1, 2),)])
@pytest.mark.parametrize("classes", [3, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_losss_gradient_agrees_with_finite_differences(loss, classes, index, probabilities):
    y = (1 / (1 + np.exp(-LOGITS)) if probabilities else LOGITS)[:, :classes].astype(np.float64)
    objective, target = Objective("y", loss, 0, index=index, weight=2, probabilities=probabilities), HOT[:, :classes]
    step = 1e-6 * normal(*y.shape, seed=3).astype(np.float64)
    slope = objective.measure(y + step, target)[0] - objective.measure(y - step, target)[0]
    assert (objective.measure(y, target)[1] * 2 * step).sum() == pytest.approx(slope, rel=1e-5)


def measured(loss, y, target):
    return Objective("y", loss, 0).measure(y, np.asarray(target))[0]


def test_the_losses_values():
    oracle = model_of([node("SoftmaxCrossEntropyLoss", "x t", "y")], "x t")
    entropy = by_onnxruntime(oracle, {"x": LOGITS, "t": LABELS})["y"]
    for target in (LABELS, LABELS[:, None].astype(np.float32), HOT):
        assert measured("cross_entropy", LOGITS, target) == pytest.approx(entropy, rel=1e-6)
    large = normal(100, 100)
    assert measured("mse", large, 1) == pytest.approx(((large - 1.0) ** 2).mean(), rel=1e-6)
    assert measured("l1", LOGITS, HOT) == pytest.approx(np.abs(LOGITS - HOT).mean())
    assert measured("binary_cross_entropy", np.float32([0, 200]), [1, 0]) == pytest.approx((math.log(2) + 200) / 2)
    assert measured("dice", np.float32([[[99, 99, -99, -99]]]), [[1, 0, 1, 1]]) == pytest.approx(1 - 2 / 5, abs=1e-5)
    assert measured("dice_cross_entropy", LOGITS, LABELS) == pytest.approx(entropy + measured("dice", LOGITS, HOT))


@pytest.mark.parametrize(
    ("last", "loss", "target"), [("Softmax", "dice_cross_entropy", LABELS), ("Sigmoid", "binary_cross_entropy", HOT)]
)
def test_a_model_that_ends_in_probabilities_is_not_squashed_twice(last, loss, target):
    ending = Session(model_of([node(last, "x", "y", **({"axis": 1} if last == "Softmax" else {}))]))
    bare = Session(model_of([node("Identity", "x", "y")]))
    found = (session.gradients({"x": LOGITS}, {"y": target}, loss)["x"] for session in (ending, bare))
    assert_close(*found)


def test_probabilities_that_are_quantised_and_back_are_not_squashed_twice():
    nodes = [node("Softmax", "x", "p"), node("QuantizeLinear", "p s", "q"), node("DequantizeLinear", "q s", "y")]
    run = Session(model_of(nodes, s=np.float32(1 / 255))).start({"x": np.log(np.float32([[0.2, 0.8]]))})
    run.plan([Objective("y", "cross_entropy", [1])])
    run.finish()
    assert run.loss == pytest.approx(-math.log(0.8))


@pytest.mark.parametrize(
    ("loss", "target", "complaint"),
    [
        ("mse", np.zeros((2, 1, 4, 5)), "target is 2×1×4×5, but the value is 2×3×4×5"),
        ("cross_entropy", LABELS + 1, "holds 3, but the classes are 0 to 2"),
        ("cross_entropy", LABELS[0], "or 2×4×5 for class indices"),
        ("binary_cross_entropy", HOT * 255, "holds 255"),
        ("hinge", HOT, "no loss 'hinge'"),
    ],
)
def test_a_target_that_does_not_fit_is_refused(loss, target, complaint):
    with pytest.raises(InputError, match=complaint):
        Session(model_of([node("Identity", "x", "y")])).gradients({"x": LOGITS}, {"y": target}, loss)


DATA = {"x": normal(7, 3), "y": normal(7, 3) @ normal(3, 2)}


def linear(batch="n"):
    types = {"x": ValueType(np.dtype(np.float32), (batch, 3))}
    return model_of(
        [node("Gemm", "x w b", "y")], types=types, w=np.zeros((3, 2), np.float32), b=np.zeros(2, np.float32)
    )


def test_training_finds_the_weights_as_one_undoable_edit():
    steps = list(Trainer(model := linear(), DATA, Adam(rate=0.1)).train(300))
    assert_close(model.tensors["w"].read(), normal(3, 2), 1e-3)
    assert steps[0].loss == pytest.approx((DATA["y"] ** 2).mean())
    assert steps[0].gradient_norms["w"] == pytest.approx(np.linalg.norm(DATA["x"].T @ DATA["y"] / 7))
    assert [entry.label for entry in model.history] == ["Opened", "Train 300 steps with Adam"]


@pytest.mark.parametrize("fixed", [1, 2, 10])
def test_a_fixed_batch_size_gives_the_same_updates(fixed):
    models = linear(), linear(fixed)
    losses = [[step.loss for step in Trainer(model, DATA, SGD(rate=0.1), batch=5).train(3)] for model in models]
    assert_close(*losses)
    assert_close(*(model.tensors["w"].read() for model in models))


def test_each_shuffled_round_takes_every_sample_once():
    data = {"x": np.zeros((7, 3), np.float32), "y": np.repeat(np.arange(7.0)[:, None], 2, 1)}
    seen = [round(step.loss) for step in Trainer(linear(), data, SGD(rate=0), "l1", batch=1, shuffle=1).train(14)]
    assert sorted(seen[:7]) == sorted(seen[7:]) == list(range(7))
    assert seen[:7] != seen[7:]


def test_a_diverging_training_keeps_the_last_good_weights():
    with pytest.raises(Diverged):
        list(Trainer(model := linear(), DATA, SGD(rate=1e6)).train(50))
    assert 0 < model.training.steps < 50
    assert np.isfinite(model.tensors["w"].read()).all()


@pytest.mark.parametrize("batch_statistics", [False, True])
def test_running_statistics_are_not_trained_but_follow_the_batch_when_asked(batch_statistics):
    ones, zeros = np.ones(3, np.float32), np.zeros(3, np.float32)
    nodes = [
        node("BatchNormalization", "x scale shift mean variance", "n", momentum=0.75),
        node("Mul", "n constant", "y"),
    ]
    model = model_of(nodes, fixed=["constant"], scale=ones, shift=zeros, mean=zeros, variance=ones, constant=ones)
    trainer = Trainer(model, {"x": DATA["x"], "y": normal(7, 3, seed=1)}, SGD(), batch_statistics=batch_statistics)
    trainer.step()
    assert trainer.parameters == ("scale", "shift")
    assert_close(model.tensors["mean"].read(), batch_statistics * DATA["x"].mean(0) / 4)
    assert_close(model.tensors["variance"].read(), 1 + batch_statistics * (DATA["x"].var(0) - 1) / 4)


@pytest.mark.parametrize(
    ("data", "options", "complaint"),
    [
        ({"x": DATA["x"]}, {}, "no target.*'y'"),
        (DATA | {"label": DATA["y"]}, {}, "holds 'label'"),
        (DATA | {"y": DATA["y"][:3]}, {}, "'x' has 7, 'y' has 3"),
        (DATA, {"frozen": ["w", "b"]}, "nothing to train"),
        (DATA, {"batch": 10**13}, "at most 1,048,576"),
        (DATA, {"shuffle": -1}, "seed"),
    ],
)
def test_data_that_does_not_fit_is_refused(data, options, complaint):
    with pytest.raises(InputError, match=complaint):
        Trainer(linear(), data, SGD(), **options)


def test_the_example_segments_scans_that_it_has_never_seen():
    assert min(make_example.dice(load(EXAMPLE.graph, EXAMPLE.weights), range(5000, 5004))) >= 0.9
    assert sum(path.stat().st_size for path in EXAMPLE.graph.parent.iterdir()) < 2_000_000


@pytest.mark.parametrize("minimizer", [SGD(decay=0.1), AdamW(), LAMB()])
def test_an_infinite_mask_outlasts_training(minimizer):
    model = model_of([node("Add", "x w", "y")], w=np.float32([1, 2, -np.inf]))
    list(Trainer(model, {"x": DATA["x"], "y": np.zeros(7, int)}, minimizer, "cross_entropy").train(2))
    first, second, mask = model.tensors["w"].read()
    assert first > 1 and second < 2 and mask == -np.inf


def test_a_variance_that_overflows_does_not_freeze_its_weight_unnoticed():
    model = model_of([node("Mul", "x w", "y")], w=np.float32([1, 2]))
    with pytest.raises(Diverged, match="gradient of 'w' is too large for Adam"):
        Trainer(model, {"x": np.float32([[1e12, 1]]), "y": np.zeros((1, 2))}, Adam()).step()


def test_running_statistics_that_overflow_a_half_are_not_kept():
    weights = dict.fromkeys(("scale", "shift", "mean", "variance"), np.ones(3, np.float16))
    model = model_of([node("BatchNormalization", "x scale shift mean variance", "y")], **weights)
    data = {"x": (DATA["x"] * 3000).astype(np.float16), "y": DATA["x"]}
    with pytest.raises(Diverged, match="Inf into 'variance'"):
        Trainer(model, data, SGD(), batch_statistics=True).step()


@pytest.mark.parametrize("loss", LOSSES)
def test_an_index_that_selects_nothing_is_refused(loss):
    with pytest.raises(InputError, match="selects nothing"):
        Objective("y", loss, HOT, index=slice(5, 9)).measure(LOGITS, HOT)


def test_settings_are_numbers_that_json_can_hold():
    assert json.loads(json.dumps(SGD(rate=np.float32(0.5)).describe()))["rate"] == 0.5
    with pytest.raises(InputError, match="rate must be a finite number"):
        minimizer_from({"name": "adam", "rate": "fast"})


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_updates_below_the_last_digit_of_half_precision_count_on_average(dtype):
    weight = np.array([1.5] * 4000 + [-np.inf], dtype)
    for step in range(1, 101):
        weight, _ = SGD(rate=1e-4).apply(step, np.ones(weight.shape, np.float32), weight, np.zeros(weight.shape))
    assert weight.dtype == dtype and weight[-1] == -np.inf
    assert weight[:-1].astype(float).mean() == pytest.approx(1.49, abs=5e-4)
