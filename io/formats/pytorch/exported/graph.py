"""Replays an exported program's nodes on the ATen table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from netloupe.engine import Graph, Tensor, ValueType
from netloupe.engine.model.graph import GraphSource
from netloupe.io.errors import FormatError
from netloupe.io.formats.pytorch.aten import views
from netloupe.io.formats.pytorch.aten.builder import GraphBuilder
from netloupe.io.formats.pytorch.aten.calls import Declared, Scope
from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.aten.operands import BOOL, DOUBLE, INT64, leaves
from netloupe.io.formats.pytorch.exported.schema import Json, element_type, stored_inputs, text, union

BY_PLACE = 1
UNUSED = re.compile(r"_unused_\d+$")
NUMBERS = {"as_sym_int": INT64, "as_sym_float": DOUBLE, "as_sym_bool": BOOL}
MEMORY_FORMATS = {1: views.CONTIGUOUS, 2: views.CHANNELS_LAST, 3: views.CHANNELS_LAST_3D, 4: views.PRESERVE}
OF_NUMBERS = {
    **{"truediv": "div", "mod": "remainder", "and_": "__and__", "or_": "__or__", "not_": "__not__", "pos": "alias"},
    **{"sym_not": "__not__", "sym_int": "Int", "sym_float": "Float", "sym_ite": "where", "_sym_sqrt": "sqrt"},
    **{"sym_max": "max", "sym_min": "min", "sym_sqrt": "sqrt"},
}
"""ATen's names for Python's functions, where they differ."""


def build_graph(source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
    document = source.document()
    graph, signature = document["graph_module"]["graph"], document["graph_module"]["signature"]
    stored = {each.place: each for each in stored_inputs(document)}
    builder = GraphBuilder([*tensors, *(each.name for each in stored.values())])
    frame, specs = _Frame(builder, graph, ()), [*map(union, signature["input_specs"])]
    users = [place for place, (kind, _) in enumerate(specs) if kind in ("user_input", "constant_input")]
    names = dict(zip(users, document["argument_names"], strict=False))
    arguments: list[Value | None] = []
    for place, (argument, (kind, _)) in enumerate(zip(graph["inputs"], specs, strict=True)):
        declared = next(frame.declared(argument), None)
        if declared and place in stored:
            name = text(document["tied"].get(stored[place].name, stored[place].name))
            arguments.append(builder.weight(name, declared.type, trainable=stored[place].is_parameter))
        elif declared and kind == "user_input":
            name = _input_name(declared.name, names.get(place, ""), tensors)
            arguments.append(builder.input(name, declared.type, is_number=declared.is_number))
        else:
            arguments.append(None)
    results = zip(frame.run(arguments), map(union, signature["output_specs"]), strict=True)
    built = builder.graph([each for each, (kind, _) in results if kind in ("user_output", "loss_output")], source)
    if not (titles := document.get("output_names")):
        return built
    return replace(built, outputs=dict(zip(map(text, titles), built.outputs.values(), strict=True)))


def _input_name(placeholder: str, argument: str, tensors: Mapping[str, Tensor]) -> str:
    """The graph has the arguments of `forward` in lower case, and those such as `input` with a number added."""
    name = argument if argument and placeholder in (argument.lower(), f"{argument.lower()}_1") else placeholder
    while name in tensors:
        name += "_input"
    return name


def _operator(target: str) -> str:
    if not target.startswith("torch.ops."):
        module, _, name = target.rpartition(".")
        return OF_NUMBERS.get(name, name) if module.partition(".")[0] in ("_operator", "math", "torch") else target
    namespace, _, name = target.removeprefix("torch.ops.").removesuffix(".default").partition(".")
    return name if namespace == "aten" else f"{namespace}::{name}"


def _size(size: Json) -> int | str | None:
    """An expression is SymPy's text, and is never evaluated."""
    kind, value = union(size)
    if kind == "as_int":
        return int(value) if value >= 0 else None
    return match[1] if (match := re.fullmatch(r"Symbol\('(\w+)'[^()]*\)", value["expr_str"])) else None


class _Frame:
    """A graph or a subgraph, which has names of its own."""

    def __init__(self, builder: GraphBuilder, graph: Json, scope: Scope) -> None:
        self._builder, self._graph, self._scope = builder, graph, scope
        self._values: dict[str, Any] = {}

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        for argument, value in zip(self._graph["inputs"], arguments, strict=True):
            self._values |= {each.name: value for each in self.declared(argument)}
        for node in self._graph["nodes"]:
            self._add(node)
        return [*map(self._argument, self._graph["outputs"])]

    def declared(self, argument: Json) -> Iterator[Declared]:
        kind, value = union(argument)
        if kind in ("as_tensor", "as_tensors"):
            for name in (text(each["name"]) for each in (value if kind == "as_tensors" else [value])):
                meta = self._graph["tensor_values"][name]
                yield Declared(name, ValueType(element_type(meta["dtype"]), tuple(map(_size, meta["sizes"]))))
        elif kind in NUMBERS and value.get("as_name"):
            yield Declared(text(value["as_name"]), ValueType(NUMBERS[kind], ()), is_number=True)

    def _argument(self, argument: Json) -> Any:
        kind, value = union(argument)
        match kind:
            case "as_tensor" | "as_name":
                if (name := value["name"] if isinstance(value, dict) else value) not in self._values:
                    raise FormatError(f"its graph reads '{name!s:.80}', which nothing provides")
                return self._values[name]
            case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
                return self._argument(value)
            case "as_float":
                return float(value)
            case "as_int" | "as_bool" | "as_string" | "as_int_lists":
                return value
            case "as_scalar_type":
                return element_type(value)
            case "as_memory_format":
                return MEMORY_FORMATS.get(value)
            case "as_graph":
                return value["graph"]
            case "as_none" | "as_device" | "as_layout":
                return None
        return [self._argument({kind[:-1]: each}) for each in value] if isinstance(value, list) else kind

    def _add(self, node: Json) -> None:
        op, declared = _operator(text(node["target"])), [each for out in node["outputs"] for each in self.declared(out)]
        # Such as a norm's statistics. They would only clutter the graph, and slow a step down.
        while (
            len(node["outputs"]) >= len(declared) > 1
            and not op.startswith("higher_order")
            and UNUSED.search(declared[-1].name)
        ):
            declared.pop()
        arguments, keywords = [], {}
        for place, each in enumerate(node["inputs"]):
            # Older files do not say how an argument was given.
            if each.get("kind") == BY_PLACE or not (place and each["name"] and "torch.ops." in node["target"]):
                arguments.append(self._argument(each["arg"]))
            else:
                keywords[each["name"]] = self._argument(each["arg"])
        scope = self._scope_of(node["metadata"]["nn_module_stack"])
        name = text(node.get("name") or (declared[0].name if declared else op))
        if op.startswith("higher_order::"):
            results = self._with_bodies(op.partition("::")[2], [*arguments, *keywords.values()], scope, name, declared)
        else:
            results = self._builder.call(op, arguments, keywords, scope, name=name, declared=declared)
        self._values |= {each.name: result for each, result in zip(declared, results, strict=True)}

    def _scope_of(self, stack: str) -> Scope:
        """Entries are `key,path,class`. A node without any lies where its subgraph does."""
        entries = [entry.split(",") for entry in stack.split(";")]
        path = next((entry[1] for entry in reversed(entries) if len(entry) > 2 and entry[1]), "")
        return tuple(filter(None, path.split("."))) or self._scope

    def _with_bodies(
        self, op: str, arguments: list[Any], scope: Scope, name: str, declared: list[Declared]
    ) -> list[Any]:
        builder = self._builder

        def run(graph: Json, operands: Sequence[Any]) -> list[Any]:
            return [each for each in leaves(_Frame(builder, graph, scope).run(operands)) if each is not None]

        call: list[Any] = [op, *arguments]
        match call:
            case "cond", predicate, then, otherwise, operands:
                sides = partial(run, then, operands), partial(run, otherwise, operands)
                return builder.branch(predicate, *sides, scope, op=op, name=name)
            case "while_loop", test, body, state, others:

                def turn(_: Value, carried: list[Value]) -> tuple[Value, list[Value]]:
                    following = run(body, [*carried, *others])
                    return run(test, [*following, *others])[0], following

                return builder.loop(None, run(test, [*state, *others])[0], state, turn, scope, op=op, name=name)
            case "wrap_with_set_grad_enabled", False, body, *operands:
                results = run(body, operands)
                return [
                    each
                    if each in operands or not isinstance(each, Value)
                    else builder.call("detach", [each], scope=scope)
                    for each in results
                ]
            case ("wrap_with_set_grad_enabled", _, body, *operands) | (
                "wrap_with_autocast",
                _,
                _,
                _,
                _,
                body,
                *operands,
            ):
                return run(body, operands)
        values = [each for each in leaves(arguments) if isinstance(each, Value)]
        problem = f"the operator 'higher_order.{op}' is not implemented"
        refused: list[Value] = builder.refuse(op, problem, values, scope, name=name, declared=declared)
        return refused
