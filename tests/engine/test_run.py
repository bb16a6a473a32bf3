"""Stepping."""

from unittest import mock

import numpy as np
import pytest
from building import assert_close, model_of, node, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import (
    SGD,
    Adam,
    Control,
    Diverged,
    InputError,
    Key,
    NodeError,
    Objective,
    Phase,
    Session,
    Stopped,
    extended_graph,
)
from netloupe.engine.editing import InsertNode
from netloupe.engine.running import executor

FEEDS = {"x": normal(4, 3)}
GOALS = [Objective("y", "mse", normal(4, 2))]


def two_layers():
    nodes = [node("MatMul", "x v", "h"), node("Tanh", "h", "a"), node("MatMul", "a w", "y")]
    return model_of(nodes, v=normal(3, 5), w=normal(5, 2))


def started(model, minimizer=None, **options):
    run = Session(model).start(FEEDS)
    run.plan(GOALS, minimizer, **options)
    return run


def test_the_steps_are_forward_loss_backward_and_an_update_for_each_parameter():
    run = started(two_layers(), SGD())
    assert [f"{step.phase} {step.name}" for step in iter(run.step, None)] == [
        *("forward h_node", "forward a_node", "forward y_node", "loss loss"),
        *("backward y_node", "backward a_node", "backward h_node", "update v", "update w"),
    ]


def test_only_what_the_cursor_has_passed_can_be_read():
    run = started(two_layers())
    run.step()
    assert_close(run.value("h"), FEEDS["x"] @ normal(3, 5))
    assert run.records[0].statistics[Key("h")].maximum == run.value("h").max()
    assert not run.value("h").flags.writeable
    with pytest.raises(InputError, match="'a' has not been computed yet"):
        run.value("a")
    run.finish()
    assert_close(run.gradient("y"), 2 * (run.value("y") - GOALS[0].target) / 8)
    run.seek(1)
    assert (run.reached(Key("h")), run.reached(Key("a")), list(run.records)) == (True, False, [0])


def test_statistics_are_not_handed_on_through_a_narrower_type_or_from_what_was_replaced():
    nodes = [
        node("Neg", "x", "a"),
        node("Transpose", "a", "b"),
        node("Cast", "b", "c", to=6),
        node("Cast", "c", "y", to=1),
    ]
    (run := Session(model_of(nodes)).start({"x": np.full((5, 9), 1.5, np.float32)})).finish()
    assert [run.record_of(Key(name)).summary.mean for name in "abcy"] == [-1.5, -1.5, -1, -1]
    run.supply("a", np.full((5, 9), 2.5, np.float32))
    run.refresh()
    assert [run.record_of(Key(name)).summary.mean for name in "abcy"] == [2.5, 2.5, 2, 2]


def test_after_an_edit_of_the_graph_only_edited_weights_are_read_again():
    (before := (session := Session(model := two_layers())).start(FEEDS)).finish()
    v, first = before.value("v"), before.steps[0]
    InsertNode("a", "Neg").apply(model)
    model.edit("w", 2)
    with mock.patch.object(executor, "read_weight", wraps=executor.read_weight) as reading:
        (after := session.start(FEEDS)).finish()
    assert {each.args[0] for each in reading.call_args_list} & {"v", "w"} == {"w"} and after.steps[0] is first
    assert_close(after.value("y"), -np.tanh(FEEDS["x"] @ v) @ np.full((5, 2), 2))


def test_the_statistics_of_a_constant_step_are_kept_until_its_weight_changes():
    nodes = [node("Neg", "v", "n"), node("Identity", "n", "same"), node("MatMul", "x same", "y")]
    session = Session(model := model_of(nodes, v=np.ones((3, 5), np.float32)))

    def means():
        (run := session.start(FEEDS)).finish()
        return run.records[1].statistics, [
            run.record_of(Key(name)).statistics[Key(name)].mean for name in ("n", "same")
        ]

    assert (first := means())[1] == [-1, -1] and means()[0] is first[0]
    model.edit("v", 2)
    assert means()[1] == [-2, -2]


def test_an_edit_spoils_only_what_is_downstream():
    run = started(model := two_layers())
    run.finish(Phase.FORWARD)
    first, before = run.records[0], run.value("y")
    model.edit("w", 0, (slice(None), 0))
    run.refresh()
    assert run.records[0] is first
    assert run.cursor == len(run.records) == 3
    np.testing.assert_array_equal(run.value("y"), before * [0, 1])


def test_the_last_update_is_one_undoable_edit_and_its_state_goes_from_source_to_destination():
    run = started(model := two_layers(), Adam(rate=0.1))
    run.run_to(len(run.steps) - 1)
    assert not model.modified
    run.step()
    assert (len(model.history), model.edited, model.training.steps) == (2, ["v", "w"], 1)
    assert not run.read(Key("w", "saved", "m")).any()
    assert_close(first := run.read(Key("w", "next", "m")), 0.1 * run.gradient("w"))
    run.restart()
    run.finish()
    np.testing.assert_array_equal(run.read(Key("w", "saved", "m")), first)
    model.undo()
    model.undo()
    assert (model.modified, model.training) == (False, None)
    np.testing.assert_array_equal(run.value("w"), normal(5, 2))


def test_a_frozen_weight_gets_no_update():
    started(model := two_layers(), SGD(), frozen=["v"]).finish()
    assert model.edited == ["w"]


def test_a_nan_loss_does_not_reach_the_weights():
    run = started(model := two_layers(), SGD())
    run.supply("x", np.full((4, 3), np.nan, np.float32))
    with pytest.raises(Diverged, match="loss is nan"):
        run.finish()
    assert not model.modified


def test_a_node_that_cannot_run_keeps_what_came_before_and_takes_a_supplied_output():
    nodes = [node("Neg", "x", "n"), node("Mystery", "n", "m", domain="elsewhere"), node("Mul", "m w", "y")]
    run = Session(model_of(nodes, w=np.float32(3))).start(FEEDS)
    with pytest.raises(NodeError, match=r"'m_node'.*elsewhere\.Mystery.*supply its output"):
        run.finish()
    assert run.cursor == 1
    np.testing.assert_array_equal(run.value("n"), -FEEDS["x"])
    run.supply("m", np.float32([1, 2]))
    run.plan([Objective("y", "sum")], wrt=["w"])
    run.finish()
    assert (run.value("y").tolist(), run.gradient("w")) == ([3, 6], 3)


def test_a_supplied_value_is_a_leaf_for_the_backward_pass():
    model, supplied = two_layers(), normal(4, 5, seed=9)
    found = Session(model).gradients(FEEDS | {"a": supplied}, GOALS)
    run = started(model)
    run.finish()
    run.supply("a", supplied)
    run.finish()
    assert_close(found["w"], supplied.T @ (2 * (supplied @ normal(5, 2) - GOALS[0].target) / 8))
    assert_close(run.gradient("w"), found["w"])
    assert_close(run.gradient("a"), found["a"])
    assert "v" not in found
    assert not run.reached(Key("v", "gradient"))


def test_a_stopped_run_can_go_on():
    run, control = started(two_layers()), Control()
    run.step(control)
    control.stop()
    with pytest.raises(Stopped):
        run.finish(control=control)
    assert run.cursor == 1
    run.finish()
    assert run.next_step is None


def test_minimizing_extends_the_graph():
    run = started(two_layers(), Adam())
    extended = extended_graph(run)
    update = extended.graph.nodes[-1]
    assert [extended.keys[name] for name in update.inputs[1:]] == [
        *(Key("w", "gradient"), Key("w"), Key("w", "saved", "m"), Key("w", "saved", "v"))
    ]
    assert [extended.keys[name].kind for name in update.outputs] == ["updated", "next", "next"]
    assert extended.graph.producers[update.inputs[1]].name == "∂ y_node"
    assert [extended.steps[each.name] for each in extended.graph.nodes] == list(range(len(run.steps)))
    assert (update.op, update.attributes["beta1"]) == ("Adam", 0.9)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from(["step", "step", "finish", "back", "edit", "undo", "redo", "plan", "refresh"]), max_size=14
    )
)
def test_whatever_the_user_does_the_run_shows_what_a_fresh_one_would(actions):
    run = started(model := two_layers(), SGD(rate=0.1, momentum=0.5))
    for number, action in enumerate(actions):
        {
            "step": run.step,
            "finish": run.finish,
            "back": lambda: run.seek(run.cursor - 1),
            "edit": lambda number=number: model.edit("vw"[number % 2], number, (0, 0)),
            "undo": model.undo,
            "redo": model.redo,
            "plan": lambda number=number: run.plan(GOALS, SGD(rate=0.01 * number)),
            "refresh": run.refresh,
        }[action]()
        run.read(Key("x"))
        if run.next_step is None:
            continue  # A finished run shows the pass before its update.
        fresh = Session(model).start(FEEDS)
        fresh.plan(GOALS, run.minimizer)
        fresh.run_to(run.cursor)
        for step in run.steps[: run.cursor]:
            for key in step.results:
                np.testing.assert_array_equal(run.read(key), fresh.read(key))
