"""A graph's inputs, weights and outputs, and its branches and loops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from netloupe.engine.model.graph import Graph, GraphSource, Node, ValueType
from netloupe.io.errors import FormatError
from netloupe.io.formats.pytorch.aten.calls import Calls, Scope
from netloupe.io.formats.pytorch.aten.emitter import operand_of
from netloupe.io.formats.pytorch.aten.memory import Storage, Value
from netloupe.io.formats.pytorch.aten.operands import BOOL, INT64, Operand, Shape, dtype_of, leaves
from netloupe.io.lowering.bodies import Body, body_of

Result = Value | bool | int | float
Turn = Callable[[Value, list[Value]], tuple[Result, Sequence[Result]]]


@dataclass
class _Traced:
    """A body, before it is known which of the storages around it are among its results."""

    nodes: list[Node]
    results: list[Operand]
    storages: list[Storage | None]
    written: dict[Storage, Operand]


class GraphBuilder(Calls):
    def __init__(self, taken: Iterable[str] = ()) -> None:
        super().__init__(taken)
        self._inputs: list[str] = []
        self._weights: dict[str, Value] = {}

    def input(self, name: str, type: ValueType, *, is_number: bool = False) -> Value:
        self._names.fresh(name)
        self._inputs.append(name)
        self.types[name] = type
        return self._outermost(operand_of(name, type, is_number=is_number))

    def weight(self, name: str, type: ValueType, *, trainable: bool = True) -> Value:
        """The same name gives the same handle. Buffers and constants are not `trainable`."""
        if name not in self._weights:
            self._names.fresh(name)
            self.types[name], self._weights[name] = type, self._outermost(operand_of(name, type))
            self._fixed.update([name] * (not trainable))
        return self._weights[name]

    def graph(self, outputs: Any, source: GraphSource | None = None) -> Graph:
        """`outputs` may be nested in lists, tuples and dictionaries."""
        names = [self._operand(each).name for each in leaves(outputs) if isinstance(each, Result)]
        titled = {"output" if len(names) == 1 else f"output_{place}": name for place, name in enumerate(names)}
        weights, fixed = tuple(self._weights), frozenset(self._fixed & self._weights.keys())
        return Graph(tuple(self.nodes), tuple(self._inputs), titled, weights, fixed, self.types, source=source)

    def branch(
        self,
        condition: Result,
        then: Callable[[], Sequence[Result | None]],
        otherwise: Callable[[], Sequence[Result | None]],
        scope: Scope = (),
        *,
        op: str = "If",
        name: str = "",
    ) -> list[Value]:
        """Each function is called once, and gives as many results as the other. None is one that is never used."""
        test = self._operand(condition, scope)
        sides = [self._traced(each, scope) for each in (then, otherwise)]
        if len(sides[0].results) != len(sides[1].results):
            raise FormatError(f"the branches of '{name or op}' give different numbers of results")
        written = list(sides[0].written | sides[1].written)
        for side, other in (sides, sides[::-1]):
            for place, (mine, theirs) in enumerate(zip(side.results, other.results, strict=True)):
                if not mine.name:
                    side.results[place] = self._placeholder(side, theirs, scope)
        for side in sides:
            side.results += [side.written.get(each, self._memory.contents[each]) for each in written]
        if not sides[0].results:
            return []
        draft = self._draft(op, scope, name, {"condition": test})
        pairs = list(zip(sides[0].results, sides[1].results, strict=True))
        problem = "its branches give different types" if any(a.dtype != b.dtype for a, b in pairs) else None
        bodies = {"then_branch": self._body(sides[0], []), "else_branch": self._body(sides[1], [])}
        names = draft.emit.lowering.several(len(pairs), "If", draft.emit.cast(test, BOOL).name, **bodies)
        made = self._finish(draft, [_either(n, *pair) for n, pair in zip(names, pairs, strict=True)], (), problem)
        return self._adopted(made, written, zip(sides[0].storages, sides[1].storages, strict=True))

    def loop(
        self,
        trips: Result | None,
        condition: Result,
        state: Sequence[Result],
        body: Turn,
        scope: Scope = (),
        *,
        op: str = "Loop",
        name: str = "",
    ) -> list[Value]:
        """Gives the last state. `body` takes the turn and the state, and gives whether to go on, and the next state.

        It is called again whenever it turns out to change a size or to write to a tensor outside, so it must start
        afresh each time.
        """
        limit = None if trips is None else self._operand(trips, scope)
        test, first = self._operand(condition, scope), [self._operand(each, scope) for each in state]
        kinds, written, title = list(first), list[Storage](), name or ".".join((*scope, op))
        problems = len(self.problems)
        while True:
            counters = [Operand("", INT64, (), True), Operand("", BOOL, (), True)]
            carried = (*counters, *kinds, *(self._memory.contents[each] for each in written))
            parameters = [replace(each, name=self._names.fresh(f"{title}.state")) for each in carried]
            self.types |= {each.name: ValueType(each.dtype, each.known_shape) for each in parameters}
            doubtful = dict(self._memory.doubtful)
            traced = self._traced(partial(self._turn, body, state, parameters, written, scope), scope)
            wider = [_either(a.name, a, b) for a, b in zip(kinds, traced.results[1:], strict=True)]
            if [*traced.written] == written and all(
                a.known_shape == b.known_shape for a, b in zip(kinds, wider, strict=True)
            ):
                break
            kinds, self._memory.doubtful = wider, doubtful
            written += [each for each in traced.written if each not in written]
            del self.problems[problems:]
        changes = any(a.dtype != b.dtype for a, b in zip(kinds, traced.results[1:], strict=True))
        traced.results += traced.written.values()
        if not (first := [*first, *(self._memory.contents[each] for each in written)]):
            return []
        draft = self._draft(op, scope, name, {"trips": limit, "condition": test, "state": first})
        emit = draft.emit
        steering = "" if limit is None else emit.cast(limit, INT64).name, emit.cast(test, BOOL).name
        names = emit.lowering.several(
            len(first), "Loop", *steering, *map(emit.name, first), body=self._body(traced, parameters)
        )
        results = [replace(each, name=n) for each, n in zip(parameters[2:], names, strict=True)]
        made = self._finish(draft, results, (), "its state changes type between turns" if changes else None)
        starts = (each.storage if isinstance(each, Value) else None for each in state)
        return self._adopted(made, written, zip(starts, traced.storages[1:], strict=True))

    def _turn(
        self, body: Turn, state: Sequence[Result], parameters: list[Operand], written: list[Storage], scope: Scope
    ) -> Sequence[Result]:
        counter, _, *own = map(self._memory.new, parameters[: 2 + len(state)])
        self._memory.contents.update(zip(written, parameters[2 + len(state) :], strict=True))
        goes_on, following = body(counter, list(own))
        # A write to the state may also be one to the tensor that the state started as.
        for start, each in zip(state, own, strict=True):
            if isinstance(start, Value) and (now := self._memory.contents[each.storage].name) != each.first.name:
                self._memory.doubtful[start.storage] = now
        is_truth = not isinstance(goes_on, Value) or (goes_on.dtype == BOOL and goes_on.shape == ())
        return goes_on if is_truth else self.call("Bool", [goes_on], scope=scope), *following

    def _outermost(self, operand: Operand) -> Value:
        value = Value(operand, Storage())
        self._memory.contents.maps[-1][value.storage] = operand
        return value

    def _operand(self, value: Result, scope: Scope = ()) -> Operand:
        if isinstance(value, Value):
            found: Operand = self._read(value, scope)
            return found
        draft = self._draft("Constant", scope, "", {"value": value})
        return self._finish(draft, [replace(draft.emit.constant(value, dtype_of(value)), is_number=True)])[0]

    def _traced(self, function: Callable[[], Sequence[Result | None]], scope: Scope) -> _Traced:
        outer, self.nodes = self.nodes, []
        try:
            with self._memory.body() as written:
                found = function()
                results = [Operand("", BOOL, ()) if each is None else self._operand(each, scope) for each in found]
            storages = [each.storage if isinstance(each, Value) else None for each in found]
            return _Traced(self.nodes, results, storages, written)
        finally:
            self.nodes = outer

    def _placeholder(self, side: _Traced, like: Operand, scope: Scope) -> Operand:
        outer, self.nodes = self.nodes, side.nodes
        draft = self._draft("Uninitialized", scope, "", {})
        zeros = draft.emit.full([size or 0 for size in like.known_shape or ()], 0, like.dtype)
        [made], self.nodes = self._finish(draft, [replace(like, name=zeros.name)]), outer
        self.types[made.name] = ValueType(zeros.dtype, zeros.known_shape)
        return made

    def _body(self, traced: _Traced, parameters: Sequence[Operand]) -> Body:
        names, results = [each.name for each in parameters], [each.name for each in traced.results]
        return body_of(traced.nodes, names, results, self._weights, self.types)

    def _adopted(
        self, made: Sequence[Operand], written: Sequence[Storage], origins: Iterable[Sequence[Storage | None]]
    ) -> list[Value]:
        """The results of a node with bodies. Its last outputs are what it wrote to the storages around it."""
        count = len(made) - len(written)
        for storage, each in zip(written, made[count:], strict=True):
            self._memory.store(storage, each.name)
        values = [*map(self._memory.new, made[:count])]
        for value, storages in zip(values, origins, strict=True):
            for origin in storages:
                if origin is not None and origin in self._memory.contents:
                    origin.may_be(value.storage)
        return values


def _either(name: str, a: Operand, b: Operand) -> Operand:
    shape: Shape | None = None
    if a.known_shape is not None and b.known_shape is not None and a.rank == b.rank:
        shape = tuple(one if one == other else None for one, other in zip(a.shape, b.shape, strict=True))
    return Operand(name, a.dtype, shape, a.is_number and b.is_number)
