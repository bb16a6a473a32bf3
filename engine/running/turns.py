"""The calls of a control-flow primitive. Each takes all its turns in one go, or gives one to step through."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from netloupe.engine.cancellation import Control, current_control
from netloupe.engine.errors import NodeError
from netloupe.engine.kernels.settings import settings
from netloupe.engine.memory import available_memory, free_text, size_text
from netloupe.engine.model.graph import UNKNOWN, Graph, Primitive
from netloupe.engine.model.keys import Key
from netloupe.engine.model.sequences import is_tensor
from netloupe.engine.operators.control_flow import GROWTH, kind_of, misfit
from netloupe.engine.operators.differentiability import gradient_paths
from netloupe.engine.operators.sequences import zero_gradient
from netloupe.engine.running.alterations import Alterations
from netloupe.engine.running.bodies import Arrays, Body, Plan, seed_of
from netloupe.engine.running.checkpoints import Checkpoints, State
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.program import Program
from netloupe.engine.running.room import LEAST_ROOM, current_room

TURNS_BETWEEN_REPORTS, MAX_TURNS = 256, 1_000_000


@dataclass(frozen=True)
class TurnId:
    """One turn of one body."""

    node: str
    body: str
    turn: int | None
    """From 0, as a loop's own counter. None in a branch."""

    def __str__(self) -> str:
        return f"{self.body if self.turn is None else f'turn {self.turn:,}'} of '{self.node}'"


@dataclass(frozen=True, eq=False)
class Turn:
    """All that it takes to step through one."""

    place: TurnId
    executor: Executor
    program: Program
    given: Arrays
    alterations: Alterations

    @property
    def graph(self) -> Graph:
        return self.executor.graph


class Turns(ABC):
    """Those of one call, in the order in which it takes them."""

    @abstractmethod
    def place(self, index: int) -> TurnId | None:
        """None if there are not so many."""

    @abstractmethod
    def turn(self, index: int) -> Turn:
        """One that has a `place`."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def outputs(self) -> Sequence[Any]: ...


class TurnTaker(ABC):
    """The function of a `Call`."""

    @abstractmethod
    def turns(self, operands: Sequence[Any], budget: int) -> Turns: ...


class Forward(TurnTaker):
    def __init__(self, name: str, op: str, primitive: Primitive) -> None:
        kind = kind_of(primitive)
        assert kind
        self.name, self.op, self.primitive, self.kind = name, op, primitive, kind
        self.alterations: Alterations = primitive.attributes.get("alterations") or Alterations()
        self._bodies: dict[str, Body] = {}

    @cached_property
    def misfit(self) -> str | None:
        return misfit(self.primitive)

    def body(self, name: str) -> Body:
        if name not in self._bodies:
            graph = self.primitive.bodies[name]
            self._bodies[name] = Body(graph, self.kind.parameters(self.primitive), self.alterations)
        return self._bodies[name]

    def turns(self, operands: Sequence[Any], budget: int) -> "ForwardTurns":
        if self.misfit:
            raise NodeError(self.name, self.op, f"{self.misfit}.")
        return ForwardTurns(self, operands, budget)

    def __call__(self, *operands: Any) -> Sequence[Any]:
        """It keeps no checkpoints."""
        return self.turns(operands, 0).outputs()


class Backward(TurnTaker):
    """Given the operands and then a gradient or None for each output, it gives those of the operands in `places`."""

    def __init__(self, forward: Forward, places: Sequence[int]) -> None:
        self.forward, self.places = forward, places

    def turns(self, operands: Sequence[Any], budget: int) -> "BackwardTurns":
        count = len(self.forward.primitive.inputs)
        forward = self.forward.turns(operands[:count], budget // 2)
        return BackwardTurns(forward, operands[count:], self.places, budget // 2)

    def __call__(self, *operands: Any) -> Sequence[Any]:
        """It keeps checkpoints of the states, and none of the gradients."""
        count, room = len(self.forward.primitive.inputs), current_room()
        budget = room.half if self.forward.kind.repeats else 0
        with room.take(budget).applied():
            forward = self.forward.turns(operands[:count], budget)
        return BackwardTurns(forward, operands[count:], self.places, 0).outputs()


class ForwardTurns(Turns):
    def __init__(self, call: Forward, operands: Sequence[Any], budget: int) -> None:
        primitive = call.primitive
        self.call, self.operands, own = call, operands, len(primitive.operands)
        self.flow = call.kind(*operands[:own], **primitive.attributes)
        self.body, self.carried = call.body(self.flow.body), call.kind.carried(primitive)
        self.captured: Arrays = dict(zip(map(Key, primitive.captured), operands[own:], strict=True))
        self._first = [self.flow.operands[place] for place in self.carried]
        self._states = Checkpoints(self._first, budget)
        self._invariants: dict[Plan, Arrays] = {}
        self._room = self._inner_room = current_room()
        self._first_nbytes = 0

    def place(self, index: int) -> TurnId | None:
        state = self._states.before(index, self._advance)
        return self.place_of(index) if state is not None and self.flow.goes_on(index, state) else None

    def place_of(self, turn: int) -> TurnId:
        return TurnId(self.call.name, self.flow.body, turn if self.flow.repeats else None)

    def turn(self, index: int) -> Turn:
        return self.turn_of(self.body.forward, index, self.arguments_of(index))

    def turn_of(self, plan: Plan, turn: int, given: Arrays) -> Turn:
        program = plan.program_for(seed_of(self.captured, turn))
        return Turn(self.place_of(turn), plan.executor, program, self.captured | given, self.call.alterations)

    def count(self) -> int:
        return self._states.count(self._advance) if self.carried else int(self.flow.most)

    def outputs(self) -> Sequence[Any]:
        flow, state, turn, gathered = self.flow, self._first, 0, 0
        self._check_turns(0 if flow.may_end_early else flow.most)
        stacked = self.body.results[len(state) : flow.hidden + len(self.call.primitive.outputs)]
        gatherers = [flow.gatherer() for _ in stacked]
        while flow.goes_on(turn, state):
            results = self.results(self.body.forward, turn, self._arguments(turn, state))
            state, pieces = results[: len(state)], results[len(state) : len(state) + len(stacked)]
            gathered += _nbytes(pieces)
            self._hold(turn, state, gathered + gathered // GROWTH)
            for gatherer, piece in zip(gatherers, pieces, strict=True):
                gatherer.append(piece)
            turn += 1
        declared = [self.body.graph.types.get(key.name, UNKNOWN) for key in stacked]
        return [*state[flow.hidden :], *map(flow.gathered, range(len(stacked)), gatherers, declared)]

    def arguments_of(self, turn: int) -> Arrays:
        return self._arguments(turn, (self._states.before(turn, self._advance) or ()) if self.carried else ())

    def _arguments(self, turn: int, state: State) -> Arrays:
        return {
            key: state[place - self.carried.start] if place in self.carried else self.flow.argument(place, turn)
            for place, key in enumerate(self.body.parameters)
        }

    def results(self, plan: Plan, turn: int, given: Arrays) -> list[Any]:
        with self._in_turn(turn) as control, self._inner_room.applied():
            if plan not in self._invariants:
                self._invariants[plan] = plan.invariants(self.captured, control)
            return plan.results(self._invariants[plan] | given, seed_of(self.captured, turn), control)

    def _advance(self, turn: int, state: State) -> State | None:
        if not self.flow.goes_on(turn, state):
            return None
        if state:
            state = self.results(self.body.forward, turn, self._arguments(turn, state))[: len(state)]
            self._hold(turn, state, 0)
        return state

    def _check_turns(self, count: float) -> None:
        if count > MAX_TURNS:
            raise NodeError(
                self.call.name, self.call.op, f"it takes more than {MAX_TURNS:,} turns, which is the limit."
            )

    def _hold(self, turn: int, state: State, gathered: int) -> None:
        """What grows with the turns must fit the budget. One turn's results are allowed, as any node's are."""
        if not turn:
            self._first_nbytes = _nbytes(state)
        elif (held := gathered + max(0, _nbytes(state) - self._first_nbytes)) > LEAST_ROOM:
            most, limit = self._limit
            if held > most:
                reason = f"in turn {turn:,}, what it gathers would outgrow {limit}."
                raise NodeError(self.call.name, self.call.op, reason)
            self._inner_room = self._room.take(held)

    @cached_property
    def _limit(self) -> tuple[int, str]:
        """In bytes, and in words."""
        left, free = self._room.left, available_memory()
        if left > free // 2:
            return free // 2, f"half of the memory that is left: {free_text(free)}"
        return left, f"the {size_text(left)} that the memory budget leaves it"

    @contextmanager
    def _in_turn(self, turn: int) -> Iterator[Control]:
        (control := current_control()).check()
        self._check_turns(turn + 1)
        if turn and not turn % TURNS_BETWEEN_REPORTS:
            control.activity = f"{self.call.name}, turn {turn:,}"
        try:
            yield control
        except NodeError as error:
            where = f"turn {turn:,}" if self.flow.repeats else self.flow.body
            reason = f"in {where}, at node '{error.node}' ({error.op}): {error.reason}"
            raise NodeError(self.call.name, self.call.op, reason) from error
        methods = settings().methods
        methods[:] = dict.fromkeys(methods)  # Or the list would grow with the turns.


class BackwardTurns(Turns):
    """The last turn comes first. Each is run forward again from its state, so only states need be kept."""

    def __init__(self, forward: ForwardTurns, upstreams: Sequence[Any], places: Sequence[int], budget: int) -> None:
        self._forward, self._places, self._count = forward, places, forward.count()
        primitive, body, carried = forward.call.primitive, forward.body, forward.carried
        arriving = [*[None] * forward.flow.hidden, *upstreams, *[None] * len(carried)]
        self._last, self._stacked = arriving[: len(carried)], arriving[len(carried) :]
        own = len(primitive.operands)
        keys = dict(enumerate(body.parameters[:own])) | dict(enumerate(forward.captured, own))
        self._keys = {place: keys[place] for place in places}
        paths = gradient_paths(primitive)
        moved = (place for k, place in enumerate(carried) if not paths[k].isdisjoint(places))
        self._sources = frozenset((*self._keys.values(), *(body.parameters[place] for place in moved)))
        self._gradients = Checkpoints(self._last, budget)

    def place(self, index: int) -> TurnId | None:
        return self._forward.place_of(self._count - 1 - index) if index < self._count else None

    def turn(self, index: int) -> Turn:
        state = self._gradients.before(index, lambda index, state: self._take(index, state)[0])
        return self._forward.turn_of(*self._prepared(index, state or ()))

    def count(self) -> int:
        return self._count

    def outputs(self) -> Sequence[Any]:
        forward, state, totals = self._forward, self._last, dict[int, Any]()
        for index in range(self._count):
            state, found = self._take(index, state)
            for place, key in self._keys.items():
                if place in forward.carried or (gradient := found.get(key.name)) is None:
                    continue
                if key in forward.captured:
                    totals[place] = _sum(totals.get(place), gradient, is_own=self._count > 1)
                else:
                    turn = self._count - 1 - index
                    totals[place] = forward.flow.add_gradient(totals.get(place), place, turn, gradient)
        totals |= dict(zip(forward.carried, state, strict=True))
        return [zero_gradient(forward.operands[at]) if totals.get(at) is None else totals[at] for at in self._places]

    def _prepared(self, index: int, state: State) -> tuple[Plan, int, Arrays]:
        forward, body, turn = self._forward, self._forward.body, self._count - 1 - index
        pieces = (None if each is None else forward.flow.piece(k, each, turn) for k, each in enumerate(self._stacked))
        arriving = {place: each for place, each in enumerate((*state, *pieces)) if each is not None}
        given = forward.arguments_of(turn) | {body.upstream(place): each for place, each in arriving.items()}
        return body.backward(tuple(arriving), self._sources), turn, given

    def _take(self, index: int, state: State) -> tuple[list[Any], dict[str, Any]]:
        """The gradients of the state before the turn, and all that it gives."""
        forward, (plan, turn, given) = self._forward, self._prepared(index, state)
        found = {key.name: each for key, each in zip(plan.wanted, forward.results(plan, turn, given), strict=True)}
        return [found.get(forward.body.parameters[place].name) for place in forward.carried], found


def _nbytes(values: Sequence[Any]) -> int:
    return sum(each.nbytes for each in values if each is not None)


def _sum(total: Any, gradient: Any, is_own: bool) -> Any:
    """With `is_own`, the first is copied, so that the others can be added in place."""
    if total is None:
        return np.array(gradient) if is_own and is_tensor(gradient) else gradient
    total += gradient
    return total
