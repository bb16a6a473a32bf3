"""The passes, and the replay of a repeated run, against the same graph run node by node."""

import random
import tracemalloc
from dataclasses import astuple, replace
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import random_graphs
from building import assert_close, by_onnxruntime, calls_made_by, model_of, node, normal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netloupe.engine import NodeError, Objective, Session
from netloupe.engine.kernels import workers
from netloupe.engine.running import passes
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.replay.runs import RECORDED_RUN
from netloupe.engine.running.runtime import Runtime

quick = settings(max_examples=80, deadline=None, derandomize=True, database=None, suppress_health_check=HealthCheck)


def without_passes(model):
    session = Session(model, 2, exact=True)
    session._runtime = Runtime(model.graph, 2, exact=True, passes=False)
    return session


def calls_of(session):
    """Those of the latest run. A run that passes have broken falls back on the plain calls, which would hide that."""
    assert session._runtime._ready.expected
    return [call for call, _ in session._runtime._ready.calls]


@quick
@given(random_graphs.graphs(), st.sampled_from([None, *passes.FORWARD_PASSES, *passes.FUSIONS]), st.booleans())
def test_passes_change_no_output(graph, only, alone):
    (model, shape), chosen = graph, lambda table: [each for each in table if (each is only) == alone]
    with mock.patch.multiple(passes, FORWARD_PASSES=chosen(passes.FORWARD_PASSES), FUSIONS=chosen(passes.FUSIONS)):
        got = (session := Session(model, 2, exact=True)).run(inputs := {"x": normal(*shape)})
    assert calls_of(session)
    for name, want in without_passes(model).run(inputs).items():
        assert_close(got[name], want, 1e-4, name)


@quick
@given(random_graphs.graphs(), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_replays_follow_their_inputs_to_the_bit(graph, poison):
    (model, shape), results = graph, []
    session, inputs = Session(model, 2), [normal(*shape, seed=seed) for seed in range(RECORDED_RUN + 3)]
    inputs[-2][0, 1, 2, 3] = poison
    results = [session.run({"x": x}) for x in inputs]
    assert calls_of(session) and session._runtime._recording
    for x, got in list(zip(inputs, results, strict=True))[RECORDED_RUN - 1 :]:
        np.testing.assert_equal(got, Session(model, 3).run({"x": x}))
    for name, want in without_passes(model).run({"x": inputs[-2]}).items():
        np.testing.assert_array_equal(np.isfinite(results[-2][name]), np.isfinite(want), name)


@settings(quick, max_examples=25)
@given(random_graphs.graphs(), st.sampled_from([0, np.nan, np.inf]))
def test_each_step_has_the_statistics_of_its_own_value(graph, poison):
    (x := normal(*graph[1]))[0, 1, 2, 3] = poison
    (run := Session(graph[0], 2).start({"x": x})).finish()
    for key, found in (each for record in run.records.values() for each in record.statistics.items()):
        value = run.read(key).astype(np.float64)
        counts = value.size, np.isnan(value).sum(), np.isinf(value).sum(), (value == 0).sum()
        assert astuple(found)[:4] == counts, key
        if (finite := value[np.isfinite(value)]).size:
            assert (found.minimum, found.maximum) == (finite.min(), finite.max()), key
            assert (found.mean, found.std) == pytest.approx((finite.mean(), finite.std()), abs=1e-5 * found.magnitude)


@settings(quick, max_examples=60)
@given(random_graphs.graphs())
def test_passes_and_replays_change_no_gradient(graph):
    model, shape = graph
    session, output = Session(model, 2, exact=True), next(iter(model.graph.outputs))
    for seed in range(RECORDED_RUN + 1):
        got = session.gradients(inputs := {"x": normal(*shape, seed=seed)}, goal := [Objective(output)])
    assert calls_of(session)
    wanted = without_passes(model).gradients(inputs, goal)
    # A gradient that cancels, as a bias's before a norm does, is all rounding.
    sizes = {name: abs(each).max(initial=0, where=np.isfinite(each)) for name, each in wanted.items()}
    for name, want in wanted.items():
        tolerance = 1e-3 * sizes[name] + 1e-5 * max(sizes.values())
        np.testing.assert_allclose(got[name], want, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("block", "ops"),
    [
        (random_graphs.gelu, {"Gelu"}),
        (random_graphs.swish, {"Swish"}),
        (random_graphs.hard_swish, {"HardSwish"}),
        (random_graphs.layer_norm, {"LayerNormalization", "InstanceNormalization"}),
        (random_graphs.rms_norm, {"RMSNormalization"}),
        (random_graphs.group_norm, {"GroupNormalization"}),
        (random_graphs.attention, {"Attend"}),
        (random_graphs.spelled_prelu, {"PRelu"}),
        (random_graphs.flattened_product, {"MatMul"}),
    ],
)
def test_every_spelling_is_recognised(block, ops):
    for seed in range(12):
        sketch = random_graphs.Sketch(shape := (2, 8, 6, 10), random.Random(seed).choice)
        session, inputs = Session(model := sketch.model(block(sketch, "x", shape))), {"x": normal(*shape)}
        with mock.patch.object(passes, "FUSIONS", ()):
            (got,), (want,) = session.run(inputs).values(), by_onnxruntime(model, inputs).values()
        found = {call.primitive.op for call in calls_of(session)}
        assert found & ops and found.isdisjoint({"Erf", "Sigmoid", "Clip", "ReduceMean", "Softmax"}), seed
        assert_close(got, want, 1e-5)


def dense_block():
    sketch, x = random_graphs.Sketch((1, 32, 14, 14), None), "x"
    for channels in (32, 48):
        y = sketch("Conv", x, sketch.weight(16, channels, 1, 1))
        x = sketch("Concat", x, sketch("Relu", random_graphs.batch_norm(sketch, y, (1, 16))), axis=1)
    return sketch.model(sketch("Conv", x, sketch.weight(8, 64, 1, 1))), {"x": normal(*sketch.shape)}


def test_a_dense_block_takes_a_kernel_for_each_convolution_and_copies_only_its_input():
    (model, inputs), kernels, launch_all = dense_block(), [], workers.launch_all
    (session := Session(model, 2)).run(inputs)
    session.run(inputs)
    with mock.patch.object(workers, "launch_all", lambda each: kernels.extend(each) or launch_all(each)):
        session.run(inputs)
    names = [each.kernel.dispatcher.__name__ for each in kernels]
    assert names.count("_multiply") == 3 and set(names) == {"_multiply", "_copy"} and names.count("_copy") <= 2


def test_a_replay_makes_few_calls_and_follows_an_edit():
    model, inputs = dense_block()
    earlier = [(session := Session(model, 2)).run(inputs)] + [session.run(inputs) for _ in range(RECORDED_RUN)]
    made = calls_made_by(lambda: session.run({"x": -inputs["x"]}))
    assert len(made) <= 2 < len(calls_of(session))
    for each in earlier[1:]:
        np.testing.assert_equal(each, earlier[0])
    model.edit("w0", 0.5)
    for _ in range(RECORDED_RUN + 1):
        np.testing.assert_equal(session.run(inputs), Session(model).run(inputs))


def inverted_block():
    sketch, y = random_graphs.Sketch((2, 16, 20, 20), None), "x"
    for op, filters, attributes in (
        ("Conv", (48, 16, 1, 1), {}),
        ("Conv", (48, 1, 3, 3), {"group": 48, "strides": (2, 2), "pads": (1, 1, 1, 1)}),
        ("ConvTranspose", (48, 48, 2, 2), {"strides": (2, 2)}),
    ):
        y = random_graphs.batch_norm(sketch, sketch(op, y, sketch.weight(*filters), **attributes), (2, 48))
    return sketch.model(y), sketch.shape


@pytest.mark.parametrize("wrt", [None, ["x"]])
def test_replayed_gradients_follow_their_inputs_and_an_edit_to_the_bit(wrt):
    model, shape = inverted_block()
    session, goal = Session(model, 2), {next(iter(model.graph.outputs)): normal(2, 48, 20, 20)}
    inputs = [{"x": normal(*shape, seed=seed)} for seed in range(RECORDED_RUN + 2)]
    inputs[-1]["x"][0, 1, 2, 3] = np.nan
    for factor in (1, 2):
        model.edit("w0", model.tensors["w0"].read() * factor)
        for each in inputs:
            got = session.gradients(each, goal, wrt=wrt)
            np.testing.assert_equal(got, Session(model, 3).gradients(each, goal, wrt=wrt))
        assert session._runtime._recording


def test_gradients_for_the_input_alone_are_replayed_and_keep_no_value_for_its_shape():
    (model, shape), made, compute = inverted_block(), [], Executor.compute
    session, given = Session(model, 2, exact=True), ({"x": normal(*shape)}, [Objective(*model.graph.outputs)])
    for _ in range(RECORDED_RUN):
        session.gradients(*given, wrt=["x"])
    with mock.patch.object(Executor, "compute", lambda *given: made.append(given[1]) or compute(*given)):
        got = session.gradients(*given, wrt=["x"])
    backward = [call for call in calls_of(session) if call.writes[0].kind == "gradient"]
    assert len(backward) == 6 and [call for call in made if call in backward] == backward[-1:]
    assert not [key for call in backward for key in call.reads if key.kind == "value" and key.name in model.graph.data]
    assert_close(got["x"], without_passes(model).gradients(*given)["x"], 1e-5)


def test_a_node_that_cannot_run_is_named_though_its_input_was_rewritten_away():
    odd = replace(node("Odd", "same", "y"), lowering=(), problem="it is odd")
    with pytest.raises(NodeError, match="it is odd"):
        Session(model_of([node("Relu", "x", "r"), node("Identity", "r", "same"), odd])).run({"x": normal(4)})


def test_a_view_that_moves_with_the_data_is_not_replayed_in_its_old_place():
    nodes = [node("Relu", "x", "r"), node("Add", "i one", "j"), node("Gather", "r j", "g"), node("Add", "g r", "y")]
    session, x = Session(model_of(nodes, "x i", one=np.int64(1))), normal(8, 300)
    for index in range(7):
        np.testing.assert_array_equal(session.run({"x": x, "i": np.int64(index)})["y"], (r := x.clip(0))[index + 1] + r)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("scales", "block"), [((), 0), ((500,), 0), ((500, 19), 32)])
@pytest.mark.parametrize("reader", ["Gemm", "MatMul", "Conv"])
def test_quantised_filters_stay_as_codes(dtype, scales, block, reader):
    rng, span, tail = np.random.default_rng(0), ml_dtypes.iinfo(dtype), (1, 1) if reader == "Conv" else ()
    codes, zero = (rng.integers(span.min, span.max + 1, shape).astype(dtype) for shape in ((500, 600), scales))
    scale, x = np.asarray(rng.random(scales), np.float32), normal(9, 600)
    last = {
        "Gemm": [node("Gemm", "x w", "y", transB=1)],
        "MatMul": [node("Transpose", "w", "t"), node("MatMul", "x t", "y")],
        "Conv": [node("Conv", "x w", "y")],
    }
    nodes = [node("DequantizeLinear", "q s z", "w", axis=int(block > 0), block_size=block), *last[reader]]
    q, s, z = (each.reshape(each.shape + tail * (each.ndim == 2)) for each in (codes, scale, zero))
    session, inputs = Session(model_of(nodes, q=q, s=s, z=z), 2), {"x": x.reshape(9, 600, *tail)}
    Session(session.model, 2).run(inputs)
    tracemalloc.start()
    got, kept = session.run(inputs)["y"], tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    scale, zero = (np.float64(each).reshape(500 if scales else 1, -1) for each in (scale, zero.astype(np.float32)))
    scale, zero = (each.repeat(block or 1, 1)[:, :600] for each in (scale, zero))
    assert_close(got.reshape(9, 500), x @ ((codes.astype(np.float32) - zero) * scale).T)
    assert kept < 2 * codes.size


def test_sizes_are_followed_through_any_arithmetic_on_integers():
    s = random_graphs.Sketch((2, 6, 4), None)
    smallest = s("Abs", s("Neg", s("ReduceMin", s("Shape", "x", start=1))))
    session = Session(s.model(s("Relu", s("Reshape", "x", s("Concat", smallest, [-1], axis=0)))))
    (y,) = session.run({"x": normal(2, 6, 4)}).values()
    assert y.shape == (4, 12) and [call.op for call in calls_of(session)] == ["Reshape", "Relu"]
