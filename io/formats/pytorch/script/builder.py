"""What TorchScript needs of a graph besides calls: bodies that are made before their node, and lists of tensors."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from onnx.helper import np_dtype_to_tensor_dtype

from netloupe.engine.model.graph import UNKNOWN, Graph, GraphSource, Node
from netloupe.io.formats.pytorch.aten.builder import GraphBuilder
from netloupe.io.formats.pytorch.aten.calls import Declared, Draft, Scope
from netloupe.io.formats.pytorch.aten.memory import Storage, Value
from netloupe.io.formats.pytorch.aten.operands import INT64, Operand
from netloupe.io.formats.pytorch.script.values import Spread, Stop
from netloupe.io.lowering.bodies import Body
from netloupe.io.lowering.builder import Lowering


class ScriptBuilder(GraphBuilder):
    def __init__(self, taken: Iterable[str]) -> None:
        super().__init__(taken)
        self.sequences: set[str] = set()
        self.packed: list[Storage] = []
        """Of the tensors that have been put into a sequence."""
        self.unknown: set[str] = set()
        """The nodes of unknown operators. They may have effects, so they stay even if nothing reads them."""

    @property
    def in_body(self) -> bool:
        return len(self._memory.contents.maps) > 1

    def written_outside(self) -> set[Storage]:
        """Those from outside the present body that it has written to."""
        return {each for each in self._memory.contents.maps[0] if each in self._memory.contents.parents}

    def sources(self, value: Value) -> set[str]:
        """All that it is computed from, bodies aside."""
        found = {value.first.name}
        for node in reversed(self.nodes):
            found.update(() if found.isdisjoint(node.outputs) else node.reads)
        return found

    def ending(self, op: str, problem: str, operands: Sequence[Value], scope: Scope) -> Value:
        """The node at which the code could not be followed. It comes after the last one, or else after the inputs."""
        made: Value = self.refuse(
            op, problem, [each for each in operands if each.storage in self._memory.contents], scope
        )
        last = self.nodes[-2].outputs[:1] if len(self.nodes) > 1 else tuple(self._inputs)
        self.nodes[-1] = replace(self.nodes[-1], inputs=self.nodes[-1].inputs or last)
        return made

    def is_changed(self, value: Value) -> bool:
        return self._memory.contents[value.storage].name != value.first.name

    def aside(self, work: Callable[[], object]) -> Callable[[], None]:
        """Keeps the nodes of `work` out of the graph. The function that it gives puts them where it is called."""
        outer, self.nodes = self.nodes, []
        try:
            with self._memory.body():
                work()
                nodes, contents, derived = self.nodes, self._memory.contents.maps[0], self._memory._derived.maps[0]
        finally:
            self.nodes = outer

        def place() -> None:
            self.nodes += nodes
            self._memory.contents.update(contents)
            self._memory._derived.update(derived)

        return place

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If it fails, the names that it took are free again."""
        names = [copy.copy(each) for each in (self._names, self._node_names)]
        for each in names:
            vars(each).update({part: copy.copy(held) for part, held in vars(each).items()})
        problems, sequences = len(self.problems), set(self.sequences)
        try:
            yield
        except Exception:
            (self._names, self._node_names), self.sequences = names, sequences
            del self.problems[problems:]
            raise

    def sequence(self, items: Sequence[Value | Spread], like: Value, scope: Scope) -> Value:
        """An empty one is of the type of `like`."""
        parts = [each.sequence if isinstance(each, Spread) else each for each in items]
        if any(isinstance(each, Spread) for each in items[1:]):
            raise Stop("extend", "it joins lists whose lengths only a run can tell")
        if len({(each.dtype, len(each.shape or ())) for each in parts}) > 1 or None in (each.shape for each in parts):
            raise Stop("append", "a list whose length only a run can tell holds tensors of different types or ranks")
        if len(items) == 1 and isinstance(items[0], Spread):
            return parts[0]
        operands = [self._read(each, scope) for each in parts]
        draft = self._draft("append" if items else "list", scope, "", {"items": operands})
        if not items:
            name = _untyped(draft, "SequenceEmpty", dtype=np_dtype_to_tensor_dtype(like.dtype))
        elif isinstance(items[0], Spread):
            name = operands[0].name
            for each in operands[1:]:
                name = _untyped(draft, "SequenceInsert", name, each.name)
        else:
            name = _untyped(draft, "SequenceConstruct", *(each.name for each in operands))
        sizes = zip(*(each.shape or () for each in parts or [like]), strict=True)
        shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
        made = self._made(draft, Operand(name, (parts or [like])[0].dtype, shape), parts)
        self.sequences.add(made.first.name)
        self.packed += [each.storage for each in parts]
        return made

    def pieces(self, op: str, x: Value, size: int | Value | None, dim: int, scope: Scope) -> Value:
        """`split`, or without a size `unbind`, along an axis whose size is free."""
        operand, each = self._read(x, scope), self._read(size, scope)
        draft, axis = self._draft(op, scope, "", {"self": operand, "split_size": each, "dim": dim}), operand.axis(dim)
        cut = [] if each is None else [draft.emit.cast(each, INT64).name]
        name = _untyped(draft, "SplitToSequence", operand.name, *cut, axis=axis, keepdims=len(cut))
        shape = (*operand.shape[:axis], *[None] * len(cut), *operand.shape[axis + 1 :])
        made = self._made(draft, Operand(name, operand.dtype, shape), [x])
        self.sequences.add(made.first.name)
        return made

    def squeezed(self, x: Value, scope: Scope) -> Value:
        """Without its axes of size 1, of which a free size may be one. What needs its rank then has a problem."""
        draft = self._draft("squeeze", scope, "", {"self": (operand := self._read(x, scope))})
        return self._made(draft, Operand(_untyped(draft, "Squeeze", operand.name), operand.dtype, None), [x])

    def length(self, sequence: Value, scope: Scope) -> Value:
        draft = self._draft("len", scope, "", {"list": (operand := self._read(sequence, scope))})
        return self._made(draft, Operand(_untyped(draft, "SequenceLength", operand.name), INT64, (), True))

    def item(self, sequence: Value, index: int | Value, scope: Scope) -> Value:
        operand, place = self._read(sequence, scope), self._read(index, scope)
        draft = self._draft("__getitem__", scope, "", {"list": operand, "index": place})
        name = _untyped(draft, "SequenceAt", operand.name, draft.emit.cast(place, INT64).name)
        return self._made(draft, Operand(name, operand.dtype, operand.known_shape), [sequence])

    def joined(self, op: str, sequence: Value, dim: int, scope: Scope) -> Value:
        """`cat` or `stack`."""
        operand, is_new = self._read(sequence, scope), int(op == "stack")
        draft, shape = self._draft(op, scope, "", {"tensors": operand, "dim": dim}), sequence.shape or ()
        if not (isinstance(dim, int) and -(rank := len(shape) + is_new) <= dim < rank):
            raise Stop(op, "its axis is out of range, or only a run can tell it")
        name = _untyped(draft, "ConcatFromSequence", operand.name, axis=(axis := dim % rank), new_axis=is_new)
        return self._made(draft, Operand(name, operand.dtype, (*shape[:axis], None, *shape[axis + 1 - is_new :])))

    def finished(self, outputs: Any, source: GraphSource, *, is_whole: bool) -> Graph:
        """A graph that is cut short keeps all its nodes, since what would have read them is missing."""
        graph = self.graph(outputs, source)
        nodes = self._needed(graph.nodes, graph.outputs.values()) if is_whole else graph.nodes
        read = {*graph.outputs.values(), *(name for node in nodes for name in node.reads)}
        loose = [node for node in nodes if node.name in self.unknown and read.isdisjoint(node.outputs)]
        names = {*read, *graph.inputs, *(name for node in nodes for name in node.outputs)} - self.sequences
        weights = tuple(name for name in graph.weights if name in read)
        return replace(
            graph,
            nodes=tuple(nodes),
            outputs={**graph.outputs, **{node.name: node.outputs[0] for node in loose if is_whole}},
            weights=weights,
            fixed=graph.fixed & {*weights},
            types={name: each for name, each in graph.types.items() if name in names},
        )

    def _needed(self, nodes: Sequence[Node], results: Iterable[str]) -> list[Node]:
        """Scripted code measures its tensors for checks and messages, which leave no trace in the graph."""
        needed, kept = set(results), []
        for node in reversed(nodes):
            if node.name in self.unknown or not needed.isdisjoint(node.outputs):
                needed.update(node.reads)
                kept.append(node)
        return kept[::-1]

    def _body(self, traced: Any, parameters: Sequence[Operand]) -> Body:
        traced.nodes = self._needed(traced.nodes, [each.name for each in traced.results])
        for name in self.sequences:
            self.types.pop(name, None)
        return super()._body(traced, parameters)

    def _refuse(self, draft: Draft, problem: str, declared: Sequence[Declared] | None, dtype: Any) -> Any:
        """Its result is taken to have the rank of its first operand, so that the rest of the graph can be shown."""
        shape = self.types.get(draft.inputs[0], UNKNOWN).shape if draft.inputs else None
        if declared is not None or shape is None:
            return super()._refuse(draft, problem, declared, dtype)
        return self._memory.new(self._finish(draft, [Operand("", dtype, (None,) * len(shape))], (), problem)[0])

    def _made(self, draft: Draft, result: Operand, sharing: Sequence[Value] = ()) -> Value:
        made = self._memory.new(self._finish(draft, [result])[0])
        for each in sharing:
            each.storage.perhaps_shared.append(made.storage)
            made.storage.perhaps_shared += [each.storage, *each.storage.perhaps_shared[:-1]]
        return made


def _untyped(draft: Draft, op: str, *inputs: str, **attributes: Any) -> str:
    """The emitter would infer its type as that of a tensor."""
    return Lowering.several(draft.emit.lowering, 1, op, *inputs, **attributes)[0]
