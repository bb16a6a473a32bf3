"""Follows a file's code, statement by statement. What is known is worked out, and the rest becomes nodes."""

import ast
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.script import limits
from netloupe.io.formats.pytorch.script.code import ROOT, Class, Code, dotted, dotted_head, text_of
from netloupe.io.formats.pytorch.script.control_flow import ControlFlowBuilder, Variables
from netloupe.io.formats.pytorch.script.heap import Heap
from netloupe.io.formats.pytorch.script.operators import Operators
from netloupe.io.formats.pytorch.script.tensors import Tensors
from netloupe.io.formats.pytorch.script.values import (
    UNDEFINED,
    Boxed,
    Closure,
    Device,
    EnumMember,
    Instance,
    Maybe,
    ScriptNamedTuple,
    Spread,
    Stop,
    is_number,
    is_tensor,
    record,
)

RESULT = "(result)"
NAMES = {"inf": math.inf, "nan": math.nan}
CASTS = {"int": "Int", "float": "Float", "bool": "Bool", "number": "ScalarImplicit"}
BUILT_IN = {**CASTS, "print": "Print", **{name: name for name in ("str", "len", "sorted", "list", "dict")}}
OWN_NAMESPACES = ("torch", "ops.prim", "ops.aten", "aten", "prim")
MOST_UNROLLED = 2000
"""Of nodes. The remaining turns of a loop are then left to a Loop node, if one can take them."""


class Interpreter:
    def __init__(self, code: Code, tensors: Tensors, budget: limits.Budget) -> None:
        self.code, self.constants = code, list[Any]()
        self.place: tuple[object, ...] = ()
        """The module and the statement that it has come to."""
        self.stops_at_problem = False
        self._tensors, self._budget, self._heap, self._depth = tensors, budget, Heap(budget), 0
        self._operators = Operators(tensors, self._heap, budget)
        self._flow = ControlFlowBuilder(tensors, self._heap, budget)

    def call(self, function: Closure, arguments: Sequence[Any], keywords: Mapping[str, Any] = {}) -> Any:
        signature, owner = function.definition.args, function.owner
        names, given = [each.arg for each in signature.args], [owner, *arguments] if owner else arguments
        variables = dict(zip(names, given, strict=False)) | dict(keywords)
        for name, default in zip(names[::-1], signature.defaults[::-1], strict=False):
            if name not in variables:
                variables[name] = self.value(default, {})
        if len(given) > len(names) or variables.keys() != set(names):
            raise Stop(function.definition.name, "it is called with other arguments than it takes")
        for each in signature.args:
            variables[each.arg] = self.as_declared(variables[each.arg], each.annotation)
        variables, outer = {**function.around, **variables}, self._tensors.scope
        if owner and owner.scope is not None:
            self._tensors.scope = owner.scope
        try:
            self._block(function.definition.body, variables)
        except Stop as stop:
            stop.scope = self._tensors.scope if stop.scope is None else stop.scope
            raise
        finally:
            self._tensors.scope = outer
        return variables.get(RESULT)

    def as_declared(self, value: Any, kind: ast.expr | None) -> Any:
        """A pickle has a named tuple as a plain one."""
        if type(value) is tuple and (named := self.code.class_named(dotted(kind))):
            return record(tuple(named.fields), value)
        return value

    def _enter(self) -> None:
        self._depth += 1
        if self._depth > limits.MAX_DEPTH:
            raise limits.too_deep()

    def _block(self, statements: Sequence[ast.stmt], variables: Variables) -> None:
        self._enter()
        try:
            for statement in statements:
                if RESULT in variables:
                    raise Stop("return", "the code goes on after a return")
                self._budget.spend()
                self.place = self._tensors.scope, statement
                self._statement(statement, variables)
                if self.stops_at_problem and (problems := self._tensors.builder.problems):
                    raise Stop(problems[0].op, problems[0].problem or "")
        finally:
            self._depth -= 1

    def _statement(self, statement: ast.stmt, variables: Variables) -> None:
        match statement:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.value(value, variables), variables)
            case ast.Expr(value):
                self.value(value, variables)
            case ast.Return(result):
                variables[RESULT] = result and self.value(result, variables)
            case ast.If(test, body, orelse):
                if isinstance(condition := self._truth(test, variables), Value):
                    self._flow.branch(condition, variables, [partial(self._block, each) for each in (body, orelse)])
                else:
                    self._block(body if condition else orelse, variables)
            case ast.For(ast.Name(counter), ast.Call(ast.Name("range"), [count], []), body, []):
                if not is_number(trips := self.value(count, variables)):
                    raise Stop("Loop", "the number of its turns is no number")
                self._loop(counter, trips, None, body, variables)
            case ast.While(test, body, []):
                self._loop("", None, test, body, variables)
            case ast.With([ast.withitem(context, target)], body):
                manager = self.value(context, variables)
                entered = self._invoke(self._attribute(manager, "__enter__"), [], {})
                if target:
                    self._assign(target, entered, variables)
                self._block(body, variables)
                self._invoke(self._attribute(manager, "__exit__"), [None] * 3, {})
            case ast.Delete([ast.Subscript(container, key)]):
                self._operators.call("Delete", [self.value(container, variables), self.value(key, variables)])
            case ast.FunctionDef(name):
                self._budget.spend(len(variables))
                variables[name] = Closure(statement, None, dict(variables))
            case ast.Pass():
                pass
            case _:
                raise _foreign(statement)

    def _truth(self, test: ast.expr, variables: Variables) -> Any:
        if not isinstance(found := self.value(test, variables), bool | Value):
            raise Stop("If", "its condition is no truth value")
        return found

    def _loop(
        self, counter: str, trips: Any, test: ast.expr | None, body: Sequence[ast.stmt], variables: Variables
    ) -> None:
        """It is unrolled for as long as it is known to go on."""
        done, nodes, is_long = 0, len(self._tensors.builder.nodes), False

        def turn(number: Any, own: Variables) -> Any:
            before = len(own)
            own[counter] = self._operators.call("add", [number, done]) if done and isinstance(number, Value) else number
            self._block(body, own)
            self._budget.spend()
            if RESULT in own:
                raise Stop("return", "it returns from within a loop")
            while len(own) > before:  # Those of the body itself.
                own.popitem()
            return test is None or self._truth(test, own)

        goes_on = test is None or self._truth(test, variables)
        while goes_on is not False and not (isinstance(trips, int | float) and done >= trips):
            if isinstance(trips, Value) or isinstance(goes_on, Value):
                return self._flow.loop(trips, goes_on, variables, turn)
            if not is_long and (is_long := len(self._tensors.builder.nodes) - nodes > MOST_UNROLLED):
                try:
                    return self._flow.loop(trips and trips - done, goes_on, variables, turn)
                except Stop:
                    pass
            goes_on = turn(done, variables)
            done += 1
        return None

    def _assign(self, target: ast.expr, value: Any, variables: Variables) -> None:
        self._budget.spend()
        match target:
            case ast.Name(name):
                variables[name] = value
            case ast.Tuple(targets):
                if isinstance(value, Value) and self._tensors.builder.problems:
                    value = [value] * len(targets)  # How many results an unknown operator has is seen only here.
                if not isinstance(value, list | tuple):
                    raise Stop("ListUnpack", "it unpacks something that is no list")
                if value and isinstance(value[0], Spread):
                    value = self._operators.unpacked(value, len(targets))
                if len(value) != len(targets):
                    raise Stop("ListUnpack", f"it expects {len(targets)} values, and there are {len(value)}")
                for each, item in zip(targets, tuple(value), strict=True):
                    self._assign(each, item, variables)
            case ast.Attribute(owner, name):
                self._set(self.value(owner, variables), name, value)
            case _:
                raise _foreign(target)

    def _set(self, owner: Any, name: str, value: Any) -> None:
        if not isinstance(owner, Instance):
            raise Stop("SetAttr", f"it sets '{name}' of something that is no object")
        self._heap.changing(owner.attributes)
        owner.attributes[name] = value

    def value(self, node: ast.expr, variables: Variables) -> Any:
        self._budget.spend()
        if type(node) is ast.Name and node.id in variables:
            return variables[node.id]
        self._enter()
        try:
            return self._value(node, variables)
        finally:
            self._depth -= 1

    def _value(self, node: ast.expr, variables: Variables) -> Any:
        match node:
            case ast.Call():
                return self._call(node, variables)
            case ast.Constant(str(text)):
                return text_of(text)
            case ast.Constant(None | int() | float() as constant) if (
                not isinstance(constant, int) or constant <= 1 << 63
            ):
                return constant
            case ast.Attribute(owner, name):
                if (path := dotted(node)).partition(".")[0] in (ROOT, "CONSTANTS") and path.partition(".")[
                    0
                ] not in variables:
                    return self._global(path)
                return self._attribute(self.value(owner, variables), name)
            case ast.List(items):
                return self._heap.made([self.value(each, variables) for each in items])
            case ast.Tuple(items):
                return tuple(self.value(each, variables) for each in items)
            case ast.Dict(keys, values) if all(keys):
                pairs = [
                    [self.value(each, variables) for each in pair if each] for pair in zip(keys, values, strict=True)
                ]
                return self._operators.call("dict", [pairs])
            case ast.Subscript(container, ast.Slice(start, end, step)):
                bounds = [each and self.value(each, variables) for each in (start, end, step)]
                return self._operators.call("slice", [self.value(container, variables), *bounds])
            case ast.Subscript(container, key):
                return self._operators.call("__getitem__", [self.value(each, variables) for each in (container, key)])
            case ast.UnaryOp(ast.USub(), operand):
                return self._operators.call("neg", [self.value(operand, variables)])
            case ast.Name(name) if name in NAMES:
                return NAMES[name]
        raise _foreign(node)

    def _global(self, path: str) -> Any:
        if (number := path.removeprefix("CONSTANTS.c")).isdecimal() and int(number[:9]) < len(self.constants):
            found = self.constants[int(number[:9])]
            return Boxed(found.held) if isinstance(found, Boxed) else found
        if definition := self.code.find(path):
            return definition if isinstance(definition, Class) else Closure(definition)
        owner, _, name = path.rpartition(".")
        if (kind := self.code.class_named(owner)) and kind.base == "Enum" and name in kind.constants:
            return EnumMember(name, self.value(kind.constants[name], {}))
        raise Stop("call", f"the code names '{path:.200}', which the file does not define")

    def _attribute(self, owner: Any, name: str) -> Any:
        match owner:
            case Instance() if name in owner.attributes:
                if isinstance(found := owner.attributes[name], Stop):
                    raise found
                return found
            case Instance(kind) if name in kind.methods:
                return Closure(kind.methods[name], owner)
            case Instance(kind) if name in kind.constants:
                return self.value(kind.constants[name], {})
            case ScriptNamedTuple() if name in owner.fields[: len(owner)]:
                return owner[owner.fields.index(name)]
            case EnumMember() if name in ("name", "value"):
                return getattr(owner, name)
        raise Stop("GetAttr", f"it reads the attribute '{name:.200}', which is not there")

    def _call(self, node: ast.Call, variables: Variables) -> Any:
        path = dotted(node.func)
        path = "" if path.partition(".")[0] in variables else path
        match path, node.args:
            case ("annotate" | "unchecked_cast", [kind, operand]):
                value, head = self.value(operand, variables), dotted_head(kind)
                if path == "annotate" and head in CASTS and is_tensor(value):
                    return self._operators.call(CASTS[head], [value])
                value = value.held if isinstance(value, Maybe) and head != "Optional" else value
                return self.as_declared(value, kind)
            case (_, []) if isinstance(node.func, ast.Attribute) and node.func.attr == "tolist":
                return self._operators.call("tolist", [self.value(node.func.value, variables)])
            case ("uninitialized", [_]):
                return UNDEFINED
            case ("isinstance", [operand, kind]):
                return self._is_instance(self.value(operand, variables), kind)
            case (_, [ast.Attribute() as named]) if path.endswith(".__new__"):
                if isinstance(made := self._global(dotted(named)), Class):
                    return Instance(made, None, self._heap.made({}))
        arguments = [self.value(each, variables) for each in node.args]
        keywords = {each.arg or "": self.value(each.value, variables) for each in node.keywords}
        namespace, _, op = path.rpartition(".")
        match path, *arguments:
            case ("getattr", owner, str(name)):
                return self._attribute(owner, name)
            case ("setattr", owner, str(name), value):
                return self._set(owner, name, value)
            case ("fork" | "awaitable", function, *rest):
                return self._invoke(function, rest, keywords)
            case ("torch.wait", result):
                return result
        if namespace in OWN_NAMESPACES or path in BUILT_IN:
            return self._operators.call(BUILT_IN.get(path, op), arguments, keywords)
        if namespace.startswith("ops."):
            known = [each for each in arguments if not isinstance(each, Instance | Stop)]
            return self._tensors.call(f"{namespace[4:]}::{op}", *known, **keywords)
        return self._invoke(self.value(node.func, variables), arguments, keywords)

    def _invoke(self, callee: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if isinstance(callee, Class) and callee.base == "NamedTuple":
            return record(tuple(callee.fields), arguments)
        if not isinstance(callee, Closure):
            raise Stop("call", "it calls something that is no function")
        return self.call(callee, arguments, keywords)

    def _is_instance(self, value: Any, kind: ast.expr) -> bool:
        """Containers are judged by their first item, as all their items have one type."""
        self._budget.spend()
        if isinstance(value, Maybe):
            raise Stop("isinstance", "only a run can tell whether this value is None")
        inner = kind.slice if isinstance(kind, ast.Subscript) else None
        kinds = inner.elts if isinstance(inner, ast.Tuple) else [inner] if inner else []
        match "Union" if isinstance(kind, ast.Tuple) else dotted_head(kind), value:
            case ("Union" | "Optional" as head, _):
                choices = kind.elts if isinstance(kind, ast.Tuple) else kinds
                return (value is None and head == "Optional") or any(self._is_instance(value, k) for k in choices)
            case ("List" | "list", list(items)):
                firsts = [each.sequence if isinstance(each, Spread) else each for each in items[:1]]
                return all(map(self._is_instance, firsts, kinds))
            case ("Tuple" | "tuple", tuple(items)):
                return not inner or (len(items) == len(kinds) and all(map(self._is_instance, items, kinds)))
            case ("Dict" | "dict", dict(entries)):
                return all(map(self._is_instance, next(iter(entries.items()), ()), kinds))
            case (head, Instance(own)):
                return head == own.name
            case (head, Value(is_number=True)):
                return head in ("number", {"b": "bool", "i": "int"}.get(value.dtype.kind, "float"))
            case (head, _):
                own_name = (
                    "Tensor" if is_tensor(value) else "Device" if isinstance(value, Device) else type(value).__name__
                )
                return head in (own_name, "Any") or (head == "number" and is_number(value))
        return False


def _foreign(node: ast.AST) -> Stop:
    where = f"line {getattr(node, 'lineno', 0)} of its code"
    return Stop(type(node).__name__, f"{where} is not TorchScript as PyTorch writes it")
