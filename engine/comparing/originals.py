"""A converted model's weights under the names and in the row order of its source, as from GGUF to Hugging Face."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.tensors import Tensor


def original_names(graph: Graph | None, names: Iterable[str]) -> dict[str, str]:
    """For each of its weights, the one among `names` that it was made from. That may have any dotted prefix."""
    made = {original.name: weight for weight, original in graph.originals.items()} if graph else {}
    found: dict[str, str] = {}
    for name, parts in ((name, name.split(".")) for name in (names if made else ())):
        endings = (".".join(parts[start:]) for start in range(len(parts)))
        if weight := next(filter(None, map(made.get, endings)), None):
            found[weight] = min(name, found.get(weight, name), key=len)
    return found


def as_converted(graph: Graph | None, tensors: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """Under their own names, but with their rows where the graph has them."""
    if not graph:
        return tensors
    moved = {}
    for weight, name in original_names(graph, tensors).items():
        tensor, groups = tensors[name], graph.originals[weight].interleaved
        divides = groups and tensor.shape and not tensor.shape[0] % (2 * groups)
        if divides and tensor.size and not isinstance(tensor, InterleavedTensor):
            moved[name] = InterleavedTensor(tensor.shape, tensor.dtype, tensor, groups)
    return {**tensors, **moved} if moved else tensors


@dataclass(frozen=True, eq=False)
class InterleavedTensor(Tensor):
    base: Tensor
    groups: int

    def _decode(self) -> Array:
        halves = self.base.read().reshape(self.groups, 2, -1, *self.shape[1:])
        return halves.swapaxes(1, 2).reshape(self.shape)

    @property
    def encoding(self) -> str:
        return self.base.encoding
