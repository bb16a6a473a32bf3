"""Runs a traced program on the pool, with broadcasting. The result lies in memory as the first whole input does."""

import math
from collections.abc import Sequence
from functools import lru_cache

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.blocks import Walk, copy_block, locate, steps_of
from netloupe.engine.kernels.elementwise.instructions import WIDTH, execute
from netloupe.engine.kernels.elementwise.tracing import FLOAT, MOST_ARRAYS, Program
from netloupe.engine.kernels.layout import JOB_ELEMENTS, SMALLEST_FOR_KERNELS, arranged
from netloupe.engine.kernels.simd import Pointer, inlined, kernel, scratch, scratch_indices, take_jobs
from netloupe.engine.kernels.tallies import Tally, deliver, tally_for, wants_streaming
from netloupe.engine.kernels.workers import share

BLOCK = 1024
PITCH = BLOCK + 48
"""Blocks that lay a multiple of 4 kB apart would be taken for the same address, and their loads held up."""
Layout = tuple[tuple[int, ...], tuple[int, ...]]


def interpret(program: Program, shape: tuple[int, ...], inputs: Sequence[Array]) -> Array:
    walk, order, crosswise = _plan(shape, tuple([(each.shape, each.strides) for each in inputs]))
    if crosswise:
        padded = (each[(None,) * (len(shape) - each.ndim)] for each in inputs)
        return interpret(program, shape, [arranged(x, order) if at in crosswise else x for at, x in enumerate(padded)])
    result = buffers.empty(shape, FLOAT, order)
    arrays = (*inputs, result, *[None] * (MOST_ARRAYS - len(inputs) - 1))
    job_blocks, rooms = JOB_ELEMENTS // (walk.rows * walk.length), (program.places * PITCH, 8 * MOST_ARRAYS)
    streams = wants_streaming(result.size) and (walk.rows == 1 or walk.steps[-1, -2].item() == walk.length)
    tally = tally_for(result, jobs := -(-walk.blocks // job_blocks), streams)
    share(_interpret, jobs, program, walk, job_blocks, arrays, tally, scratch=rooms, blind=True, in_place=True)
    return result


@lru_cache(maxsize=4096)
def _plan(shape: tuple[int, ...], inputs: tuple[Layout, ...]) -> tuple[Walk, tuple[int, ...], list[int]]:
    """And the inputs that lie crosswise and are read many times over. It pays to turn those first."""
    steps = [steps_of(shape, *each) for each in inputs]
    whole = (each for each in steps if all(step or size == 1 for step, size in zip(each, shape, strict=True)))
    leading = next(whole, [0] * len(shape))
    order = tuple(sorted(range(len(shape)), key=lambda axis: -abs(leading[axis]) if shape[axis] > 1 else float("-inf")))
    own = steps_of(shape, shape, buffers.dense_strides(shape, 4, order))
    crosswise = [
        place
        for place, (sizes, _) in enumerate(inputs)
        if SMALLEST_FOR_KERNELS <= math.prod(sizes) <= math.prod(shape) // 4 and abs(steps[place][order[-1]]) > 1
    ]
    return Walk.of(shape, [*steps, own], BLOCK, WIDTH), order, crosswise


@inlined
def _operand(
    place: int, program: Program, arrays: tuple[Pointer, ...], offsets: Pointer, in_place: Pointer, blocks: Pointer
) -> tuple[Pointer, int]:
    if place < 0:
        return program.constants + (-1 - place) * WIDTH, 0
    if place < MOST_ARRAYS and in_place[place]:
        return arrays[place] + offsets[place], -1
    return blocks + place * PITCH, -1


@kernel
def _interpret(
    seat: int,
    sizes: tuple[int, int],
    program: Program,
    walk: Walk,
    job_blocks: int,
    arrays: tuple[Pointer, ...],
    tally: Tally,
) -> None:
    blocks, offsets, steps, code = scratch(seat, sizes, 0), scratch_indices(seat, sizes, 1), walk.steps, program.code
    # What an input's block holds is remembered, so that one which is broadcast is copied once.
    in_place, held_offsets, held_sizes = offsets + MOST_ARRAYS, offsets + 2 * MOST_ARRAYS, offsets + 3 * MOST_ARRAYS
    last = program.inputs
    for array in range(MOST_ARRAYS):
        held_sizes[array] = 0
    for job in take_jobs(seat):
        for block in range(job * job_blocks, min((job + 1) * job_blocks, walk.blocks)):
            rows, length = locate(walk, block, offsets)
            count = rows * length
            for array in range(len(steps)):
                row_step, step, offset = steps[array, -2], steps[array, -1], offsets[array]
                in_place[array] = int(count % WIDTH == 0 and step == 1 and (rows == 1 or row_step == length))
                is_held = held_offsets[array] == offset and held_sizes[array] == rows * BLOCK + length
                if array < last and not in_place[array] and not is_held:
                    copy_block(blocks + array * PITCH, length, arrays[array] + offset, row_step, step, rows, length)
                    held_offsets[array], held_sizes[array] = offset, rows * BLOCK + length
            if tally.streams:
                in_place[last] = 0
            for line in range(len(code)):
                execute(
                    code[line, 0],
                    count,
                    _operand(code[line, 1], program, arrays, offsets, in_place, blocks)[0],
                    _operand(code[line, 2], program, arrays, offsets, in_place, blocks),
                    _operand(code[line, 3], program, arrays, offsets, in_place, blocks),
                    _operand(code[line, 4], program, arrays, offsets, in_place, blocks),
                )
            made, target = _operand(last, program, arrays, offsets, in_place, blocks)[0], arrays[last] + offsets[last]
            # A small operand is in the cache, and it is the room for the result that is not.
            deliver(tally, job, made, count, target, (arrays[0] + offsets[0] if tally.streams else target) + count)
            if not (in_place[last] or tally.streams):
                copy_block(target, steps[last, -2], made, length, 1, rows, length)
