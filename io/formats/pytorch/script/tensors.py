"""Calls of ATen's operators, as TorchScript's code makes them."""

from collections.abc import Mapping, Sequence
from typing import Any

from netloupe.engine import Tensor, ValueType
from netloupe.engine.arrays import is_float
from netloupe.io.formats.pytorch.aten.calls import Scope
from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.aten.rules import rule_of
from netloupe.io.formats.pytorch.script.builder import ScriptBuilder
from netloupe.io.formats.pytorch.script.demands import Demands
from netloupe.io.formats.pytorch.script.limits import CALL_STEPS, Budget
from netloupe.io.formats.pytorch.script.values import CPU, Boxed, EnumMember, Spread, Stop, Weight, is_number, is_tensor

ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "floor_divide", "remainder", "pow", "neg"}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
TO_NUMBER = {"Int": int, "Float": float, "Bool": bool, "item": None, "ScalarImplicit": None}
FACTS = {
    "device": CPU,
    "layout": 0,
    "is_cpu": True,
    **dict.fromkeys(
        ("is_cuda", "is_meta", "is_mps", "is_xpu", "is_nested", "is_sparse", "is_quantized", "is_mkldnn"), False
    ),
    "is_complex": False,
    "requires_grad": True,  # Any value may be differentiated, so code must keep off its paths for inference alone.
}
"""What holds for every tensor."""
LEARNED = ("weight", "bias", "params", "w_ih", "w_hh", "b_ih", "b_hh")


class Tensors:
    def __init__(self, builder: ScriptBuilder, tensors: Mapping[str, Tensor], budget: Budget, version: int) -> None:
        self.builder, self.demands = builder, Demands(builder)
        self.scope: Scope = ()
        """Of the module whose code is being followed."""
        self.has_gradients = True
        self.learned: set[str] = set()
        """The weights that are a layer's `weight` or `bias`, which is all that tells a frozen file's parameters."""
        self._tensors, self._budget, self._version = tensors, budget, version

    def operand(self, value: Any) -> Any:
        """As the builder takes it."""
        self._budget.spend()
        match value:
            case Weight(name):
                if name not in self._tensors:
                    raise Stop("GetAttr", f"it reads the tensor '{name}', which the model does not have")
                return self.builder.weight(name, ValueType(self._tensors[name].dtype, self._tensors[name].shape))
            case Boxed(held):
                return self.builder.call("NumToTensor", [held], scope=self.scope) if is_number(held) else held
            case list() | tuple():
                return [*map(self.operand, value)]
            case EnumMember(_, held):
                return self.operand(held)
            case None | int() | float() | str() | Value():
                return value
            case Spread():
                raise Stop("list", "it needs the items of a list whose length only a run can tell")
        raise Stop("call", "it gives an operator an object that is no tensor, number or list")

    def call(self, op: str, *arguments: Any, **keywords: Any) -> Any:
        self._budget.spend(CALL_STEPS)
        if op in FACTS and len(arguments) == 1 and is_tensor(arguments[0]):
            return FACTS[op]
        if op == "NumToTensor" and len(arguments) == 1 and is_number(arguments[0]):
            return Boxed(arguments[0])
        if any(isinstance(each, Boxed) and is_number(each.held) for each in arguments):
            return self._on_boxed(op, arguments, keywords)
        return self._call(op, arguments, keywords)

    def _on_boxed(self, op: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Arithmetic on sizes stays that of numbers, which is done at once if they are known."""
        plain, first = op.removesuffix("_"), arguments[0]
        held = [each.held if isinstance(each, Boxed) else each for each in arguments]
        if op in TO_NUMBER or op == "detach":
            kept = TO_NUMBER.get(op) is None or (
                op == "Int" and isinstance(held[0], Value) and held[0].dtype == "int64"
            )
            return first if op == "detach" else held[0] if kept else self._call(op, held, {})
        if plain in ARITHMETIC | COMPARISONS and all(map(is_number, held)):
            if plain == "floor_divide" or (plain == "div" and keywords == {"rounding_mode": "floor"}):
                plain, keywords = "floordiv", {}
            if plain == "div" and keywords == {"rounding_mode": "trunc"} and {*map(type, held)} == {int} and held[1]:
                result = abs(held[0]) // abs(held[1]) * (1 if held[0] * held[1] >= 0 else -1)
            else:
                result = self._call(plain, held, keywords)
            if op.endswith("_") and isinstance(first, Boxed):
                first.held = result
                return first
            return Boxed(result)
        if op.endswith("_") and not op.endswith("__") and isinstance(first, Boxed):
            first.held = self.operand(first)
        elif plain in ARITHMETIC | COMPARISONS:
            return self._call(op, held, keywords)
        return self._call(op, arguments, keywords)

    def _call(self, op: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        given, named = self.operand(list(arguments)), {key: self.operand(each) for key, each in keywords.items()}
        if named.get("out") is not None:
            target = named.pop("out")
            return self._call("copy_", [target, self._call(op, given, named)], {})
        if self._version < 4 and op in ("div", "div_") and any(map(is_tensor, given)) and all(map(_is_whole, given)):
            named["rounding_mode"] = "trunc"
        rule, form = rule_of(op)
        for role, each in zip(rule.parameters if rule else (), arguments, strict=False):
            if role in LEARNED:
                self.learned.update(
                    w.name for w in (each if isinstance(each, list) else [each]) if isinstance(w, Weight)
                )
        self.demands.check(op, given)
        if op == "squeeze" and len(given) == 1 and not named and None in (getattr(given[0], "shape", None) or ()):
            return self.builder.squeezed(given[0], self.scope)
        if pieces := self._pieces(op, given, named):
            return [Spread(pieces)]
        result = self.builder.call(op, given, named, self.scope)
        if rule is None and self.builder.problems:
            self.builder.unknown.add(self.builder.problems[-1].name)
        return result if self.has_gradients or form == "in place" else self._detached(result)

    def _pieces(self, op: str, given: Sequence[Any], named: Mapping[str, Any]) -> Value | None:
        """A sequence, if only a run can tell how many pieces a tensor is cut into."""
        match op, *given:
            case ("unbind", Value(shape=tuple(shape)) as x, *rest):
                size = None
            case ("split", Value(shape=tuple(shape)) as x, int() | Value() as size, *rest):
                pass
            case _:
                return None
        dim = named.get("dim", rest[0] if rest else 0)
        is_free = isinstance(dim, int) and -len(shape) <= dim < len(shape) and shape[dim] is None
        return self.builder.pieces(op, x, size, dim, self.scope) if is_free or isinstance(size, Value) else None

    def _detached(self, result: Any) -> Any:
        if isinstance(result, list | tuple):
            return type(result)(map(self._detached, result))
        is_smooth = isinstance(result, Value) and not result.is_number and is_float(result.dtype)
        return self.builder.call("detach", [result], scope=self.scope) if is_smooth else result


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, Value) and not is_float(value.dtype))
