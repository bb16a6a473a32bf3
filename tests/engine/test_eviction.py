"""Values that are quick to compute again are not kept. Nothing that a run shows may depend on that."""

from unittest import mock

import numpy as np
import pytest
from building import assert_close, by_onnxruntime, calls_made_by, chain, model_of, node, normal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netloupe.engine import Breakpoint, Objective, Phase, Session, Watch
from netloupe.engine.kernels import tallies
from netloupe.engine.running.eviction import MOST_PASSES

X = normal(160, 160)
first_or_replayed = pytest.mark.parametrize("earlier_runs", [0, 2], ids=["first", "replayed"])


def finished(session, x=X):
    (run := session.start({"x": x})).finish()
    return run


def used(model, runs):
    session = Session(model, 2)
    for _ in range(runs):
        finished(session, -X)
    return session


@first_or_replayed
def test_a_long_chain_keeps_a_few_values_and_none_is_far_from_one(earlier_runs):
    run = finished(used(chain(*["Neg"] * 100), earlier_runs))
    assert run.nbytes <= 8 * X.nbytes
    for at in (99, 70, 31, 2):
        assert len(calls_made_by(lambda at=at: run.value(f"v{at}"))) <= MOST_PASSES
        np.testing.assert_array_equal(run.value(f"v{at}"), (-1) ** at * X)


@first_or_replayed
def test_a_value_that_was_read_is_kept_by_later_runs(earlier_runs):
    session = used(chain("Neg", "Relu", "Neg", "Abs", "Exp"), earlier_runs)
    run = finished(session)
    assert [each.op for each in calls_made_by(lambda: run.value("v2"))] == ["Neg", "Relu"]
    run = finished(session, 2 * X)
    assert calls_made_by(lambda: run.value("v2")) == []
    np.testing.assert_array_equal(run.value("v2"), np.maximum(-2 * X, 0))


@first_or_replayed
def test_what_is_slow_or_random_is_kept(earlier_runs):
    nodes = [
        node("MatMul", "x w", "shallow"),
        node("MatMul", "shallow u", "deep"),
        node("Dropout", "deep half yes", "random"),
        node("CumSum", "random axis", "uncounted"),
        node("Neg", "uncounted", "last"),
        node("Neg", "last", "y"),
    ]
    weights = {"w": normal(160, 512), "u": normal(512, 160), "half": np.float32(0.5), "yes": True, "axis": 0}
    run = finished(used(model_of(nodes, **weights), earlier_runs))
    assert calls_made_by(lambda: [*map(run.value, ("deep", "random", "uncounted", "y"))]) == []
    assert len(calls_made_by(lambda: run.value("shallow"))) == 1


def test_the_operand_of_the_latest_step_is_at_hand():
    run = Session(chain("Neg", "Relu", "Neg", "Abs")).start({"x": X})
    run.run_to(3)
    assert calls_made_by(lambda: (run.value("v2"), run.value("v3"))) == []


@first_or_replayed
@pytest.mark.parametrize("pauses", [False, True])
def test_what_the_backward_pass_reads_is_kept_once_a_run_sets_out_for_it(earlier_runs, pauses):
    session = used(chain("Tanh", "Neg", "Sigmoid", "Neg", "Exp"), earlier_runs)
    for is_first in (True, False):
        (run := session.start({"x": X})).plan([Objective("y", "mse", X)])
        run.run_to(run.end_of(Phase.FORWARD if pauses else Phase.LOSS))
        assert any(each.primitive for each in calls_made_by(run.finish)) == (pauses and is_first)
        assert_close(run.gradient("x"), session.gradients({"x": X}, {"y": X})["x"])


@pytest.mark.parametrize("poison", [np.nan, np.inf, -1.0])
def test_a_fault_in_a_value_that_a_replay_does_not_keep_is_counted_and_found(poison):
    session, x = Session(chain("Neg", "Neg", "Sqrt", "Neg", "Abs", "Neg")), abs(X)
    for _ in range(2):
        finished(session, x)
    x[7, 9] = poison
    with np.errstate(invalid="ignore"):
        twins = [-x, x, root := np.sqrt(x), -root, root, -root]
    for record, twin in zip(finished(session, x).records.values(), twins, strict=True):
        found = record.summary
        assert (found.count, found.nans, found.infinities) == (x.size, np.isnan(twin).sum(), np.isinf(twin).sum())
    assert Watch(session.start({"x": x}), [Breakpoint("nan")]).finish().spot.element == (7, 9)


SPELLINGS = [
    lambda a, b, y: node("Add", f"{a} {b}", y),
    lambda a, b, y: node("Sub", f"{a} {b}", y),
    lambda a, b, y: node("Max", f"{a} {b}", y),
    lambda a, _, y: node("Add", f"{a} row", y),
    lambda a, _, y: node("Tanh", a, y),
    lambda a, _, y: node("Softmax", a, y),
    lambda a, _, y: node("Softmax", a, y, axis=0),
    lambda a, _, y: node("LogSoftmax", a, y),
    lambda a, _, y: node("MatMul", f"{a} w", y),
    lambda a, _, y: node("Transpose", a, y),
    lambda a, _, y: node("Reshape", f"{a} square", y),
    lambda a, _, y: node("Slice", f"{a} last before first last", y),
]
WEIGHTS = {"row": normal(160), "w": normal(160, 160, seed=1) / 13, "square": [160, 160]}
WEIGHTS |= {"last": [-1], "before": [-999], "first": [0]}


@settings(max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=HealthCheck)
@given(st.randoms(use_true_random=True), st.booleans())
def test_values_that_share_memory_in_a_replay_do_not_spoil_each_other(random, streams):
    names, nodes = ["x"], []
    for name in (*(f"v{at}" for at in range(24)), "y"):
        nodes.append(random.choice(SPELLINGS)(random.choice(names[-2:]), random.choice(names[-4:]), name))
        names.append(name)
    with mock.patch.object(tallies, "SMALLEST_STREAMED", 1000 if streams else 1 << 30):
        run = finished(used(model_of(nodes, **WEIGHTS), 1))
        new = finished(Session(run.model, 1))
    assert [each.statistics for each in run.records.values()] == [each.statistics for each in new.records.values()]
    for name, wanted in by_onnxruntime(model_of(nodes, outputs=" ".join(names[1:]), **WEIGHTS), {"x": X}).items():
        np.testing.assert_allclose(run.value(name), wanted, 1e-3, 1e-3, err_msg=name)
