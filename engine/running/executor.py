"""Makes calls. It holds what outlives a run: weights that have been read, and values that depend on weights alone."""

import operator
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError, NetloupeError, NodeError, Stopped
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import Unread, freeze, is_frozen
from netloupe.engine.kernels.workers import Settings, core_count
from netloupe.engine.memory import available_memory, free_text, size_text
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.operators.registry import Unknown
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.forward import cannot_run
from netloupe.engine.running.steps import Call

Scheduled = tuple[Call, tuple[Key, ...]]
"""A call, and the keys that nothing needs after it."""


def scheduled(calls: Sequence[Call], keep: Collection[Key]) -> list[Scheduled]:
    live, found = set(keep), []
    for call in reversed(calls):
        found.append((call, tuple({*call.reads, *call.writes} - live)))
        live.update(call.reads)
    return found[::-1]


def thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads must be 1 or more, not {threads}.")
    return threads or core_count()


def is_constant(call: Call, inputs: Iterable[Any]) -> bool:
    return bool(call.primitive) and all(each is None or is_frozen(each) for each in inputs) and call.is_repeatable


def _copied(name: str, tensor: Tensor) -> Array:
    """A copy, as another program may overwrite a mapped file."""
    array = tensor.read()
    if array.nbytes > buffers.SMALLEST_CHECKED and array.nbytes > (free := available_memory()):
        raise InputError(f"The weight '{name}' needs {size_text(array.nbytes)} of memory, and {free_text(free)}.")
    return np.array(array)


class Executor:
    def __init__(self, graph: Graph, threads: int, exact: bool) -> None:
        self.graph, self.threads, self.exact = graph, threads, exact
        weakref.finalize(self, buffers.release)
        self._weights: dict[str, tuple[Tensor, Any]] = {}
        self._folded: dict[tuple[Key | None, ...], tuple[Sequence[Any], Sequence[Any]]] = {}

    @contextmanager
    def working(self, control: Control) -> Iterator[Settings]:
        settings = Settings(self.threads, self.exact)
        with control.governing(), settings.applied():
            yield settings

    def weight(self, name: str, revision: Revision, *, only_packed: bool = False) -> Any:
        """An array; or, for filters that nothing but convolutions will read, perhaps `Unread`."""
        if (tensor := revision.tensors.get(name)) is None:
            raise InputError(f"The weight '{name}' is missing. Open the graph with a file of weights that has it.")
        known, weight = self._weights.get(name, (None, None))
        if known is not tensor or (isinstance(weight, Unread) and not only_packed):
            if isinstance(tensor, ArrayTensor):
                weight = freeze(np.require(tensor.read(), requirements="A"))
            elif only_packed and tensor.dtype == np.float32 and len(tensor.shape) <= 5:
                weight = Unread(tensor)
            else:
                weight = freeze(_copied(name, tensor))
            self._weights[name] = tensor, weight
        return weight

    def execute(
        self,
        calls: Iterable[Scheduled],
        values: dict[Key, Any],
        given: Mapping[Key, Any],
        control: Control,
        cache: Cache | None = None,
    ) -> None:
        """Make the calls, while `working`, and leave in `values` what is still needed. What is `given` is kept."""
        for call, dead in calls:
            control.check()
            values |= {key: given.get(key, value) for key, value in self.make(call, values).items()}
            if cache is not None:
                for key in filterfalse(given.__contains__, call.writes):
                    cache.put(key, values[key], repeatable=call.is_repeatable)
            for key in dead:
                del values[key]

    def make(self, call: Call, values: Mapping[Key, Any]) -> dict[Key, Any]:
        """The outputs of a call whose inputs are in `values`."""
        inputs = [values[key] if key else None for key in call.inputs]
        if not is_constant(call, inputs):
            outputs = self._compute(call, inputs)
        elif (known := self._folded.get(call.outputs)) and all(map(operator.is_, known[0], [call.primitive, *inputs])):
            outputs = known[1]
        else:
            outputs = [freeze(each) if isinstance(each, np.ndarray) else each for each in self._compute(call, inputs)]
            self._folded[call.outputs] = [call.primitive, *inputs], outputs
        return {key: output for key, output in zip(call.outputs, outputs, strict=False) if key}

    def _compute(self, call: Call, inputs: Sequence[Any]) -> Sequence[Any]:
        try:
            outputs = call.function(*inputs)
        except (NetloupeError, Stopped):
            raise
        except Unknown as error:
            raise cannot_run(call.name, call.op, str(error)) from error
        except Exception as error:
            operands = zip(call.inputs, inputs, strict=True)
            given = [f"'{key}' {shape_text(each.shape)}" for key, each in operands if hasattr(each, "shape")]
            reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            raise NodeError(call.name, call.op, f"{reason}. It was given {', '.join(given) or 'nothing'}.") from error
        if any(call.outputs[len(outputs) :]):
            raise NodeError(call.name, call.op, f"it lists {len(call.outputs)} outputs but gives {len(outputs)}.")
        if self.graph.strict_shapes:
            self._check_shapes(call, outputs)
        return outputs

    def _check_shapes(self, call: Call, outputs: Sequence[Any]) -> None:
        for key, output in zip(call.outputs, outputs, strict=False):
            declared = self.graph.types.get(key.name) if key and key.kind == "value" else None
            if declared and not declared.admits(output.shape):
                reason = f"its result is {shape_text(output.shape)}, but the file says {shape_text(declared.shape)}."
                raise NodeError(call.name, call.op, reason)
