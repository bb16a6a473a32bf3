"""Stepping into bodies, and breakpoints there."""

import threading

import numpy as np
import pytest
from body_cases import CASES, COUNTDOWN, GATHERING, NESTED, opened
from building import assert_close

from netloupe.engine import Breakpoint, Control, InputError, Key, Objective, Override, Phase, Session, Stopped
from netloupe.engine.debugging.problems import find_problems
from netloupe.engine.debugging.session import DebugSession
from netloupe.engine.running.alterations import Alterations

NAN = Breakpoint("nan")
FEEDS, COUNTED = CASES["nested"][2], {"x": np.float32([4, 9]), "n": np.array(6)}


def started(folder, text, feeds, output="y", budget=None, opset=18):
    session = DebugSession(Session(opened(folder, text, opset)), budget)
    session.start(feeds, lambda: [Objective(output, "sum")])
    return session


def where(session):
    """The turns, and the next step in the innermost."""
    frame = session.stack[-1]
    turns = [each.body if each.turn is None else each.turn for each in frame.places]
    return *turns, frame.run.next_step.name if frame.run.next_step else "end"


def resume(session, *breakpoints, phase=Phase.FORWARD, control=None):
    return session.move(lambda run: run.end_of(phase), breakpoints, control or Control())


def test_into_over_out_and_back(tmp_path):
    session = started(tmp_path, NESTED, FEEDS)
    for command, times, place in [
        (session.step_into, 1, (0, "keep")),
        (session.step_into, 4, (0, "else_branch", "Constant_0")),
        (session.step_over, 3, (0, "else_branch", "end")),
        (session.step_over, 1, (0, "bias")),
        (session.step_over, 3, (1, "keep")),
        (session.step_back, 1, (0, "end")),
        (session.step_into, 5, (1, "then_branch", "scale")),
        (session.step_back, 1, (1, "choice")),
        (session.step_out, 1, ("loss",)),
        (session.step_back, 1, ("loop",)),
    ]:
        for _ in range(times):
            command((), Control())
        assert where(session) == place


@pytest.mark.parametrize("case", CASES)
def test_stepping_through_every_turn_gives_what_a_plain_run_gives(case, tmp_path):
    text, opset, feeds = CASES[case]
    session = started(tmp_path, text, feeds, budget=2000, opset=opset)
    session.step_into((), Control())
    while session.run.cursor < session.run.end_of(Phase.BACKWARD):
        session.step_into([NAN], Control())
    for name, want in Session(session.model).gradients(feeds, [Objective("y", "sum")], wrt=["x"]).items():
        assert_close(session.run.gradient(name), want)


def test_a_breakpoint_holds_in_each_turn_or_in_the_one_that_it_names(tmp_path):
    session, trace = started(tmp_path, NESTED, FEEDS), Session(opened(tmp_path, NESTED)).run(FEEDS)["trace"]
    for turn in (1, 3):
        resume(session, Breakpoint(node="wave"))
        assert where(session) == (turn, "then_branch", "wave")
    assert resume(session, Breakpoint(node="wave")) is None
    session.move(lambda _: 0, (), Control())
    found = resume(session, Breakpoint(op="Sin", turn=3))
    assert found.title == "Breakpoint before 'wave' (Sin) in then_branch of 'choice', in turn 3 of 'loop'"
    assert_close(session.stack[1].run.value("h") * FEEDS["x"], trace[2])
    resume(session, Breakpoint(node="loop", turn=4))
    assert where(session) == (4, "keep")
    resume(session, Breakpoint(node="bias", turn=2, subject="gradients"), phase=Phase.BACKWARD)
    assert where(session) == (2, "bias") and session.paused.step.phase is Phase.BACKWARD
    assert_close(session.stack[1].run.value("seen"), trace[2])
    with pytest.raises(InputError, match="'last' lies in no loop"):
        Breakpoint(node="last", turn=1).check(opened(tmp_path, COUNTDOWN).graph)


def test_a_nan_is_found_in_the_turn_where_it_is_born_and_not_where_it_is_handed_on(tmp_path):
    session, found = started(tmp_path, COUNTDOWN, COUNTED), []
    while resume(session, NAN) is session.paused is not None:
        found.append((session.paused.places[0].turn, session.paused.step.name, session.paused.cause))
    assert found == [(3, "log", "born"), (4, "log", "born"), (5, "log", "born")]


def test_a_nan_is_not_born_again_when_it_leaves_a_sequence(tmp_path):
    session = started(tmp_path, GATHERING, {"x": np.float32([1, 9]), "n": np.array(3)})
    assert resume(session, NAN).title == "NaN or Inf at 'root' (Sqrt) in turn 2 of 'loop'"
    assert resume(session, NAN) is not session.paused is None
    session = started(tmp_path, GATHERING, {"x": np.float32([1, np.nan]), "n": np.array(0)})
    assert resume(session, NAN).reason == "It came in by the input all[0, 1] = nan."


def test_problems_list_a_nan_once_though_it_passes_through_a_sequence(tmp_path):
    text = GATHERING.replace("(empty, x)", "(empty, l) [log] l = Log (x)")
    (run := Session(opened(tmp_path, text)).start({"x": np.float32([-1, 9]), "n": np.array(0)})).finish(Phase.FORWARD)
    assert [each.node for each in find_problems(run.model, run) if each.kind == "nan"] == ["log"]


def test_a_nan_gradient_is_found_inside(tmp_path):
    session = started(tmp_path, COUNTDOWN.replace("Log", "Sqrt"), COUNTED | {"n": np.array(4)})
    found = resume(session, NAN, phase=Phase.BACKWARD)
    assert found.title == "NaN or Inf at 'log' (Sqrt) in turn 3 of 'loop', backward"
    assert resume(session, NAN, phase=Phase.BACKWARD) is not session.paused is None


@pytest.mark.parametrize("breakpoints", [(), (Breakpoint(node="add", turn=5),)], ids=["after", "inside"])
def test_looking_back_goes_into_the_turn(tmp_path, breakpoints):
    session = started(
        tmp_path, COUNTDOWN.replace("l = Log (h2)", "l = Sqrt (s)").replace("Add (s, l)", "Sub (l, h)"), COUNTED
    )
    resume(session, *breakpoints)
    found = session.look_back([NAN], Control())
    assert (where(session), found.cause) == ((1, "add"), "born")
    assert session.look_back([NAN], Control()) is None


def test_an_edit_or_an_override_keeps_the_place_and_tests_the_break_again(tmp_path):
    session = started(tmp_path, COUNTDOWN, COUNTED)
    found = resume(session, NAN)
    session.model.edit("one", 0.5)
    assert session.refresh(Control()).cleared is found
    assert where(session) == (3, "add") and session.stack[1].run.value("h2")[0] == 2
    session.alter(Alterations(overrides=(Override("h2", "x + 1"),)), Control())
    assert where(session) == (3, "add") and session.stack[1].run.value("h2")[0] == 6
    session.supply("n", np.array(2), Control())
    assert where(session) == ("loop",)


def test_running_to_an_inner_node_and_looking_at_a_finished_body(tmp_path):
    session = started(tmp_path, NESTED, FEEDS)
    loop, then, otherwise = session.graph.bodies
    assert session.frame_of(loop, Control()) is None
    assert session.run_to("wave", (), Control()) is None
    assert where(session) == (1, "then_branch", "wave")
    resume(session, phase=Phase.BACKWARD)
    last = session.frame_of(loop, Control())
    assert last.places[0].turn == 4 and session.frame_of(then, Control()) is None
    assert_close(last.run.value("next"), session.run.value("y"))
    assert_close(
        session.frame_of(otherwise, Control()).run.read(Key("outer", "gradient")),
        last.run.value("t") / [0.5, -0.25, 0.75],
    )


def test_a_random_turn_shows_what_its_node_then_gives(tmp_path):
    text = """g (float[4] x, int64 n) => (float[N, 4] y) { y = Loop (n, "") <
        body = b (int64 i, bool go) => (bool go, float[4] o) { r = RandomUniformLike (x) [scale] o = Mul (r, x) }> }"""
    session = started(tmp_path, text, {"x": np.ones(4, np.float32), "n": np.array(3)})
    resume(session, Breakpoint(node="scale", turn=1))
    drawn = session.stack[1].run.value("r")
    session.step_out((), Control())
    np.testing.assert_array_equal(session.run.value("y")[1], drawn)


def test_an_endless_loop_is_stopped_in_a_turn_and_a_far_turn_can_be_left_backwards(tmp_path):
    session = started(
        tmp_path, COUNTDOWN.replace("Loop (n,", 'Loop ("",').replace("Log", "Abs"), COUNTED, budget=20_000
    )
    resume(session, Breakpoint(node="loop", turn=1000))
    session.step_back((), Control())
    assert where(session) == (999, "end") and session.stack[1].run.value("h2")[0] == -996
    threading.Timer(0.3, (control := Control()).stop).start()
    with pytest.raises(Stopped):
        resume(session, NAN, control=control)
    assert where(session)[0] >= 999
