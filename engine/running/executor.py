"""Makes calls. For stepped runs it also remembers, within a budget, the weights and what depends on them and shapes."""

import weakref
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from netloupe.engine.arrays import shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError, NetloupeError, NodeError, Stopped
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import freeze, is_frozen
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.kernels.workers import core_count
from netloupe.engine.memory import default_budget
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.model.sequences import is_tensor
from netloupe.engine.operators.registry import Unknown
from netloupe.engine.running.cache import Cache, Memo
from netloupe.engine.running.forward import cannot_run
from netloupe.engine.running.steps import Call
from netloupe.engine.running.weights import read_weight

Scheduled = tuple[Call, tuple[Key, ...]]
"""A call, and the keys that nothing needs after it."""


class Unexpected(Exception):
    """A value is not of the type and shape that were inferred for it."""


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


def frozen(value: Any) -> Any:
    return freeze(value) if isinstance(value, np.ndarray) and not is_frozen(value) else value


class Executor:
    def __init__(self, graph: Graph, threads: int, exact: bool) -> None:
        self.graph, self.threads, self.exact = graph, threads, exact
        weakref.finalize(self, buffers.release)
        self.memo = Memo(default_budget() // 2)
        self.wanted = {*map(Key, graph.outputs.values())}
        """The values that its stepped runs have been asked for, and so keep as long as their budget allows."""

    @contextmanager
    def working(self, control: Control) -> Iterator[Settings]:
        settings = Settings(self.threads, self.exact)
        with control.governing(), settings.applied():
            yield settings

    def weight(self, name: str, revision: Revision, *, packed: bool = False) -> Any:
        key, sources = (name, "packed") if packed else name, (revision.tensors.get(name),)
        if known := self.memo.get(key, sources):
            return known[0]
        return self.memo.put(key, sources, (read_weight(name, revision, only_packed=packed),))[0]

    def execute(
        self,
        calls: Iterable[Scheduled],
        values: dict[Key, Any],
        given: Mapping[Key, Any],
        control: Control,
        cache: Cache | None = None,
        expected: Mapping[Key, tuple[Any, ...]] = {},
    ) -> None:
        """Make the calls, while `working`, and leave in `values` what is still needed. What is `given` is kept."""
        make = self.compute if cache is None else self._remembered
        for call, dead in calls:
            control.check()
            inputs = [key and values[key] for key in call.inputs]
            outputs = make(call, inputs)
            for key, output in zip(call.outputs, outputs, strict=False):
                if key and key in given:
                    values[key] = given[key]
                elif key:
                    values[key] = output
                    if (kind := expected.get(key)) and not (is_tensor(output) and kind == (output.dtype, output.shape)):
                        raise Unexpected(key)
                    if cache is not None:
                        cache.put(key, output, repeatable=call.is_repeatable)
            for key in dead:
                del values[key]

    def _remembered(self, call: Call, inputs: Sequence[Any]) -> Sequence[Any]:
        if not (call.primitive and call.is_repeatable):
            return self.compute(call, inputs)
        key: Hashable = call.outputs
        sources = [call.primitive, *inputs]
        if call.traits.measures and is_tensor(inputs[0]):
            key, sources[1] = (key, inputs[0].dtype, inputs[0].shape), None
        for each in sources[1:]:
            if each is not None and not is_frozen(each):
                return self.compute(call, inputs)
        return self.memo.get(key, sources) or self.memo.put(key, sources, (*map(frozen, self.compute(call, inputs)),))

    def compute(self, call: Call, inputs: Sequence[Any]) -> Sequence[Any]:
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
        if len(outputs) < len(call.outputs) and any(call.outputs[len(outputs) :]):
            raise NodeError(call.name, call.op, f"it lists {len(call.outputs)} outputs but gives {len(outputs)}.")
        if self.graph.strict_shapes:
            self._check_shapes(call, outputs)
        return outputs

    def _check_shapes(self, call: Call, outputs: Sequence[Any]) -> None:
        for key, output in zip(call.outputs, outputs, strict=False):
            if not (key and key.kind == "value" and key.name in self.graph.producers):
                continue
            if (declared := self.graph.types.get(key.name)) and not declared.admits(output.shape):
                reason = f"its result is {shape_text(output.shape)}, but the file says {shape_text(declared.shape)}."
                raise NodeError(call.name, call.op, reason)
