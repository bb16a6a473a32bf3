"""If, Loop, Scan and sequences, against ONNX Runtime and finite differences."""

import threading
from unittest import mock

import numpy as np
import pytest
from body_cases import CASES, COUNTDOWN, NESTED, WAVE, in_onnxruntime, opened
from building import assert_close, normal

from netloupe.engine import (
    SGD,
    Control,
    NodeError,
    Objective,
    Override,
    Precision,
    Session,
    Stopped,
    Trainer,
    infer_types,
)
from netloupe.engine.running import bodies

FEEDS = CASES["nested"][2]


@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_onnxruntime_and_with_its_inferred_types(case, tmp_path):
    text, opset, feeds = CASES[case]
    model = opened(tmp_path, text, opset)
    session, types = Session(model), infer_types(model)
    (run := session.start(feeds)).finish()
    for name, want in in_onnxruntime(model.path, feeds).items():
        for got in (run.value(name), *(session.run(feeds)[name] for _ in range(4))):
            assert got.dtype == want.dtype
            assert_close(got, want, name=name)
        assert types[name].admits(want.shape)


@pytest.mark.parametrize("case", CASES)
def test_gradients_agree_with_finite_differences(case, tmp_path):
    text, opset, feeds = CASES[case]
    model = opened(tmp_path, text, opset)
    session = Session(model)
    targets = {name: normal(*each.shape, seed=3) for name, each in session.run(feeds).items() if each.size}
    gradients = session.gradients(feeds, targets)
    arrays = feeds | {name: each.read() for name, each in model.tensors.items()}
    assert set(gradients) == {name for name, each in arrays.items() if each.dtype == np.float32}

    def loss(name, array):
        outputs = session.run(feeds | {name: array})
        return sum(np.mean((outputs[each].astype(np.float64) - target) ** 2) for each, target in targets.items())

    for name, gradient in gradients.items():
        step = 1e-3 * normal(*gradient.shape, seed=5)
        slope = (loss(name, arrays[name] + step) - loss(name, arrays[name] - step)) / 2
        assert np.sum(gradient * step) == pytest.approx(slope, rel=5e-3, abs=1e-6), name


def test_training_changes_a_bodys_initializers_and_not_its_constants(tmp_path):
    model = opened(tmp_path, NESTED)
    run = Session(model).start(FEEDS)
    run.plan([Objective("y", "mse", np.zeros(3))], SGD(rate=0.1))
    run.finish()
    assert set(model.edited) == {"outer", "w", "loop/body/choice/then_branch/k"}


def test_a_body_is_planned_once(tmp_path):
    session = Session(opened(tmp_path, NESTED))
    with mock.patch.object(bodies, "scheduled", wraps=bodies.scheduled) as planning:
        session.gradients(FEEDS, {"y": np.zeros(3)})
        count = planning.call_count
        session.gradients(FEEDS | {"n": np.array(50)}, {"y": np.zeros(3)})
    assert 0 < count == planning.call_count


def test_precision_and_overrides_reach_into_bodies(tmp_path):
    run = Session(opened(tmp_path, COUNTDOWN)).start({"x": np.float32([4097, 4097]), "n": np.array(2)})
    run.finish()
    assert run.value("end")[0] == 4095
    run.alter(Precision("float32", {"down": "bfloat16"}))
    assert run.value("end")[0] == 4096
    run.alter(Precision(), [Override("h2", "x - 10")])
    assert run.value("end")[0] == 4075


def test_random_bodies_draw_anew_in_each_turn_and_their_gradient_is_of_the_same_draws(tmp_path):
    text = """g (float[4] x, int64 n) => (float[N, 4] y) {
        y = Loop (n, "") <body = b (int64 i, bool go) => (bool go, float[4] o) {
            r = RandomUniform <shape = [4]> ()
            o = Mul (r, x)
        }>
    }"""
    session, feeds = Session(opened(tmp_path, text)), {"x": np.ones(4, np.float32), "n": np.array(3)}
    run = session.start(feeds, budget=0)
    run.plan([Objective("y", "sum")])
    run.finish()
    assert len(np.unique([run.value("y"), session.run(feeds)["y"], session.run(feeds)["y"]])) == 36
    assert_close(run.gradient("x"), run.value("y").sum(0))


def test_a_failure_names_the_turn_and_the_inner_node(tmp_path):
    text, opset, feeds = CASES["sequences"]
    with pytest.raises(NodeError, match=r"Loop.*in turn 5, at node 'SequenceAt_1'.*has no position 5"):
        Session(opened(tmp_path, text, opset)).run(feeds | {"n": np.array(9)})
    with pytest.raises(NodeError, match="its body takes 2 inputs, and is given 3"):
        Session(opened(tmp_path, WAVE.replace("int64 i, ", ""))).run({"x": normal(2), "n": np.array(1)})


def test_a_long_loop_can_be_stopped(tmp_path):
    body = "b (int64 i, bool c, float h) => (bool c, float h) {}"
    text = f'g (float x) => (float y) <int64 n = {{999999}}> {{ y = Loop (n, "", x) <body = {body}> }}'
    session, control = Session(opened(tmp_path, text)), Control()
    threading.Timer(0.2, control.stop).start()
    with pytest.raises(Stopped):
        session.run({"x": np.float32(1)}, control=control)


def test_a_constant_that_is_made_like_an_input_has_its_type(tmp_path):
    model = opened(tmp_path, "g (int32[2, 2] x) => (int32[2, 2] y) { y = EyeLike (x) }")
    y = Session(model).run({"x": np.zeros((2, 2), np.int32)})["y"]
    assert y.dtype == infer_types(model)["y"].dtype == np.int32 and y.tolist() == [[1, 0], [0, 1]]


def test_a_fed_sequence_has_a_gradient(tmp_path):
    text = "g (seq(float[2]) s) => (float[2] y) <int64 last = {-1}> { y = SequenceAt (s, last) }"
    found = Session(opened(tmp_path, text)).gradients({"s": [normal(2), normal(2)]}, [Objective("y", "sum")])
    assert found["s"].tolist() == [[0, 0], [1, 1]]


def test_shapes_are_inferred_quickly_in_deep_loops_whose_state_grows(tmp_path):
    inner = "r0 = Concat <axis = 0> (h0, x)"
    for depth in range(20):
        body = f"b (int64 i{depth}, bool c{depth}, float[N] h{depth}) => (bool c{depth}, float[M] r{depth})"
        inner = (
            f'l{depth} = Loop (n, "", x) <body = {body} {{ {inner} }}> r{depth + 1} = Concat <axis = 0> (l{depth}, x)'
        )
    model = opened(tmp_path, f"g (float[2] x, int64 n) => (float[K] r20) {{ {inner} }}")
    assert infer_types(model)["l19"].dtype == np.float32
    assert Session(model).run({"x": normal(2), "n": np.array(1)})["r20"].shape == (44,)


def test_a_trainer_learns_through_a_loop(tmp_path):
    text = WAVE.replace("float[N] x, int64 n", "float[B, 3] x").replace("float[N]", "float[B, 3]")
    model = opened(tmp_path, text.replace("{1.001}", "{1.5}, int64 n = {4}"))
    x = normal(1, 3)
    trainer = Trainer(model, {"x": x, "y": np.sin(np.sin(np.sin(np.sin(x))))}, SGD(rate=0.1), "mse")
    assert len(list(trainer.train(40))) == 40
    assert model.tensors["w"].read() == pytest.approx(1, abs=0.01)


def test_a_loop_that_may_end_early_is_refused_only_once_it_is_past_the_limit(tmp_path, monkeypatch):
    text = """g (float x, int64 n) => (float y) <bool yes = {1}, float one = {1}> {
        y = Loop (n, yes, x) <body = b (int64 i, bool go, float h) => (bool on, float less) {
            less = Sub (h, one)
            on = Greater (less, one)
        }>
    }"""
    monkeypatch.setattr("netloupe.engine.running.turns.MAX_TURNS", 5)
    session, most = Session(opened(tmp_path, text)), np.array(2**63 - 1)
    assert session.run({"x": np.array(6, "f"), "n": most})["y"] == 1
    with pytest.raises(NodeError, match="more than 5 turns"):
        session.run({"x": np.array(7, "f"), "n": most})
