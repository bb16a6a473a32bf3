"""The arguments of `forward` as a graph's inputs. A tuple, a list or a dictionary gives one for each of its tensors."""

import ast
from collections.abc import Callable, Collection, Mapping
from itertools import count
from typing import Any

from netloupe.engine import ValueType
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.pytorch.script import limits
from netloupe.io.formats.pytorch.script.builder import ScriptBuilder
from netloupe.io.formats.pytorch.script.code import Code, dotted, dotted_head
from netloupe.io.formats.pytorch.script.values import Stop, record

NUMBERS = {"int": "int64", "float": "float64", "number": "float64", "bool": "bool"}
FIRST_GUESS = ValueType(DTYPES["float32"], (None, None))


class Inputs:
    """`types` are those that are declared or being tried. An argument with a default is an input only if it has one."""

    def __init__(
        self, builder: ScriptBuilder, code: Code, types: Mapping[str, ValueType], weights: Collection[str]
    ) -> None:
        self.tensors: dict[str, ValueType] = {}
        self.optional: list[str] = []
        self.traced: set[str] = set()
        """Those that have the type that they were traced with."""
        self._builder, self._code, self._types, self._weights = builder, code, types, weights
        self._names: set[str] = set()

    def arguments(self, forward: ast.FunctionDef, examples: list[Any]) -> dict[str, Any]:
        parameters, found = forward.args.args[1:], {}
        for place, each in enumerate(parameters):
            example = examples[place] if len(examples) == len(parameters) else None
            if place >= len(parameters) - len(forward.args.defaults):
                names = list[str]()
                try:
                    self._value(each.arg, each.annotation, example, lambda name, *_, names=names: names.append(name))
                except Stop:
                    continue
                if self._types.keys().isdisjoint(names):
                    self.optional += names
                    continue
            found[each.arg] = self._value(each.arg, each.annotation, example, self._input)
        return found

    def _value(self, name: str, kind: ast.expr | None, example: Any, leaf: Callable[..., Any]) -> Any:
        inner = kind.slice if isinstance(kind, ast.Subscript) else None
        kinds = inner.elts if isinstance(inner, ast.Tuple) else [inner]
        examples = dict(enumerate(example)) if isinstance(example, list) else example
        examples = examples if isinstance(examples, dict) else {}
        limits.check_inputs(len(self._names) + len(self.optional), name)

        def part(key: Any, kind: ast.expr | None, label: object = None) -> Any:
            return self._value(f"{name}_{label or key}", kind, examples.get(key), leaf)

        match dotted_head(kind):
            case "Tensor" | "int" | "float" | "bool" | "number" as head:
                while name in self._weights:
                    name += "_"
                return leaf(name, head, example)
            case "Optional":
                return self._value(name, inner, example, leaf)
            case "Tuple":
                return tuple(part(place, each) for place, each in enumerate(kinds))
            case "List":
                length = next(k for k in count(max(len(examples), 1)) if f"{name}_{k}" not in self._types)
                self.optional += [f"{name}_{length}"] * (leaf == self._input and not examples)
                return [part(place, inner) for place in range(length)]
            case "Dict" if examples:
                return {key: part(key, kinds[-1]) for key in examples}
        if (named := self._code.class_named(dotted(kind))) and named.base == "NamedTuple":
            items = [part(place, each, field) for place, (field, each) in enumerate(named.fields.items())]
            return record(tuple(named.fields), items)
        what = dotted_head(kind).rpartition(".")[2]
        raise Stop("forward", f"its argument '{name}' is a {what} without a default, which cannot be an input")

    def _input(self, name: str, head: str, example: Any) -> Any:
        if name in self._names:
            raise Stop("forward", f"two of its inputs would be called '{name}'")
        self._names.add(name)
        if head in NUMBERS:
            return self._builder.input(name, ValueType(DTYPES[NUMBERS[head]], ()), is_number=True)
        kind = self._types.get(name, FIRST_GUESS)
        dtype, _, rank = example.partition(" ") if isinstance(example, str) else ("", "", "")
        if name not in self._types and dtype in DTYPES and rank.isdecimal():
            kind = ValueType(DTYPES[dtype], (None,) * int(rank[:2]))
            self.traced.add(name)
        self.tensors[name] = kind
        return self._builder.input(name, kind)
