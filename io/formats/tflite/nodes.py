"""One operator as a node: its operands are made ready for its rule, and its results are stored as the file says."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.tflite.operators import ON_INTEGERS, RULES
from netloupe.io.formats.tflite.quantization import dequantized, quantized
from netloupe.io.formats.tflite.reading import Record
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT, InferredType, NodeContext
from netloupe.io.lowering.nodes import results_of


@dataclass(frozen=True)
class TfliteOp:
    """A node's `record`."""

    operands: list[tuple[Record | None, str]]
    """Each tensor, unless it is left out, and the value that it is, unless the lowering is to make that."""
    results: list[Record]
    problem: str | None
    subgraphs: Any
    """The `Subgraphs` that is making it."""


def type_of(tensor: Record) -> InferredType:
    values, is_real = tensor.get("values"), "scale" in tensor and "stored" in tensor
    dtype = FLOAT if is_real else DTYPES.get(tensor["dtype"])
    return InferredType(dtype, tuple(tensor["shape"]), values=None if values is None else tuple(values))


@cache
def _parameters(op: str) -> list[inspect.Parameter]:
    found = inspect.signature(RULES[op]).parameters.values() if op in RULES else ()
    return [each for each in found if each.kind != each.KEYWORD_ONLY][1:]


def shown_constants(op: str, operands: Sequence[Record | None]) -> dict[str, Any]:
    """Shapes, axes and the like, as attributes by the names that the rule has for them."""
    names = dict(enumerate(each.name for each in _parameters(op) if each.kind != each.VAR_POSITIONAL))
    return {
        names.get(place, f"input {place}"): tuple(each["values"]) if each["shape"] else each["values"][0]
        for place, each in enumerate(operands)
        if each and "values" in each
    }


def roles_of(op: str, operands: Sequence[str]) -> dict[str, str]:
    """The converter may call a filter `Squeeze`, and a bias `sub`."""
    named = zip(_parameters(op), operands, strict=False)
    return {value: each.name for each, value in named if value and each.name in ("filter", "weights", "bias")}


def lower_node(node: NodeContext) -> Sequence[str]:
    record: TfliteOp = node.record
    tensors = [*(tensor for tensor, _ in record.operands if tensor), *record.results]
    if problem := record.problem or next((each["problem"] for each in tensors if "problem" in each), None):
        raise CannotLower(problem)
    if node.op not in RULES:
        raise CannotLower(f"the TFLite operator '{node.op}' is not implemented")
    if odd := next((each for each in tensors if each["dtype"] not in DTYPES), None):
        raise CannotLower(f"its tensor '{odd['name']}' is of the type {odd['dtype']}, which is not implemented")
    _check_operands(node.op, record)
    is_real = [node.op not in ON_INTEGERS and "scale" in each for each in record.results]
    node.gives(dtype=FLOAT if is_real[0] else node.declared().dtype)
    results = results_of(RULES[node.op](node, *(_operand(node, *each) for each in record.operands)))
    if len(results) != len(is_real):
        return results  # The builder words the misfit.
    each_result = zip(results, record.results, is_real, strict=True)
    return [quantized(node.emit, value, tensor) if real else value for value, tensor, real in each_result]


def _check_operands(op: str, record: TfliteOp) -> None:
    parameters, given = _parameters(op), [tensor is not None for tensor, _ in record.operands]
    is_open = parameters[-1].kind == parameters[-1].VAR_POSITIONAL
    least = sum(each.default is each.empty for each in parameters) - is_open
    if len(given) < least or (len(given) > len(parameters) and not is_open):
        raise CannotLower(f"it has {len(given)} inputs, which the operator does not take")
    if not all(given[: len(given) if is_open and "LSTM" not in op else least]) or not record.results:
        raise CannotLower("it lacks an input or an output that the operator needs")


def _operand(node: NodeContext, tensor: Record | None, value: str) -> str:
    if tensor is None:
        return ""
    emit, kind = node.emit, type_of(tensor)
    real = replace(kind, dtype=FLOAT) if "scale" in tensor else kind
    if "values" in tensor:
        value = emit.constant(np.reshape(tensor["values"], tensor["shape"]), DTYPES[tensor["dtype"]])
    elif "zeros" in tensor:
        value = emit("Expand", emit.constant(0, real.dtype or FLOAT), emit.integers(tensor["shape"]))
    elif not value:
        raise CannotLower(f"it reads '{tensor['name']}', which holds nothing and which no earlier operator writes")
    if "scale" in tensor:
        is_real, wants_real = "stored" in tensor or "zeros" in tensor, node.op not in ON_INTEGERS
        if is_real != wants_real:
            value = (quantized if is_real else dequantized)(emit, value, tensor)
        kind = real if wants_real else replace(kind, dtype=DTYPES[tensor["dtype"]])
    node.record.subgraphs.builder.types[value] = kind
    return value
