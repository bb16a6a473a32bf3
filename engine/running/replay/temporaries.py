"""Values that would be evicted before a stretch is over get no arrays. They take turns in a few of its rooms."""

from collections.abc import Mapping
from dataclasses import replace

from netloupe.engine.kernels.commands import Command
from netloupe.engine.model.keys import Key
from netloupe.engine.running.replay.steps import Work

Place = tuple[int, int]
"""The number of a room, and how many bytes from its start."""


def with_temporaries(work: Work, lifetimes: Mapping[Key, range]) -> Work:
    """Without the values that have `lifetimes`, except where one that has none lies in the same room."""
    places = {number: (number, 0) for number in work.rooms}
    for number, view in work.views.items():
        if view.whole in places:
            room, offset = places[view.whole]
            places[number] = room, offset + view.offset
    in_room: dict[int, list[range | None]] = {room: [] for room in work.rooms}
    for key, (number, _) in work.values.items():
        if number in places:
            in_room[places[number][0]].append(lifetimes.get(key))
    temporary = {room: [*filter(None, each)] for room, each in in_room.items() if all(each)}

    overwritten = {}
    for room, keys in work.in_place.items():
        for key in keys:
            other, offset = places.get(work.values[key][0], (-1, 0))
            # Any other value in that room which is still to be read may lie otherwise.
            if (
                other in temporary
                and not offset
                and sum(each.stop >= lifetimes[key].stop for each in temporary[other]) == 1
            ):
                overwritten[room] = other
    shared = _shared_rooms({room: kind[0] for room, kind in work.rooms.items()}, temporary, overwritten)
    moved = {number: (shared[room], offset) for number, (room, offset) in places.items() if room in shared}
    return replace(
        work,
        rooms={room: kind for room, kind in work.rooms.items() if shared.get(room, room) == room},
        views={number: view for number, view in work.views.items() if number not in moved},
        values={key: value for key, value in work.values.items() if value[0] not in moved},
        commands=[_pointing_to(moved, command) for command in work.commands],
    )


def _shared_rooms(
    sizes: Mapping[int, int], temporary: Mapping[int, list[range]], overwritten: Mapping[int, int]
) -> dict[int, int]:
    """For each temporary room, the one used in its place: its operand's, the smallest that is free, or itself."""
    shared, free_from, kept = dict[int, int](), dict[int, int](), dict[int, int]()
    for room, size in sizes.items():
        chosen = shared[overwritten[room]] if room in overwritten else None
        if lifetimes := temporary.get(room):
            step = min(each.start for each in lifetimes)
            free = (each for each, end in free_from.items() if end <= step and sizes[each] >= size)
            shared[room] = min(free, key=sizes.__getitem__, default=room) if chosen is None else chosen
            free_from[shared[room]] = max(each.stop for each in lifetimes)
        elif chosen is not None and sizes[chosen] == size:
            kept[chosen] = room  # All that lay there before then lie in this one.
            del free_from[chosen]
    return {room: kept.get(other, other) for room, other in shared.items()}


def _pointing_to(moved: Mapping[int, Place], command: Command) -> Command:
    blanks = [
        (word, room, start + offset)
        for word, number, offset in command.blanks
        for room, start in [moved.get(number, (number, 0))]
    ]
    return command._replace(blanks=blanks)
