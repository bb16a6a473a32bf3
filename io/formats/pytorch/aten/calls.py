"""From calls of ATen's operators to nodes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netloupe.engine.model.graph import Node, ValueType, check_node_count
from netloupe.engine.model.names import UniqueNames
from netloupe.io.errors import WRONG_FORM
from netloupe.io.formats.pytorch.aten import numbers, strides
from netloupe.io.formats.pytorch.aten.emitter import Emitter, TypedLowering, operand_of, shaped
from netloupe.io.formats.pytorch.aten.memory import Memory, Value, ViewStep
from netloupe.io.formats.pytorch.aten.operands import FLOAT, Operand, leaves
from netloupe.io.formats.pytorch.aten.rules import rule_of
from netloupe.io.formats.pytorch.aten.table import AtenRule
from netloupe.io.lowering.builder import CannotLower

Scope = tuple[str, ...]
IGNORED = ("layout", "device", "pin_memory", "non_blocking", "requires_grad")


@dataclass(frozen=True)
class Declared:
    """What a file says of one of a node's results."""

    name: str
    type: ValueType
    is_number: bool = False


@dataclass
class Draft:
    """A node in the making."""

    name: str
    op: str
    scope: Scope
    emit: Emitter
    inputs: list[str]
    attributes: dict[str, Any]


def mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, list | tuple):
        return (list if isinstance(nested, list) else tuple)(mapped(change, each) for each in nested)
    return change(nested)


class Calls:
    """`taken` are the names that inputs and weights will have."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.nodes: list[Node] = []
        """Of the graph or body that is being made."""
        self.problems: list[Node] = []
        self.types: dict[str, ValueType] = {}
        self._names, self._node_names, self._memory = UniqueNames(taken), UniqueNames(), Memory()
        self._fixed: set[str] = set()
        self._inferred: dict[str, Sequence[ValueType | None]] = {}
        self._count = 0

    def call(
        self,
        op: str,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any] = {},
        scope: Scope = (),
        *,
        name: str = "",
        declared: Sequence[Declared] | None = None,
    ) -> Any:
        """With `declared` results, it gives a list with a `Value` for each, even for numbers that are known."""
        keywords = {key: each for key, each in keywords.items() if key not in IGNORED}
        rule, form = rule_of(op)
        given = [mapped(lambda each: self._read(each, scope), each) for each in arguments]
        named = {key: mapped(lambda each: self._read(each, scope), each) for key, each in keywords.items()}
        titles = [*(rule.parameters if rule else ()), *(f"argument {place}" for place in range(len(given)))]
        draft = self._draft(op, scope, name, dict(zip(titles, given, strict=False)) | named)
        draft.emit.declared = [operand_of("", each.type).known_shape for each in declared or ()]
        target = arguments[0] if arguments and isinstance(arguments[0], Value) else None
        try:
            if (found := numbers.folded(op, given, named)) is None:
                if rule is None:
                    raise CannotLower(f"the operator '{op}' is not implemented")
                found = rule.function(draft.emit, *given, **named)
            if form == "in place" and target:
                self._write(draft, target, given[0], found, rule, given[1:], named, declared)
                return target if declared is None else [target][: len(declared)]
            return self._results(draft, target if form == "plain" else None, found, rule, given, named, declared)
        except CannotLower as error:
            problem = str(error)
        except WRONG_FORM as error:
            problem = f"'{op}' is not implemented for these arguments ({str(error).rpartition('() ')[2]:.120})"
        if form == "in place" and target:
            return self._refuse_write(draft, problem, target, declared)
        return self._refuse(draft, problem, declared, target.dtype if target else FLOAT)

    def refuse(
        self,
        op: str,
        problem: str,
        arguments: Sequence[Any] = (),
        scope: Scope = (),
        *,
        name: str = "",
        declared: Sequence[Declared] | None = None,
    ) -> Any:
        """A node that shows, and at which a run stops."""
        given = {
            f"argument {k}": mapped(lambda each: self._read(each, scope), each) for k, each in enumerate(arguments)
        }
        return self._refuse(self._draft(op, scope, name, given), problem, declared, FLOAT)

    def _read(self, value: Any, scope: Scope = ()) -> Any:
        if not isinstance(value, Value):
            return value
        if writer := self._memory.doubtful.pop(value.storage, None):
            problem = f"whether the write of '{writer}' reaches this tensor depends on a branch, a loop or free sizes"
            self._refuse_write(self._draft("alias", scope, "", {}), problem, value, None)
        if (current := self._memory.current(value)) is None:
            draft = self._draft(value.steps[-1].op, scope, "", {})
            [current] = self._finish(draft, [self._memory.derive(draft.emit, value)])
            self._memory.remember(value, current := replace(value.first, name=current.name))
        return current

    def _draft(self, op: str, scope: Scope, name: str, arguments: Mapping[str, Any]) -> Draft:
        name = name or ".".join((*scope, op.partition(".")[0]))
        inputs = [each.name for each in leaves(dict(arguments)) if isinstance(each, Operand)]
        shown = {key: _shown(each) for key, each in arguments.items() if not _only_operands(each)}
        return Draft(name, op, scope, Emitter(TypedLowering(name, self._names, self._inferred)), inputs, shown)

    def _finish(
        self, draft: Draft, results: Sequence[Operand], names: Sequence[str] = (), problem: str | None = None
    ) -> list[Operand]:
        """Adds the node, and gives its results under their final names."""
        self._count += 1
        check_node_count(self._count)
        name = self._node_names.fresh(draft.name)
        usual = [name] if len(results) == 1 else [f"{name}:{place}" for place in range(len(results))]
        outputs = tuple(map(self._names.fresh, (*names, *usual[len(names) :])))
        lowering = () if problem else draft.emit.lowering.finish([*map(draft.emit.name, results)], outputs)
        own = {"", *(each for primitive in lowering for each in (*primitive.outputs, *primitive.captured.values()))}
        own.update(draft.inputs)
        more = dict.fromkeys(each for primitive in lowering for each in primitive.inputs if each not in own)
        node = Node(name, draft.op, (*draft.inputs, *more), outputs, draft.attributes, lowering, problem, draft.scope)
        self.nodes.append(node)
        self.problems += [node] * bool(problem)
        self._fixed.update(draft.emit.fixed)
        found = [replace(each, name=output) for each, output in zip(results, outputs, strict=True)]
        self.types |= {each.name: ValueType(each.dtype, each.known_shape) for each in found}
        return found

    def _results(
        self,
        draft: Draft,
        viewed: Value | None,
        found: Any,
        rule: AtenRule | None,
        given: Sequence[Any],
        named: Mapping[str, Any],
        declared: Sequence[Declared] | None,
    ) -> Any:
        flat = list(leaves(found))
        if declared is not None:
            if len(flat) < len(declared):
                raise CannotLower(f"the file gives it {len(declared)} outputs, but the operator has {len(flat)}")
            flat = [_as_declared(draft.emit, each, told) for each, told in zip(flat, declared, strict=False)]
        places = [place for place, each in enumerate(flat) if isinstance(each, Operand)]
        names = [declared[place].name for place in places] if declared else []
        made = self._finish(draft, [flat[place] for place in places], names) if places else []
        for place, each in zip(places, made, strict=True):
            if each.view and each.view != "perhaps" and viewed and rule:
                step = _step(draft, each, rule, given[1:], named, place, viewed)
                flat[place] = Value(replace(each, view=None), viewed.storage, step)
                self._memory.remember(flat[place], each)
                continue
            if rule and rule.keeps_layout and each.strides is None and isinstance(given[0], Operand):
                each = replace(each, strides=strides.like(given[0], each.known_shape))
            flat[place] = self._memory.new(replace(each, strides=None) if each.view else each)
            if each.view and viewed:
                viewed.storage.may_be(flat[place].storage)
        remaining = iter(flat)
        return flat if declared is not None else mapped(lambda _: next(remaining), found)

    def _write(
        self,
        draft: Draft,
        target: Value,
        old: Operand,
        new: Operand,
        rule: AtenRule | None,
        others: Sequence[Any],
        named: Mapping[str, Any],
        declared: Sequence[Declared] | None,
    ) -> None:
        names = [each.name for each in declared or ()][:1]
        if new.view and rule:  # Such as `unsqueeze_`, which changes the handle and not the storage.
            if target.storage not in self._memory.contents.maps[0] and new.view != "same":
                raise CannotLower("it changes the shape of a tensor from outside its branch or loop")
            [new] = self._finish(draft, [new], names)
            target.last_step = _step(draft, new, rule, others, named, 0, target)
            target.first = replace(new, view=None)
            self._memory.remember(target, new)
            return
        new = replace(old, name=draft.emit.cast(new, old.dtype).name)
        contents = self._memory.after_write(draft.emit, target, new)
        made = self._finish(draft, [new] if contents is new else [new, contents], names)
        self._memory.store(target.storage, made[-1].name)
        self._memory.remember(target, made[0])

    def _refuse(self, draft: Draft, problem: str, declared: Sequence[Declared] | None, dtype: Any) -> Any:
        results = [operand_of(each.name, each.type, is_number=each.is_number) for each in declared or ()]
        made = self._finish(draft, results or [Operand("", dtype, None)], [each.name for each in results], problem)
        values = [*map(self._memory.new, made)]
        return values[0] if declared is None else values[: len(declared)]

    def _refuse_write(self, draft: Draft, problem: str, target: Value, declared: Sequence[Declared] | None) -> Any:
        """The node gives the whole storage, so that nothing that reads it runs without the write."""
        contents = self._memory.contents[target.storage]
        draft.inputs += [contents.name] * (contents.name not in draft.inputs)
        self._memory.store(target.storage, self._finish(draft, [contents], (), problem)[0].name)
        return target if declared is None else [target] * len(declared)


def _step(
    draft: Draft,
    result: Operand,
    rule: AtenRule,
    others: Sequence[Any],
    named: Mapping[str, Any],
    place: int,
    of: Value,
) -> ViewStep:
    declared = draft.emit.declared

    def derive(emit: Emitter, x: Operand) -> Operand:
        emit.declared = declared
        found: Operand = list(leaves(rule.function(emit, x, *others, **named)))[place]
        return replace(found, known_shape=result.known_shape)

    assert result.view
    return ViewStep(draft.op, result.view, derive, of.last_step)


def _as_declared(emit: Emitter, result: Any, declared: Declared) -> Any:
    dtype, shape = declared.type.dtype, declared.type.shape
    if result is None or dtype is None:
        return result
    cast: Operand = emit.cast(result, dtype)
    if shape is None:
        return cast
    if cast.known_shape is not None and cast.rank != len(shape):
        raise CannotLower(f"the file gives its result {len(shape)} axes, but its arguments give it {cast.rank}")
    sizes = [size if isinstance(size, int) else None for size in shape]
    return replace(shaped(cast, sizes), is_number=declared.is_number)


def _only_operands(argument: Any) -> bool:
    return all(each is None or isinstance(each, Operand) for each in leaves(argument))


def _shown(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return tuple(map(_shown, argument))
    if isinstance(argument, Operand | np.dtype):
        return argument.name
    return argument if isinstance(argument, int | float | str) else str(argument)
