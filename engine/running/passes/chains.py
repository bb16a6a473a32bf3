"""Makes one pass over memory of any chain of elementwise calls, forward or backward, by tracing them together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from netloupe.engine.arrays import Array, Shape
from netloupe.engine.errors import NetloupeError
from netloupe.engine.model.keys import Key
from netloupe.engine.operators.traits import Traits
from netloupe.engine.running.passes.facts import Facts
from netloupe.engine.running.steps import Call, varying

if TYPE_CHECKING:
    from netloupe.engine.kernels.elementwise.tracing import Program

LONGEST, FEWEST_ELEMENTS = 32, 256


def fuse_chains(calls: Sequence[Call], facts: Facts) -> list[Call]:
    from netloupe.engine.kernels.elementwise.tracing import MOST_ARRAYS

    changing, readers = varying(calls, facts.given), defaultdict[Key, set[Call]](set)
    for call in calls:
        for key in call.reads:
            readers[key].add(call)
    links = {call.writes[0]: call for call in calls if _is_link(call, facts) and call.writes[0] in changing}
    links = {key: call for key, call in links.items() if _traced([call], facts)}
    order, replaced = {call: number for number, call in enumerate(calls)}, dict[Call, list[Call]]()
    for last in (call for call in reversed(links.values()) if call not in replaced):
        chain, shape = [last], facts.floats(last.writes[0].name)
        pending = set(last.reads)
        while len(chain) < LONGEST and (near := [key for key in pending if key in links]):
            pending.remove(key := max(near, key=lambda key: order[links[key]]))
            is_inner = readers[key].issubset(chain) and key not in facts.wanted and key not in facts.given
            if (
                is_inner
                and facts.floats(key.name) == shape
                and len(_operands([links[key], *chain], facts)) < MOST_ARRAYS
            ):
                chain.insert(0, links[key])
                pending.update(links[key].reads)
        if (traced := _traced(chain, facts)) and traced[0] and shape:
            fused = Call(
                last.name,
                last.op,
                partial(_interpret, traced[0], shape),
                traced[1],
                last.writes,
                traits=Traits(replayable=True),
            )
            replaced |= {call: [] for call in chain} | {last: [fused]}
    return [each for call in calls for each in replaced.get(call, [call])]


def _is_link(call: Call, facts: Facts) -> bool:
    if not (call.traits.elementwise and call.traits.computes and len(call.writes) == 1):
        return False
    shapes = [facts.floats(key.name) for key in (*call.writes, *call.reads)]
    return call.is_ours and None not in shapes and math.prod(shapes[0] or ()) >= FEWEST_ELEMENTS


def _operands(chain: Sequence[Call], facts: Facts) -> list[Key]:
    """What it reads from outside, but for known numbers."""
    made, read = {call.writes[0] for call in chain}, dict.fromkeys(key for call in chain for key in call.reads)
    return [key for key in read if key not in made and (key.kind != "value" or facts.number(key.name) is None)]


def _traced(chain: Sequence[Call], facts: Facts) -> tuple["Program | None", tuple[Key, ...]] | None:
    """No program if the chain only hands an operand on."""
    from netloupe.engine.kernels.elementwise.tracing import Program, Traced, Untraceable

    operands = {key: Traced(facts.floats(key.name) or ()) for key in _operands(chain, facts)}
    values: dict[Key | None, Any] = {None: None, **operands}  # type: ignore[dict-item]
    try:
        for call in chain:
            inputs = [
                values[key] if key in values or not key else facts.inference.value(key.name) for key in call.inputs
            ]
            values[call.writes[0]] = result = call.function(*inputs)[call.outputs.index(call.writes[0])]
        program = Program.of(list(operands.values()), result)
    except (Untraceable, NetloupeError, ValueError, TypeError):
        return None
    return None if any(result is each for each in operands.values()) else program, tuple(operands)


def _interpret(program: "Program", shape: Shape, *arrays: Array) -> list[Array]:
    from netloupe.engine.kernels.elementwise.interpreter import interpret

    return [interpret(program, shape, arrays)]
