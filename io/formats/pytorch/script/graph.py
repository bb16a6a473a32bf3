"""From a document to a graph. The types of inputs that are not declared are found by trying them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from netloupe.engine import Graph, Tensor, ValueType
from netloupe.engine.arrays import DType, is_float
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FETCH_AGAIN, WRONG_FORM, FormatError
from netloupe.io.formats.pytorch.aten.memory import Value
from netloupe.io.formats.pytorch.script import limits
from netloupe.io.formats.pytorch.script.builder import ScriptBuilder
from netloupe.io.formats.pytorch.script.code import Code
from netloupe.io.formats.pytorch.script.demands import Misfit
from netloupe.io.formats.pytorch.script.inputs import Inputs
from netloupe.io.formats.pytorch.script.interpreter import Interpreter
from netloupe.io.formats.pytorch.script.objects import Objects
from netloupe.io.formats.pytorch.script.tensors import Tensors
from netloupe.io.formats.pytorch.script.values import Closure, Instance, Maybe, Spread, Stop, is_number, is_tensor

RANKS = (2, 4, 5, 3, 1, 0, 6)
"""The likeliest first."""
MOST_TRIALS = 400


def build_graph(source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
    match source.document():
        case {
            "version": int(),
            "code": dict(sources),
            "module": _,
            "constants": list(),
            "examples": list(),
            "parameters": list(),
        } if all(isinstance(each, str) for each in sources.values()):
            limits.check_code(sum(map(len, sources.values())))
            return _graph(source, Code(sources), dict(tensors), {})
    raise FormatError(f"its TorchScript module cannot be read. {FETCH_AGAIN}")


def _graph(source: GraphSource, code: Code, tensors: Mapping[str, Tensor], declared: Mapping[str, ValueType]) -> Graph:
    attempt = partial(Trial, source, code, tensors, declared)
    best, trials = attempt({}, is_final=False), 0
    spent = best.steps
    dtypes = dict.fromkeys(["float32", "int64", "bool"])
    dtypes |= dict.fromkeys(each.dtype.name for each in tensors.values() if is_float(each.dtype))
    # A change of the guesses is kept if the code gets further with it.
    pending = best.alternatives([DTYPES[each] for each in dtypes])
    while best.stop and trials < MOST_TRIALS and spent <= limits.MAX_STEPS and (guesses := next(pending, None)):
        trial = attempt(guesses, is_final=False)
        trials, spent = trials + 1, spent + trial.steps
        if trial.is_further_than(best):
            best, pending = trial, trial.alternatives([DTYPES[each] for each in dtypes])
    if not best.stop and (masks := best.token_masks()) and not (trial := attempt(masks, is_final=False)).stop:
        best = trial
    graph = (attempt(best.guesses, is_final=True) if best.stop else best).graph()
    return replace(graph, for_inputs=partial(_graph, source, code, tensors), optional_inputs=(*best.inputs.optional,))


class Trial:
    """`forward`, followed for inputs of certain types. Unless it is final, it ends at the first problem."""

    def __init__(
        self,
        source: GraphSource,
        code: Code,
        tensors: Mapping[str, Tensor],
        declared: Mapping[str, ValueType],
        guesses: Mapping[str, ValueType],
        *,
        is_final: bool,
    ) -> None:
        self.guesses, self.builder, self._budget = guesses, ScriptBuilder(tensors), limits.Budget()
        self.inputs = Inputs(self.builder, code, {**guesses, **declared}, tensors)
        self.stop: Stop | None = None
        self._source, self._document, self._declared = source, source.document(), declared
        self._tensors = Tensors(self.builder, tensors, self._budget, self._document["version"])
        self._interpreter = interpreter = Interpreter(code, self._tensors, self._budget)
        self._outputs: list[Any] = []
        try:
            self._outputs = list(self._flat(self._forward(is_final)))
        except Stop as stop:
            self.stop = stop
        except RecursionError:
            raise limits.too_deep() from None
        except WRONG_FORM as error:  # PyTorch's compiler would have refused such code.
            self.stop = Stop("forward", f"its code cannot be followed ({type(error).__name__}: {error!s:.120})")
        self.steps, self._place = self._budget.steps, interpreter.place

    def _forward(self, is_final: bool) -> Any:
        interpreter, objects = self._interpreter, Objects(self._interpreter)
        interpreter.constants = [objects.value(each, ("CONSTANTS",)) for each in self._document["constants"]]
        module = objects.value(self._document["module"])
        if not (isinstance(module, Instance) and (forward := module.kind.methods.get("forward"))):
            raise module if isinstance(module, Stop) else Stop("forward", "the module has no method 'forward'")
        arguments = self.inputs.arguments(forward, self._document["examples"])
        interpreter.stops_at_problem = not is_final
        if not is_final:
            self._tensors.demands.guessed = self.inputs.tensors.keys() - self._declared.keys() - self.inputs.traced

        def hooks(listing: str) -> list[Closure]:
            return [Closure(module.kind.methods[name], module) for name in module.kind.names(listing)]

        # Those of submodules are called by the code itself.
        for hook in hooks("__forward_pre_hooks__"):
            if (changed := interpreter.call(hook, [tuple(arguments.values())])) is not None:
                arguments = dict(zip(arguments, changed if isinstance(changed, tuple) else [changed], strict=True))
        result = interpreter.call(Closure(forward, module), [], arguments)
        for hook in hooks("__forward_hooks__"):
            changed = interpreter.call(hook, [tuple(arguments.values()), result])
            result = result if changed is None else changed
        return result

    def _flat(self, result: Any) -> Iterator[Any]:
        self._budget.spend()
        if isinstance(result, list | tuple | dict):
            for each in result.values() if isinstance(result, dict) else result:
                yield from self._flat(each)
        elif isinstance(result, Spread | Maybe | Instance):
            raise Stop("return", "it returns an object, or a number of tensors that only a run can tell")
        elif is_tensor(result) or is_number(result):
            self._budget.spend(limits.CALL_STEPS)
            yield self._tensors.operand(result)

    def is_further_than(self, other: "Trial") -> bool:
        return not self.stop or (self._place != other._place and self.steps > other.steps)

    def alternatives(self, dtypes: list[DType]) -> Iterator[dict[str, ValueType]]:
        """Later inputs come first, and together: the first is the likeliest to be right, and states go in pairs."""
        names = [name for name in self.inputs.tensors if name not in self._declared and name not in self.inputs.traced]
        if isinstance(self.stop, Misfit):
            sources = self.builder.sources(self.stop.operand)
            names = [name for name in names if name in sources] or names
        groups = dict.fromkeys([tuple(names[1:]), *((name,) for name in names[::-1]), tuple(names)])
        shapes = [(None,) * each for each in RANKS]
        changes = [*product([None], shapes), *product(dtypes, [None]), *product(dtypes, shapes)]
        now, tried = self.inputs.tensors, {tuple(self.inputs.tensors.values())}
        for stage in () if self.builder.unknown else (changes[: len(shapes)], changes[len(shapes) :]):
            for group, (dtype, shape) in product(groups, stage):
                changed = {
                    name: ValueType(
                        now[name].dtype if dtype is None else dtype, now[name].shape if shape is None else shape
                    )
                    for name in group
                }
                if (key := tuple((now | changed).values())) not in tried:
                    tried.add(key)
                    yield {**self.guesses, **changed}

    def token_masks(self) -> dict[str, ValueType]:
        """Code takes a mask of any type. One that goes with tokens has theirs, as a tokeniser gives it."""
        tokens = [each for each in self.guesses.values() if each.dtype == "int64"]
        masks = [name for name in self._tensors.demands.guessed if "mask" in name and name not in self.guesses]
        found = {name: each for name in masks for each in tokens if each.shape == self.inputs.tensors[name].shape}
        return found and {**self.guesses, **found}

    def graph(self) -> Graph:
        builder, outputs = self.builder, self._outputs
        if stop := self.stop:
            operands: list[Value] = [stop.operand] if isinstance(stop, Misfit) else []
            outputs = [builder.ending(stop.op, stop.problem, operands, stop.scope or ())]
        graph = builder.finished(outputs, self._source, is_whole=not stop)
        types = dict(graph.types)
        for name, kind in self.inputs.tensors.items():
            sizes = self._tensors.demands.sizes.get(name, {})
            types[name] = ValueType(kind.dtype, tuple(map(sizes.get, range(len(kind.shape or ())))))
        parameters = {each for each in self._document["parameters"] if isinstance(each, str)} or self._tensors.learned
        return replace(graph, types=types, fixed=graph.fixed | ({*graph.weights} - parameters))
