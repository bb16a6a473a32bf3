"""However many turns a loop takes, it stays within the budget."""

import tracemalloc
from contextlib import contextmanager
from math import comb

import numpy as np
import pytest
from body_cases import WAVE, opened
from building import normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import Control, Key, NodeError, Objective, Session
from netloupe.engine.model.sequences import TensorSequence
from netloupe.engine.running import room, turns
from netloupe.engine.running.checkpoints import Checkpoints

BUDGET = 8_000_000
ROW = normal(25_000)
TURN = 4 * ROW.nbytes
"""What a single turn may need besides."""
STACK = 'y = Loop (n, "") <body = b (int64 i, bool c) => (bool c, float[N] o) { o = Neg (x) }>'
GATHERING = {
    "stack": STACK,
    "two stacks": STACK.replace("y =", "y, z =", 1).replace("float[N] o", "float[N] o, float[N] o"),
    "sequence": """e = SequenceEmpty () y = Loop (n, "", e) <body = b (int64 i, bool c, seq(float[N]) s)
        => (bool c, seq(float[N]) t) { f = Cast <to = 1> (i) o = Add (x, f) t = SequenceInsert (s, o) }>""",
    "nested": f"""y = Loop (n, "") <body = a (int64 j, bool d) => (bool d, float[M, N] p) {{
        {STACK.replace("y =", "p =", 1)} }}>""",
}
GROWING = """y = Loop (n, "", x) <body = b (int64 i, bool c, float[K] h) => (bool c, float[L] o) {
    o = Concat <axis = 0> (h, x) }>"""


def session_of(folder, nodes):
    session = Session(opened(folder, f"g (float[N] x, int64 n) => (float[M, N] y) {{ {nodes} }}"), 1)
    session.start(feeds(2)).finish()  # What is loaded once does not count.
    session.run(feeds(2))
    return session


def feeds(count):
    return {"x": ROW, "n": np.array(count)}


@contextmanager
def at_most(nbytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] <= nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_stepped", [True, False])
@pytest.mark.parametrize("loop", GATHERING)
def test_a_loop_that_outgrows_the_budget_is_refused_in_time(tmp_path, monkeypatch, loop, is_stepped):
    session = session_of(tmp_path, GATHERING[loop])
    if not is_stepped:
        monkeypatch.setattr(room, "default_budget", lambda: BUDGET)
    with at_most(BUDGET + TURN), pytest.raises(NodeError, match=r"Loop.* in turn \d+, .* the memory budget"):
        session.start(feeds(300), budget=BUDGET).finish() if is_stepped else session.run(feeds(300))


def test_so_is_a_state_that_grows_even_while_it_is_stepped_through(tmp_path):
    run = session_of(tmp_path, GROWING).start(feeds(300), budget=BUDGET)
    for go in (run.finish, lambda: run.turns(0, 0, Control()).place(200)):
        with pytest.raises(NodeError, match="0 MB that the memory budget leaves"):
            go()


def test_a_loop_leaves_half_of_the_free_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "available_memory", lambda: BUDGET)
    with pytest.raises(NodeError, match="0 MB are free"):
        session_of(tmp_path, STACK).run(feeds(50))


def test_a_result_that_only_just_fits_is_given_and_others_make_way(tmp_path):
    run = session_of(tmp_path, f"{STACK.replace('y =', 'w =', 1)} {STACK}").start(feeds(70), budget=BUDGET)
    with at_most(BUDGET + TURN):
        run.finish()
    np.testing.assert_array_equal(run.value("y"), np.tile(-ROW, (70, 1)))
    assert run.nbytes == 70 * ROW.nbytes


def test_a_backward_pass_stays_within_a_budget_of_few_states(tmp_path):
    session, given = Session(opened(tmp_path, WAVE), 1), {"x": normal(5000), "n": np.array(300)}
    want = session.gradients(given, [Objective("y", "sum")])
    run = session.start(given, budget=1_000_000)  # All the states would take six times that.
    run.plan([Objective("y", "sum")])
    run.run_to(2)
    with at_most(run.budget):
        run.finish()
    for name, gradient in want.items():
        np.testing.assert_array_equal(run.read(Key(name, "gradient")), gradient)


def going_back(count, budget, first, after):
    """The states before each turn from the last, and how many turns were run for them."""
    taken = []

    def advance(turn, state):
        taken.append(turn)
        return [after(state[0])] if turn < count else None

    checkpoints = Checkpoints([first], budget)
    assert checkpoints.count(advance) == count
    return (checkpoints.before(turn, advance)[0] for turn in range(count, -1, -1)), taken


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 200), st.integers(0, 12))
def test_checkpoints_trade_time_for_the_states_that_do_not_fit(count, fitting):
    first = np.zeros(10_000)
    with at_most((fitting + 4) * first.nbytes + 10 * count**2 + 20_000):
        states, taken = going_back(count, fitting * (first.nbytes + 500), first, lambda state: state + 1)
        assert [state[0] for state in states] == [*range(count, -1, -1)]
    repeats = next(each for each in range(count + 2) if comb(fitting + 1 + each, each) > count)
    assert len(taken) <= 1 + count * (2 + repeats)


def test_checkpoints_of_a_sequence_share_its_tensors():
    states, taken = going_back(200, 100_000, TensorSequence(), lambda state: state.appended(np.zeros(10_000)))
    assert [*map(len, states)] == [*range(200, -1, -1)]
    assert len(taken) == 201
