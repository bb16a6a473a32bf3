"""The pool of worker threads. Work is cut into jobs by its shape alone, so results never depend on the thread count."""

import ctypes
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextvars import Context
from functools import cache, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import TAKEN, TOTAL, current_control
from netloupe.engine.kernels import board, buffers
from netloupe.engine.kernels.commands import Command, CommandBuffer
from netloupe.engine.kernels.settings import note_python, settings
from netloupe.engine.memory import affordable_threads

if TYPE_CHECKING:
    from netloupe.engine.kernels.simd.entries import Kernel

Errands = SimpleQueue[Callable[[], object] | None]


def core_count() -> int:
    return affordable_threads(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


_local = threading.local()


@cache
def _clock() -> tuple[Any, float]:
    """The system's function, and the seconds of a tick."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.QueryPerformanceFrequency(ctypes.byref(frequency := ctypes.c_int64()))
        return ctypes.windll.kernel32.QueryPerformanceCounter, 1 / frequency.value
    return ctypes.CDLL(None).clock_gettime, 1e-9


class _Members:
    """What the threads of a team share."""

    def __init__(self) -> None:
        self.table = buffers.lasting((board.FIRST_SEAT + board.MOST_SEATS, 2 * board.ROW)).view(np.int64)
        self.cells, address = self.table.reshape(-1).data, self.table.ctypes.data
        self.leader = address + 8 * board.ROW * board.FIRST_SEAT
        self.errands: list[Errands] = []
        self.asleep: set[int] = set()
        self.launching = 0
        """While the leader is in a kernel, the seats that it wants."""
        self.latest = np.zeros(board.LONGEST_COMMAND, np.int64).data
        if sys.platform == "win32":
            pause = ctypes.windll.kernel32.SwitchToThread
        else:
            pause = ctypes.CDLL(None).sched_yield
        for cell, function in ((board.YIELD, pause), (board.CLOCK, _clock()[0])):
            self.cells[cell] = ctypes.cast(function, ctypes.c_void_p).value or 0
        self.cells[board.LATEST] = buffers.address(np.asarray(self.latest))

    def attend(self, number: int, recess: int) -> None:
        from netloupe.engine.kernels.simd.team import serve

        while True:
            serve.call(self.leader + 8 * board.ROW * number, recess)
            self.asleep.add(number)
            # The leader may have looked for sleepers just before.
            if not (number < self.launching and self.cells[board.RECESSES] == recess):
                return
            self.asleep.discard(number)

    def dismiss(self) -> None:
        self.cells[board.RECESSES] += 1
        for errands in self.errands:
            errands.put(None)


def _run_errands(errands: Errands) -> None:
    while errand := errands.get():
        errand()
        del errand  # It may hold buffers, which should go back to their pool now.


class _Team:
    """A thread's own workers, who end when it does. Between its kernels they spin, since waking one takes longer
    than a small layer."""

    def __init__(self) -> None:
        self.members, self.seats, self.room = _Members(), 0, 0
        weakref.finalize(self, self.members.dismiss)

    def grow(self, seats: int, room: int) -> None:
        members, self.seats, self.room = self.members, max(seats, self.seats), max(room, self.room)
        self._scratch = buffers.lasting((self.seats, self.room))
        rows = members.table[board.FIRST_SEAT :][: self.seats]
        rows[:, board.BOARD] = members.table.ctypes.data
        rows[:, board.SCRATCH] = self._scratch.ctypes.data + 4 * self.room * np.arange(self.seats)
        while len(members.errands) < self.seats - 1:
            members.errands.append(errands := Errands())
            members.asleep.add(len(members.errands))
            threading.Thread(target=_run_errands, args=(errands,), name="netloupe-kernel", daemon=True).start()

    def wake(self, seats: int) -> None:
        members = self.members
        for number in members.asleep.intersection(range(seats)):
            members.asleep.discard(number)
            members.errands[number - 1].put(partial(members.attend, number, members.cells[board.RECESSES]))

    def recess(self) -> None:
        self.members.cells[board.RECESSES] += 1
        self.members.asleep.update(range(1, self.seats))


def _team(jobs: int, room: int = 0) -> tuple[_Team, int]:
    """This thread's, and how many of it take part."""
    if (team := getattr(_local, "team", None)) is None:
        team = _local.team = _Team()
    seats = min(settings().threads, jobs or 1, board.MOST_SEATS)
    if seats > team.seats or room > team.room:
        team.grow(seats, -(-room // 1024) * 1024)
    return team, seats


def load_team() -> None:
    """Compile or load what the workers run."""
    team = _team(1)[0]
    team.members.attend(0, -1)
    team.members.asleep.discard(0)
    submit(CommandBuffer([]))


class Launch(NamedTuple):
    kernel: "Kernel"
    jobs: int
    arguments: tuple[Any, ...]
    room: int
    """The floats of scratch memory for each thread."""


def share(
    kernel: "Kernel",
    jobs: int,
    *arguments: Any,
    scratch: tuple[int, ...] = (),
    blind: bool = False,
    in_place: bool = False,
) -> None:
    """Run `kernel(seat, *arguments)` on the pool. The sizes of its scratch arrays, if any, come before `arguments`.

    `blind` says that the caller looks at no number in what the kernel reads or writes, so that it could be repeated.
    For `in_place`, see `Command`.
    """
    launch = Launch(kernel, jobs, (scratch, *arguments) if scratch else arguments, sum(scratch) + 16 * len(scratch))
    launch_all([launch])
    if (work := settings().work) is not None:
        work.append(Command.of(_local.team.members.latest, launch.room, launch.arguments, in_place) if blind else None)


def launch_all(launches: Sequence[Launch]) -> None:
    _, job_counts, _, rooms = zip(*launches, strict=True)
    control, (team, seats) = current_control(), _team(max(job_counts), max(rooms))
    members, progress = team.members, control.jobs
    cells, leader = members.cells, members.leader
    cells[board.PROGRESS], members.launching = control.address, seats
    try:
        for kernel, jobs, arguments, _ in launches:
            # The kernel goes by the board, since other threads may share the control.
            cells[board.JOBS], cells[board.MEMBERS] = jobs, min(seats, jobs) or 1
            progress[TAKEN], progress[TOTAL] = 0, jobs
            if members.asleep and jobs > 1:
                team.wake(min(seats, jobs))
            kernel.call(leader, *arguments)
    finally:
        members.launching = 0
    control.check()


def submit(commands: CommandBuffer, arrays: Sequence[Array] = ()) -> list[float]:
    """Launch them, with these arrays in their blanks. Gives the seconds that each group took."""
    from netloupe.engine.kernels.simd.team import lead

    control, (team, seats) = current_control(), _team(commands.jobs, commands.room)
    # Another thread may be filling in the same commands.
    words, objects = commands.words.copy(), np.fromiter(map(id, arrays), np.int64, len(arrays))
    members, ticks, tick = team.members, np.empty_like(commands.ends), _clock()[1]
    members.cells[board.PROGRESS], members.launching = control.address, seats
    try:
        team.wake(seats)
        lead.call(members.leader, seats, words, commands.blanks, objects, commands.ends, ticks)
    finally:
        members.launching = 0
    control.check()
    return [each * tick for each in ticks.tolist()]


class _Task:
    """One thread's part in some work. Whoever takes `unclaimed` first, a worker or the impatient caller, has it."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work: Callable[[], object] | None = work
        self.error: BaseException | None = None
        self.unclaimed, self.unfinished = threading.Lock(), threading.Lock()
        self.unfinished.acquire()

    def __call__(self) -> None:
        if self.unclaimed.acquire(blocking=False) and self.work:
            try:
                self.work()
            except BaseException as error:
                self.error = error
            self.work = None
            self.unfinished.release()

    def finish(self) -> None:
        if not self.unclaimed.acquire(blocking=False):
            self.unfinished.acquire()
        self.work = None


def for_each(job: Callable[[int], object], jobs: int) -> None:
    """Call `job(0)` to `job(jobs - 1)` on the pool. For NumPy calls, which release the GIL."""
    control, numbers, (team, seats) = current_control(), itertools.count(), _team(jobs)
    control.jobs[TAKEN], control.jobs[TOTAL] = 0, jobs
    note_python()

    def take() -> None:
        with np.errstate(all="ignore"):
            while (number := next(numbers)) < jobs and not control.stopped:
                control.jobs[TAKEN] = number
                job(number)

    # In a context of its own, a job that starts a kernel runs it alone, and does not disturb the progress.
    tasks = [_Task(partial(Context().run, take)) for _ in range(seats - 1)]
    if tasks:
        team.recess()
    for errands, task in zip(team.members.errands, tasks, strict=False):
        errands.put(task)
    try:
        Context().run(take)
    finally:
        for task in tasks:
            task.finish()
    for task in tasks:
        if task.error:
            raise task.error
    control.check()
