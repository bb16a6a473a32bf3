"""Steps that are replayed, against those of a new session, which takes each for the first time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from functools import partial
from unittest import mock

import numpy as np
import onnx
import pytest
import random_graphs
from building import calls_made_by, chain, model_of, node, normal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from operator_cases import CASES, built

from netloupe.engine import Breakpoint, Control, NodeError, Objective, Session, Stopped, Watch, statistics
from netloupe.engine.kernels import buffers, layout, tallies, workers
from netloupe.engine.operators import elementwise
from netloupe.engine.running import executor, taking
from netloupe.engine.running.taking import PAUSE
from netloupe.io import load

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=HealthCheck)


@pytest.fixture(autouse=True)
def kernels_for_small_arrays(monkeypatch):
    monkeypatch.setattr(elementwise, "SMALLEST_TRACED", 2)
    monkeypatch.setattr(layout, "SMALLEST_FOR_KERNELS", 2)
    monkeypatch.setattr(buffers, "SMALLEST_POOLED", 1)
    monkeypatch.setattr(tallies, "SMALLEST_STREAMED", 1000)


def finished(session, inputs, **options):
    (run := session.start(inputs, **options)).finish()
    return run


def shown(run):
    """Every value, and all of each record but its time."""
    return [
        (record.method, record.nbytes, record.types[key], astuple(found), run.read(key))
        for _, record in sorted(run.records.items())
        for key, found in record.statistics.items()
    ]


def recorded(model, inputs):
    finished(session := Session(model, 2), inputs)
    return session


def assert_as_new(run, inputs, what=""):
    new = Session(run.model, 3).start(inputs)
    # Read as they are made, its values are not computed a second time.
    while step := new.step():
        for key in step.results:
            new.read(key)
    np.testing.assert_equal(shown(run), shown(new), what)


def computed_nodes(work):
    return [each.op for each in calls_made_by(work)]


@quick
@given(random_graphs.graphs(), st.sampled_from([np.nan, np.inf]), st.sampled_from([None, 20_000]))
def test_replays_follow_their_inputs_and_leave_earlier_runs_alone(graph, poison, budget):
    (model, shape), inputs = graph, [{"x": normal(*graph[1], seed=seed)} for seed in range(4)]
    inputs[1]["x"][0, 1, 2, 3], inputs[3]["x"] = poison, np.asfortranarray(inputs[3]["x"])
    session = recorded(model, {"x": normal(*shape, seed=9)})
    runs = [finished(session, each, budget=budget) for each in inputs]
    for run, each in zip(runs, inputs, strict=True):
        assert_as_new(run, each)


@quick
@given(random_graphs.graphs(), st.data())
def test_replays_follow_edits_and_supplied_values(graph, data):
    model, inputs = graph[0], {"x": normal(*graph[1])}
    run = finished(session := recorded(model, inputs), inputs)
    floats = sorted(name for name in model.graph.values if run.value(name).dtype == np.float32)
    name = data.draw(st.sampled_from(floats))
    changed = run.value(name) / 2 + np.float32(0.25)
    if name in model.tensors and data.draw(st.booleans()):
        model.edit(name, changed)
    else:
        run.supply(name, inputs.setdefault(name, changed))
    run.refresh()
    assert_as_new(run, inputs)
    assert_as_new(finished(session, inputs), inputs)


@quick
@given(random_graphs.graphs(), st.data())
def test_steps_that_were_replayed_ahead_of_the_cursor_follow_any_change(graph, data):
    model, inputs = graph[0], {"x": normal(*graph[1])}
    whole = finished(Session(model, 2), inputs)
    floats = {name: x for name in sorted(model.graph.values) if (x := whole.value(name)).dtype == np.float32}
    run = recorded(model, inputs).start(inputs)
    for change in data.draw(st.lists(st.sampled_from(["edit", "supply", "back"]), min_size=1, max_size=3)):
        for _ in range(data.draw(st.integers(1, 4))):
            run.step()
        assert len(run.records) <= run.cursor
        name = data.draw(st.sampled_from(list(floats)))
        floats[name] = floats[name] / 2 + np.float32(0.25)
        if change == "back":
            run.seek(run.cursor - 2)
        elif change == "edit" and name in model.tensors and name not in inputs:
            model.edit(name, floats[name])
        else:
            run.supply(name, floats[name])
            inputs[name] = floats[name]
    run.refresh()
    run.finish()
    assert_as_new(run, inputs)


def models_of_one_node(stored):
    return [(case, *built(case, stored)) for case in CASES if case.inputs and case.inputs[0].dtype == np.float32]


@pytest.mark.parametrize("stored", [False, True], ids=["inputs", "weights"])
def test_every_operator_follows_its_inputs(stored):
    replayed = set()
    for case, model, inputs in models_of_one_node(stored):
        if (session := recorded(model, inputs)).start(inputs).next_step.recording:
            inputs = {name: x * np.float32(0.75) if x.dtype == np.float32 else x for name, x in inputs.items()}
            assert_as_new(finished(session, inputs), inputs, str(case))
            replayed.add(case.op)
    assert {"Add", "Erf", "Softmax", "Transpose", "Concat", "LayerNormalization", "InstanceNormalization"} <= replayed


def test_no_operator_or_gradient_changes_a_result_that_a_kernel_has_measured(monkeypatch):
    monkeypatch.setattr(tallies, "SMALLEST_STREAMED", 1)
    for case, model, inputs in models_of_one_node(stored=False):
        run = finished(Session(model, 2), inputs)
        if run.value("y0").dtype == np.float32 and 0 not in case.fixed:
            run.plan([Objective("y0")])
            run.finish()
        for key, found in (each for record in run.records.values() for each in record.statistics.items()):
            exact = astuple(statistics(run.read(key)))
            assert astuple(found) == pytest.approx(exact, rel=1e-4, abs=1e-6, nan_ok=True), (case, key)


def flattened_by_its_shape():
    nodes = [
        node("Relu", "x", "a"),
        node("Shape", "a", "shape"),
        node("Gather", "shape first", "rows"),
        node("Concat", "rows rest", "sizes", axis=0),
        node("Reshape", "a sizes", "flat"),
        node("Softmax", "flat", "y"),
    ]
    return model_of(nodes, first=np.array([0]), rest=np.array([-1]))


def test_a_replay_makes_no_call_until_a_shape_or_a_weight_changes():
    session = recorded(model := flattened_by_its_shape(), inputs := {"x": normal(4, 6, 8)})
    assert computed_nodes(lambda: finished(session, {"x": -inputs["x"]})) == []
    assert finished(session, {"x": normal(2, 6, 8)}).value("y").shape == (2, 48)
    for _ in range(PAUSE + 2):
        finished(session, inputs)
    model.edit("first", 1)
    assert computed_nodes(lambda: finished(session, inputs)) == ["Gather", "Concat", "Reshape", "Softmax"]
    assert finished(session, inputs).value("y").shape == (6, 32)


def test_constant_steps_are_still_taken_one_at_a_time():
    session = recorded(flattened_by_its_shape(), inputs := {"x": normal(4, 6, 8)})
    run = session.start(inputs)
    for number in range(len(run.steps)):
        assert run.cursor == len(run.records) == number and run.step() is run.steps[number]
    run.restart()
    run.run_to(3)
    assert run.cursor == len(run.records) == 3


@pytest.mark.parametrize("cursor", [0, 1, 4], ids=["a kernel", "a constant", "a view"])
def test_a_replay_that_is_stopped_leaves_the_cursor(cursor):
    run = recorded(flattened_by_its_shape(), inputs := {"x": normal(4, 6, 8)}).start(inputs)
    run.run_to(cursor)
    (control := Control()).stop()
    for go in (run.step, run.finish):
        with pytest.raises(Stopped):
            go(control=control)
        assert run.cursor == len(run.records) == cursor


def test_a_breakpoint_holds_at_a_replayed_step():
    session, x = recorded(flattened_by_its_shape(), {"x": normal(4, 6, 8)}), normal(4, 6, 8)
    assert Watch(session.start({"x": x}), [Breakpoint("nan")]).finish() is None
    assert Watch(session.start({"x": x}), [Breakpoint(op="Concat")]).finish().number == 3
    x[1, 2, 3] = np.nan
    found = Watch(session.start({"x": x}), [Breakpoint("nan")]).finish()
    assert (found.step.op, found.spot.element, found.cause) == ("Relu", (1, 2, 3), "input")


def test_a_breakpoint_holds_in_the_middle_of_a_stretch():
    session = recorded(chain("Neg", "Relu", "Log", "Abs", "Exp"), {"x": (x := -1 - abs(normal(9, 9)))})
    x[4, 5] = 1
    found = Watch(run := session.start({"x": x}), [Breakpoint("nan")]).finish()
    assert (found.step.op, found.spot.element, found.cause) == ("Log", (4, 5), "born")
    assert run.cursor == len(run.records) == 3 and not run.reached(run.steps[3].results[0])


def test_a_step_does_not_wait_for_one_that_is_long_or_large():
    session = recorded(chain("Neg", "Relu", "Abs", "Exp"), inputs := {"x": normal(50, 50)})

    def computed_by_a_step(**options):
        (run := session.start(inputs, **options)).step()
        return run.nbytes // inputs["x"].nbytes

    shown(finished(session, inputs))
    assert computed_by_a_step(budget=20 * inputs["x"].nbytes) <= 2
    for step, seconds in zip(session.start(inputs).steps, (0, 0, 0, 10), strict=True):
        step.recording.seconds = seconds
    assert computed_by_a_step() == 3


def test_each_replayed_step_is_timed_by_its_own_kernels():
    session = recorded(chain("Neg", "Relu", "Abs"), inputs := {"x": normal(50, 50)})
    shown(finished(session, inputs))
    with mock.patch.object(workers, "submit", return_value=[1.0, 200.0, 30_000.0]):
        records = finished(session, inputs).records
    assert np.diff([records[at].seconds for at in range(3)]) == pytest.approx([199, 29_800])


def test_runs_in_several_threads_share_the_recordings():
    session = recorded(model := chain("Neg", "Softmax", "Exp", "Sqrt"), {"x": normal(70, 70)})
    inputs = [{"x": normal(70, 70, seed=seed)} for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(partial(finished, session), inputs))
    for run, each in zip(runs, inputs, strict=True):
        np.testing.assert_array_equal(run.value("y"), finished(Session(model, 1), each).value("y"))


def test_a_step_whose_weight_never_stays_is_seldom_recorded():
    session = Session(model := model_of([node("MatMul", "x w", "y")], w=normal(200, 200)))
    with mock.patch.object(taking, "StepRecorder", side_effect=taking.StepRecorder) as recorder:
        for turn in range(2 * (PAUSE + 1)):
            model.edit("w", turn, (0, 0))
            finished(session, {"x": normal(8, 200)})
    assert recorder.call_count == 2


def test_a_shape_that_depends_on_the_numbers_is_followed():
    nodes = [node("NonZero", "x", "places"), node("Shape", "places", "shape"), node("Neg", "shape", "y")]
    session = recorded(model_of(nodes), {"x": np.ones(5, np.float32)})
    assert finished(session, {"x": np.float32([1, 0, 0, 1, 0])}).value("y").tolist() == [-1, -2]


def test_a_view_that_runs_backwards_is_measured_anew():
    ends = {"first": np.array([-1]), "end": np.array([-99]), "axis": np.array([1]), "step": np.array([-1])}
    session = recorded(model_of([node("Slice", "x first end axis step", "y")], **ends), {"x": normal(9, 9)})
    run = finished(session, {"x": (x := normal(9, 9, seed=1))})
    np.testing.assert_array_equal(run.value("y"), x[:, ::-1])
    assert (run.records[0].summary.minimum, run.records[0].summary.maximum) == (x.min(), x.max())


def test_operands_that_were_the_same_array_are_told_apart_later():
    model = model_of([node("Identity", "x", "same"), node("Sub", "x same", "y")])
    session, inputs = recorded(model, {"x": normal(5, 9)}), {"x": normal(5, 9), "same": normal(5, 9, seed=1)}
    np.testing.assert_array_equal(finished(session, inputs).value("y"), inputs["x"] - inputs["same"])


def test_a_replay_without_memory_names_its_node():
    session = recorded(flattened_by_its_shape(), inputs := {"x": normal(4, 6, 8)})
    with (
        mock.patch.object(buffers, "allocate", side_effect=MemoryError("no room")),
        pytest.raises(NodeError, match="Relu"),
    ):
        finished(session, inputs)


def test_weights_that_do_not_fit_are_not_held_by_recordings():
    session, inputs = Session(model_of([node("MatMul", "x w", "y")], w=normal(200, 200))), {"x": normal(8, 200)}
    session._current().executor.memo.budget = 1000
    for _ in range(2):
        finished(session, inputs)
    assert computed_nodes(lambda: finished(session, inputs)) == ["MatMul"]


def test_the_recordings_let_go_of_the_weights_once_those_turn_out_not_to_fit():
    weights = {"a": normal(200, 200), "b": normal(200, 200, seed=1)}
    session = Session(
        model_of([node("MatMul", "x a", "h"), node("MatMul", "h b", "y"), node("Neg", "y", "z")], **weights)
    )
    session._current().executor.memo.budget = 200_000
    (run := session.start({"x": normal(8, 200)})).step()
    assert run.steps[0].recording
    run.finish()
    assert not any(step.recording for step in run.steps[:2])


def test_stepping_holds_the_filters_of_a_file_only_packed(tmp_path):
    proto = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 18]> g (float[8, 300] x) => (float[8, 300] y) { y = MatMul(x, w) }'
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(w := normal(300, 300), "w"))
    onnx.save(proto, path := tmp_path / "product.onnx")
    session, x = Session(load(path)), normal(8, 300)
    with mock.patch.object(executor, "read_weight", side_effect=executor.read_weight) as read:
        run = finished(session, {"x": x})
    assert [each.kwargs for each in read.call_args_list] == [{"only_packed": True}]
    np.testing.assert_allclose(run.value("y"), x @ w, atol=1e-3)
    np.testing.assert_array_equal(run.value("w"), w)
