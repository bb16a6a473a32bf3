"""Fitting stored tensors to the weights that a graph asks for."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netloupe.engine import ArrayTensor, Graph, Tensor, ValueType
from netloupe.engine.arrays import Array, is_float, read_only, shape_text
from netloupe.engine.model.fitting import converted
from netloupe.engine.model.tensors import same_values
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.wording import suggestion
from netloupe.io.errors import FormatError, PartialWeights, listed
from netloupe.io.loading.keys import key_advice
from netloupe.io.loading.state_dicts import constants_of

VARIANCES = ("running_var", "moving_var", "moving_variance", "._variance")
"""How the frameworks end the name of a batch norm's stored variance."""
EXPORT_UNFOLDED = "Export it again with do_constant_folding=False, or from these very weights"


@dataclass(frozen=True, eq=False)
class AdaptedTensor(Tensor):
    """A stored tensor as the graph wants it: in another float type, or as the scalar that ccv stores as a vector."""

    base: Tensor
    name: str
    path: Path

    def _decode(self) -> Array:
        try:
            return converted(self.base.read(), self.dtype).reshape(self.shape)
        except ValueError as error:
            raise FormatError(f"tensor '{self.name}': {error}", self.path) from error

    @property
    def encoding(self) -> str:
        same_type = self.base.dtype == self.dtype
        return self.base.encoding if same_type or self.base.encoding != "plain" else self.base.dtype.name

    @property
    def stored_bytes(self) -> int:
        return self.base.stored_bytes

    @property
    def layout(self) -> str | None:
        return self.base.layout

    def holding(self, edited: Tensor) -> Tensor:
        """The stored tensor with the cells in which `edited` differs from this, in its own type if they fit that."""
        if (edited.shape, edited.dtype) != (self.shape, self.dtype) or self.dtype == self.base.dtype:
            return edited
        new, stored = edited.read().astype(np.float64), self.base.read().reshape(self.shape)
        merged = np.where(new == self.read().astype(np.float64), stored.astype(np.float64), new)
        with np.errstate(all="ignore"):
            forms = (merged.astype(each) for each in (stored.dtype, self.dtype, np.float32, np.float64))
            exact = next(each for each in forms if np.array_equal(each.astype(np.float64), merged, equal_nan=True))
        return ArrayTensor.of(read_only(exact))


def bound(tensors: Mapping[str, Tensor], wanted: Mapping[str, ValueType], path: Path) -> dict[str, Tensor]:
    """The tensors of the file `path`, as the model wants them. All that do not fit are named."""
    fitted, misfits = dict(tensors), {}
    for name in filter(tensors.__contains__, wanted):
        tensor, needed = tensors[name], wanted[name]
        shape = () if needed.shape == () and tensor.shape == (1,) else tensor.shape
        dtype = tensor.dtype if needed.dtype is None else needed.dtype
        if not needed.admits(shape):
            misfits[name] = f"{shape_text(shape)}, but the model needs {shape_text(needed.shape)}"
        elif dtype != tensor.dtype and not (is_float(dtype) and is_float(tensor.dtype)):
            misfits[name] = f"{tensor.dtype}, but the model needs {dtype}"
        elif (shape, dtype) != (tensor.shape, tensor.dtype):
            fitted[name] = AdaptedTensor(shape, dtype, tensor, name, path)
    if misfits:
        first, *others = misfits
        more = f" Others that do not fit: {listed(others)}." if others else ""
        advice = "Check that these weights belong to this model"
        raise FormatError(f"tensor '{first}' is {misfits[first]}.{more} {advice}", path)
    return fitted


def check_unmixed(graph: Graph, own: Mapping[str, Tensor], offered: Mapping[str, Tensor], path: Path) -> None:
    """Refuse weights that would replace only a part of a model's own, though they are meant for all of it."""
    wanted = {*own, *graph.weights}
    unused = [name for name, each in offered.items() if name not in wanted and is_float(each.dtype)]
    if folded := _folded(graph, offered, unused, own):
        raise PartialWeights(
            f"the model's batch norm seems to be folded into '{folded[0]}': it has no place for '{folded[1]}'. "
            f"These weights are not folded, and would give wrong results. {EXPORT_UNFOLDED}",
            path,
        )
    copies, mixed = _copies(graph, offered, unused), {**own, **offered}
    if merged := [
        name for name, ones in copies.items() if not any(same_values(offered[name], mixed.get(o)) for o in ones)
    ]:
        raise PartialWeights(
            f"the model seems to keep one tensor for '{copies[merged[0]][0]}' and '{merged[0]}', which were equal "
            "when it was exported, and differ here. Export it again from these very weights",
            path,
        )
    constants = constants_of(graph, own)
    learned = (name for name in graph.weights if name in own and name not in constants)
    missing = [name for name in learned if name not in offered and own[name].shape and is_float(own[name].dtype)]
    if missing and (unused := [name for name in unused if name not in copies]):
        raise PartialWeights(
            f"it lacks the model's {listed(missing, 3)}, and the model has no place for its {listed(unused, 3)}. "
            f"The result would be a mixture of two models.{near_names(missing, unused)}",
            path,
        )


def _copies(graph: Graph, offered: Mapping[str, Tensor], unused: list[str]) -> dict[str, list[str]]:
    """The weights that an unused tensor may have been merged into: exporters store equal tensors once.

    One hands that tensor on under the others' names, and another lets several nodes read it.
    """

    def kind(name: str) -> tuple[str, tuple[int, ...]]:
        return name.rpartition(".")[2], offered[name].shape

    shared = defaultdict(list)
    for name in graph.weights:
        if name in offered and len(graph.consumers.get(name, ())) > 1:
            shared[kind(name)].append(name)
    copies = {name: shared[kind(name)] for name in unused if kind(name) in shared}
    for name in unused:
        if (node := graph.producers.get(name)) and node.op == "Identity" and node.inputs[0] in graph.weights:
            copies[name] = [node.inputs[0]]
    return copies


def _folded(
    graph: Graph, offered: Mapping[str, Tensor], unused: list[str], own: Mapping[str, Tensor]
) -> tuple[str, str] | None:
    """A weight that no batch norm follows in the graph, and the variance of one with as many channels."""
    variances = {offered[name].size: name for name in unused if name.endswith(VARIANCES) and name not in graph.values}
    for node in graph.nodes if variances else ():
        readers = (each for name in node.outputs for each in graph.consumers.get(name, ()))
        if any(traits_of(each).foldable for reader in (node, *readers) for each in reader.lowering):
            continue
        for each in (each for each in node.lowering if traits_of(each).filters == 1 and each.inputs[1] in offered):
            if len((weight := offered[name := each.inputs[1]]).shape) < 2:
                continue
            is_output_first = traits_of(each).windows == "sliding" or each.attributes.get("transB")
            channels = weight.shape[0] if is_output_first else weight.shape[1] * each.attributes.get("group", 1)
            if channels in variances and not same_values(weight, own.get(name)):
                return name, variances[channels]
    return None


def near_names(missing: list[str], unused: list[str]) -> str:
    """A sentence, after a space, on what may have been meant; or nothing."""
    return key_advice(missing, unused) or suggestion(missing[0], unused)


def binding_notes(wanted: list[str], tensors: Mapping[str, Tensor], offered: list[str], path: Path | None) -> list[str]:
    """What the user should know after the file `path`, if any, has `offered` tensors to a model."""
    notes = []
    known, given = set(wanted), set(offered)
    unused = [name for name in offered if name not in known]
    if missing := [name for name in wanted if name not in tensors]:
        advice = f"{path.name} has no such names.{near_names(missing, unused)}" if path else "Open it with weights."
        notes.append(f"Missing weights ({len(missing)} of {len(wanted)}): {listed(missing)}. {advice}")
    if path and (kept := [name for name in wanted if name in tensors and name not in given]):
        notes.append(f"Not in {path.name}, so left as the model has them: {listed(kept)}.{near_names(kept, unused)}")
    if path and unused:
        notes.append(f"In {path.name}, but not used by the model: {listed(unused)}.")
    adapted = {name: tensor for name, tensor in tensors.items() if isinstance(tensor, AdaptedTensor)}
    if cast := [name for name, tensor in adapted.items() if tensor.dtype != tensor.base.dtype]:
        notes.append(f"Converted to the float type that the model computes in: {listed(cast)}.")
    return notes
