"""`for job in take_jobs(seat)` shares a kernel's jobs among a team of threads, with no help from Python.

Every member runs the kernel from its start, with its own seat for the first argument. So the loop must be all that has
an effect, and must not be left early. The leader, who called the kernel, leaves it only when all jobs are done.

Each member has a stretch of the jobs, so that it meets the same part of the data layer after layer. Then it helps.
"""

import platform
import sys
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import STOP, TAKEN, TOTAL
from netloupe.engine.kernels import board as cells
from netloupe.engine.kernels.buffers import ADDRESS_FIELD
from netloupe.engine.kernels.simd.compiler import INDEX, inlined, intrinsic
from netloupe.engine.kernels.simd.entries import kernel
from netloupe.engine.kernels.simd.pointers import CACHE_LINE, Pointer, floats_at, indices_at

PATIENCE = 1 << 15
"""The turns, about a millisecond, that a member waits for the next kernel before it goes to sleep."""
TURNS_BETWEEN_YIELDS = 128
SEAT_BYTES = 8 * cells.ROW
MONOTONIC = -1 if sys.platform == "win32" else time.CLOCK_MONOTONIC
_TASK = ir.FunctionType(ir.VoidType(), [INDEX, INDEX])


def _cell(builder: Any, args: Any) -> Any:
    return builder.gep(builder.inttoptr(args[0], INDEX.as_pointer()), [args[1]])


@intrinsic
def _read(_: Any, row: Any, cell: Any) -> Any:
    return types.int64(types.int64, types.int64), lambda c, b, _, args: b.load_atomic(_cell(b, args), "seq_cst", 8)


def _atomic(operation: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(operation, _cell(builder, args), args[2], "seq_cst")

    return intrinsic(lambda _, row, cell, value: (types.int64(*[types.int64] * 3), emit))


_add, _write = _atomic("add"), _atomic("xchg")


@intrinsic
def _call(_: Any, function: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), args[1:])

    return types.void(*[types.int64] * 3), emit


def _on_x86(instruction: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            nothing = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, nothing, f"llvm.x86.{instruction}"), [])

    return intrinsic(lambda _: (types.void(), emit))


_pause, _finish_streaming = _on_x86("sse2.pause"), _on_x86("sse.sfence")


@inlined
def _wait(board: int, turn: int) -> int:
    """Gives the next turn. Where there are more threads than cores, the one that is waited for may need this core."""
    _pause()
    if (turn + 1) % TURNS_BETWEEN_YIELDS == 0:
        _call(_read(board, cells.YIELD), 0, 0)
    return turn + 1


@inlined
def _leader(board: int) -> int:
    return board + cells.FIRST_SEAT * SEAT_BYTES


def _begin(seat: int, function: int, arguments: int, pointers: int, words: int) -> None:
    board = _read(seat, cells.BOARD)
    _write(seat, cells.STRETCHES_DONE, 0)
    if seat == _leader(board):
        members, jobs = _read(board, cells.MEMBERS), _read(board, cells.JOBS)
        for member in range(members):
            row = indices_at(seat + member * SEAT_BYTES, cells.ROW)
            row[cells.NEXT], row[cells.END] = member * jobs // members, (member + 1) * jobs // members
        if members > 1:
            row = indices_at(board, cells.ROW)
            row[cells.FUNCTION], row[cells.ARGUMENTS] = function, arguments
            row[cells.LAUNCHES] += 1
            _write(board, cells.OPEN, row[cells.LAUNCHES])
        command, source = indices_at(_read(board, cells.LATEST), cells.LONGEST_COMMAND), indices_at(arguments, words)
        command[cells.LENGTH], command[cells.OWN_JOBS] = cells.HEADER + words, jobs
        command[cells.TASK], command[cells.POINTERS] = function, pointers
        for word in range(words):
            command[cells.HEADER + word] = source[word]


def _next_job(seat: int) -> int:
    """-1 if there is none."""
    _finish_streaming()  # Or else other threads might not see what this one has streamed.
    board = _read(seat, cells.BOARD)
    members, progress, leader = _read(board, cells.MEMBERS), _read(board, cells.PROGRESS), _leader(board)
    for done in range(_read(seat, cells.STRETCHES_DONE), 0 if _read(progress, STOP) else members):
        owner = leader + ((seat - leader) // SEAT_BYTES + done) % members * SEAT_BYTES
        job = _add(owner, cells.NEXT, 1)
        if job < _read(owner, cells.END):
            if seat == leader:
                _add(progress, TAKEN, members)
            return int(job)
        _write(seat, cells.STRETCHES_DONE, done + 1)
    if seat == leader and members > 1:
        _write(board, cells.OPEN, 0)
        turn = 0
        while _read(board, cells.INSIDE):
            turn = _wait(board, turn)
    return -1


@kernel
def serve(seat: int, recess: int) -> None:
    """Take part in the leader's kernels, until none comes or the board's count of recesses has moved on."""
    board, last, turn = _read(seat, cells.BOARD), 0, 0
    while turn < PATIENCE and _read(board, cells.RECESSES) == recess:
        launch = _read(board, cells.OPEN)
        if launch == 0 or launch == last:
            turn = _wait(board, turn)
            continue
        _add(board, cells.INSIDE, 1)
        # Had the leader left before it could see this member inside, the arguments would be gone.
        if _read(board, cells.OPEN) == launch and seat < _leader(board) + _read(board, cells.MEMBERS) * SEAT_BYTES:
            _call(_read(board, cells.FUNCTION), _read(board, cells.ARGUMENTS), seat)
            turn = 0
        _add(board, cells.INSIDE, -1)
        last = launch


@inlined
def _ticks(seat: int) -> int:
    """The system writes seconds and nanoseconds, or on Windows one count."""
    at = seat + 8 * cells.TIME
    _call(_read(_read(seat, cells.BOARD), cells.CLOCK), at if MONOTONIC < 0 else MONOTONIC, at)
    return int(_read(at, 0) if MONOTONIC < 0 else _read(at, 0) * 10**9 + _read(at, 1))


@kernel
def lead(seat: int, seats: int, words: Array, blanks: Array, objects: Array, ends: Array, ticks: Array) -> None:
    """Point the blanks into the arrays whose ids are `objects`, and launch each command. Each group is timed."""
    for blank in range(len(blanks)):
        words[blanks[blank, 0]] = _read(objects[blanks[blank, 1]] + ADDRESS_FIELD, 0) + blanks[blank, 2]
    board, at, before = _read(seat, cells.BOARD), 0, _ticks(seat)
    notices, progress = indices_at(board, cells.ROW), indices_at(_read(board, cells.PROGRESS), 3)
    for group in range(len(ends)):
        while at < ends[group]:
            jobs = words[at + cells.OWN_JOBS]
            notices[cells.JOBS], notices[cells.MEMBERS] = jobs, max(min(seats, jobs), 1)
            progress[TAKEN], progress[TOTAL] = 0, jobs
            _call(words[at + cells.TASK], np.int64(words.ctypes.data) + 8 * (at + cells.HEADER), seat)
            at += words[at + cells.LENGTH]
        now = _ticks(seat)
        ticks[group], before = now - before, now


@inlined
def _room(seat: int, sizes: tuple[int, ...], number: int) -> int:
    address: int = _read(seat, cells.SCRATCH)
    for earlier in range(number):
        address += -(-sizes[earlier] // CACHE_LINE) * CACHE_LINE * 4
    return address


@inlined
def scratch(seat: int, sizes: tuple[int, ...], number: int) -> Pointer:
    """One of this member's own arrays. `sizes` are those that `share` was given, in floats."""
    return floats_at(_room(seat, sizes, number), sizes[number])


@inlined
def scratch_indices(seat: int, sizes: tuple[int, ...], number: int) -> Pointer:
    """An index takes the room of two floats."""
    return indices_at(_room(seat, sizes, number), sizes[number] // 2)


class _Jobs(types.SimpleIteratorType):  # type: ignore[misc]
    pass


class _JobsModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Jobs) -> None:
        super().__init__(manager, kind, INDEX)


def _next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    job = context.compile_internal(builder, _next_job, types.int64(types.int64), args)
    result.set_valid(builder.icmp_signed(">=", job, INDEX(0)))
    result.yield_(job)


extending.register_model(_Jobs)(_JobsModel)
extending.lower_builtin("iternext", _Jobs)(imputils.iternext_impl(imputils.RefType.UNTRACKED)(_next))


def _task(function: Any, packed: Any, order: list[int]) -> Any:
    """A function that calls the kernel with the leader's packed arguments, from another seat."""
    task = ir.Function(function.module, _TASK, f"{function.name}.task")
    task.linkage = "internal"
    builder = ir.IRBuilder(task.append_basic_block())
    record = builder.inttoptr(task.args[0], packed.as_pointer())
    shared = [builder.load(cgutils.gep_inbounds(builder, record, 0, order.index(at))) for at in sorted(order)]
    # Numba's first two arguments are for the result and for an exception.
    outcomes = [builder.bitcast(builder.alloca(INDEX, 2), each.type) for each in function.args[:2]]
    builder.call(function, [*outcomes, task.args[1], *shared])
    builder.ret_void()
    return task


@intrinsic
def take_jobs(_: Any, seat: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = builder.function.args[3:]
        pointers = [at for at, each in enumerate(given) if isinstance(each.type, ir.PointerType)]
        order = pointers + [at for at in range(len(given)) if at not in pointers]
        record = cgutils.alloca_once(builder, packed := ir.LiteralStructType([given[at].type for at in order]))
        for place, at in enumerate(order):
            builder.store(given[at], cgutils.gep_inbounds(builder, record, 0, place))
        words = context.get_abi_sizeof(packed) // 8
        assert cells.HEADER + words <= cells.LONGEST_COMMAND
        addresses = [builder.ptrtoint(each, INDEX) for each in (_task(builder.function, packed, order), record)]
        arguments = [args[0], *addresses, INDEX(len(pointers)), INDEX(words)]
        context.compile_internal(builder, _begin, types.void(*[types.int64] * 5), arguments)
        return args[0]

    return _Jobs("Jobs", types.int64)(types.int64), emit
