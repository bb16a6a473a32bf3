"""Fitting stored tensors to the weights that a graph asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from netloupe.engine import Tensor, ValueType
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.model.fitting import converted, suggestion
from netloupe.io.errors import FormatError, listed
from netloupe.io.keys import key_advice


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
