"""The team of threads, with more of them than there are cores."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from building import normal

from netloupe.engine import Control, Stopped
from netloupe.engine.kernels import layout
from netloupe.engine.kernels.commands import CommandBuffer
from netloupe.engine.kernels.products import choice
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.kernels.workers import for_each, submit


def mixed_work(threads, rounds=30):
    """Kernels of few jobs and of many, with NumPy's turns on the same threads between them."""
    x, b, sums = normal(700, 96), normal(96, 96) / 10, np.zeros(9)
    with Settings(threads).applied():
        for turn in range(rounds):
            x = choice.linear(layout.contiguous(x.T).T, -1, b)
            x[:40] += choice.linear(x[:40], -1, b)
            if turn % 7 == 0:
                for_each(lambda job, x=x: sums.__setitem__(job, sums[job] + x[job].sum()), len(sums))
    return x, sums


@pytest.mark.parametrize("threads", [2, 8, 32])
def test_every_job_is_done_once(threads):
    np.testing.assert_equal(mixed_work(threads), mixed_work(1))


def test_each_calling_thread_has_a_team_of_its_own():
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal(list(pool.map(mixed_work, [3] * 6)), [mixed_work(1)] * 6)


def test_threads_may_share_a_control(monkeypatch):
    """Another thread does work of a single job, just as a kernel of several is about to start."""
    control, x = Control(), normal(300, 300)
    layout.contiguous(x.T)
    call = layout._copy.call

    def other_work():
        with control.governing():
            for_each(lambda _: None, 1)

    def overtaken(*arguments):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(other_work).result()
        call(*arguments)

    monkeypatch.setattr(layout._copy, "call", overtaken)
    with control.governing():
        layout.copy(copied := np.zeros_like(x), x.T)
    np.testing.assert_equal(copied, x.T)


def test_an_error_in_a_job_reaches_the_caller():
    with Settings(4).applied(), pytest.raises(ZeroDivisionError):
        for_each(lambda job: 1 / (job - 17), 40)


def commands_of(work):
    with Settings(2, work=(noted := [])).applied():
        work()
    return noted


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_commands_repeat_their_launches_on_other_arrays(threads):
    old, new = ([normal(300, 300, seed=seed), *np.zeros((2, 300, 300), np.float32)] for seed in (0, 1))
    commands = commands_of(lambda: [layout.copy(old[at + 1], old[at].T) for at in range(2)])
    for at, command in enumerate(commands):
        arrays = [(words, each) for words, each in command.arrays if each.dtype == np.float32]
        blanks = [
            (word, at + side, command.words[word] - each.ctypes.data)
            for side, (words, each) in enumerate(arrays)
            for word in words
        ]
        commands[at] = command._replace(blanks=blanks)
    with Settings(threads).applied():
        seconds = submit(CommandBuffer(commands, groups=[0, 1, 1]), new)
    np.testing.assert_equal(new[1:], [new[0].T, new[0]])
    np.testing.assert_equal(old[1:], [old[0].T, old[0]])
    assert len(seconds) == 3 and seconds[0] > 0 and seconds[2] > 0


def test_commands_that_are_stopped_do_no_more_work():
    x, y = normal(300, 300), np.zeros((300, 300), np.float32)
    commands, control = CommandBuffer(commands_of(lambda: layout.copy(y, x))), Control()
    y[...] = 0
    control.stop()
    with control.governing(), pytest.raises(Stopped):
        submit(commands)
    assert not y.any()
