"""Has the parts of a Concat made where they belong in its result, so that joining them copies nothing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from netloupe.engine.arrays import Array, Shape
from netloupe.engine.model.keys import Key
from netloupe.engine.operators.traits import Traits
from netloupe.engine.running.passes.epilogues import Fused
from netloupe.engine.running.passes.facts import Facts, is_built_in
from netloupe.engine.running.steps import Call, varying

Slot = tuple[Key, int, tuple[slice, ...]]
"""The key of the outermost Concat's memory, the axis, and the index of a value in it."""


def join_in_place(calls: Sequence[Call], facts: Facts) -> list[Call]:
    places, rooms, changing = dict[Key, Slot](), dict[Key, Call](), varying(calls, facts.given)
    replaced: dict[Call, list[Call]] = {}
    # From the end, so that a Concat which is part of another lies inside that one.
    for call in reversed(calls):
        if len(call.outputs) != 1 or (key := call.writes[0]) not in changing or not (shape := facts.floats(key.name)):
            continue
        place = places.get(key)
        if (axis := _joining_axis(call, facts)) is not None:
            if not place or place[1] != axis:
                place = Key(key.name, "inner", "room for"), axis, (*[slice(None)] * axis, slice(0, shape[axis]))
                # As if random, since each run needs memory of its own.
                rooms[place[0]] = Call(
                    call.name, call.op, partial(_room, shape, axis), (), place[:1], traits=Traits(random=True)
                )
            room, _, (*before, whole) = place
            start = whole.start
            for part in call.reads:
                end = start + (facts.shape(part.name) or shape)[axis]
                if part.name not in facts.pinned:
                    places.setdefault(part, (room, axis, (*before, slice(start, end))))
                start = end
            function = partial(_join, place[2], axis)
            replaced[call] = [
                Call(
                    call.name,
                    call.op,
                    function,
                    (room, *call.inputs),
                    call.outputs,
                    traits=Traits(view=True, replayable=True),
                )
            ]
        elif place and (fused := _as_fused(call, facts)) and fused.axis == place[1]:
            *first, last = [call] if fused is call.function else fused.as_calls()
            write, filters = partial(_write, fused, place[2]), last.traits.filters
            traits = replace(last.traits, view=True, filters=None if filters is None else filters + 1)
            replaced[call] = [*first, replace(last, function=write, inputs=(place[0], *last.inputs), traits=traits)]
    found = []
    for each in (each for call in calls for each in replaced.get(call, [call])):
        found += [*(rooms.pop(key) for key in each.reads if key in rooms), each]
    return found


def _as_fused(call: Call, facts: Facts) -> Fused | None:
    return call.function if isinstance(call.function, Fused) else Fused.of(call, facts)


def _joining_axis(call: Call, facts: Facts) -> int | None:
    """Of a Concat of floats, if kernels can write its parts: by channel or along the rows."""
    if not (call.primitive and call.primitive.op == "Concat" and is_built_in(call)):
        return None
    shape, *parts = (facts.floats(key.name) for key in (*call.writes, *call.reads))
    if not (shape and all(shape) and all(parts)):
        return None
    return axis if (axis := call.primitive.attributes["axis"] % len(shape)) in (1, len(shape) - 1) else None


def _room(shape: Shape, axis: int) -> tuple[Array]:
    from netloupe.engine.kernels.layout import result_rows

    return (result_rows(shape, axis)[0],)


def _write(fused: Fused, index: tuple[slice, ...], room: Array, *arrays: Any) -> Sequence[Array]:
    return fused(*arrays, into=room[index])


def _join(index: tuple[slice, ...], axis: int, room: Array, *parts: Array) -> tuple[Array]:
    from netloupe.engine.kernels.layout import join

    join(result := room[index], parts, axis)
    return (result,)
