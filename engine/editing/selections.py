"""What an edit applies to: tensors by pattern, and cells by index."""

import fnmatch
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, Index, is_float, shape_text
from netloupe.engine.errors import EditError
from netloupe.engine.expressions.evaluator import MAX_ELEMENTS, parse_index, picked_elements
from netloupe.engine.model.boxes import Box, box_of, indexed_shape, sides
from netloupe.engine.model.fitting import FEW, rewritten
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.model import Model
from netloupe.engine.model.statistics import LARGEST_READ
from netloupe.engine.model.tensors import Tensor

MENTIONS_X = re.compile(r"\bx\b")


@dataclass(frozen=True, eq=False)
class Cells:
    """Some cells of one tensor. They are read only if the operation asks for them."""

    model: Model
    name: str
    tensor: Tensor
    index: Index
    shape: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, name: str, index: Index = "") -> "Cells":
        """`index` is NumPy's, or the text between its brackets, where `x` is the tensor."""
        tensor = model.tensor(name)
        if isinstance(index, str):
            index = parse_index(index, tensor.read() if MENTIONS_X.search(index) else None, model)
        try:
            if picked_elements(tensor.shape, index) > max(tensor.size, MAX_ELEMENTS):
                raise IndexError("the index selects more cells than there are")
            shape = indexed_shape(tensor.shape, index)
        except (IndexError, OverflowError, TypeError, ValueError) as error:
            raise EditError(f"Tensor '{name}' ({shape_text(tensor.shape)}) was not changed: {error}.") from error
        is_mask = isinstance(index, np.ndarray) and index.dtype == bool and index.ndim
        if is_mask and shape[0] * FEW <= index.size:
            index = index.nonzero()
        return cls(model, name, tensor, index, shape)

    @property
    def is_whole(self) -> bool:
        box = box_of(self.index, self.tensor.shape)
        return self.index is ... or (box is not None and sides(box) == self.tensor.shape)

    @cached_property
    def values(self) -> Array:
        return self.tensor.read(self.index)

    def floats(self) -> Array:
        """A private copy in at least float32."""
        if not is_float(self.tensor.dtype):
            raise ValueError(f"this works on floats, and it holds {self.tensor.dtype}")
        return self.values.astype(np.float64 if self.values.itemsize > 4 else np.float32, order="C")

    def by_channel(self, array: Array, axis: int) -> Array:
        """A view of an array of these cells, with the tensor's `axis` first."""
        rank, box = len(self.tensor.shape), box_of(self.index, self.tensor.shape)
        if not -rank <= axis < rank:
            raise ValueError(f"it is {shape_text(self.tensor.shape)}, which has no axis {axis}")
        if not box:
            raise ValueError("channels can be told apart only in a selection made of forward slices")
        return np.moveaxis(array.reshape(sides(box)), axis, 0)

    def set_to(self, values: ArrayLike) -> Tensor:
        """The old values are compared with the new, unless that alone would mean a long read."""
        partly = self.tensor.reads_parts and box_of(self.index, self.tensor.shape)
        at_hand = "values" in vars(self) or (math.prod(self.shape) if partly else self.tensor.size) <= LARGEST_READ
        return rewritten(self.name, self.tensor, values, self.index, self.values if at_hand else None)


def matching(pattern: str, names: Iterable[str]) -> tuple[str, ...]:
    """The names that match a pattern: `*` is any text, `?` any character, and brackets are literal."""
    return tuple(filter(re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match, names))


def no_match(pattern: str) -> EditError:
    return EditError(f"No tensor matches '{pattern}'. A pattern covers the whole name, as *conv*.weight does.")


def index_source(index: Index) -> str:
    """The text between the brackets that selects the same, and none for the whole."""

    def source(part: Index) -> str:
        if isinstance(part, slice):
            ends = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
            return ":".join("" if end is None else str(end) for end in ends)
        return "..." if part is ... else str(np.asarray(part).tolist())

    if isinstance(index, str):
        return " ".join(index.strip().splitlines())
    parts = () if index is ... else index if isinstance(index, tuple) else (index,)
    text = ", ".join(map(source, parts))
    return f"[{text}]" if text.startswith("[") else text


def bracketed(index: Index) -> str:
    text = index_source(index)
    return text if not text or (text.startswith("[") and text.endswith("]")) else f"[{text}]"


def region(index: str, shape: tuple[int, ...]) -> Box | None:
    """What a typed index selects, if that is one block of neighbouring cells."""
    if re.fullmatch(r"[-\d\s:,.\[\]]+", index):
        with suppress(EditError, IndexError, OverflowError, TypeError, ValueError):
            box = box_of(parse_index(index), shape)
            return box if box and all(span.step == 1 for span in box) else None
    return None


def sharing(graph: Graph | None, name: str) -> str:
    """A sentence on who uses a weight, if several nodes do. Nodes that only pass it on are looked through."""
    users, waiting, seen = dict[str, None](), [name], {name}
    while graph and waiting:
        for node in graph.consumers.get(waiting.pop(0), ()):
            if graph.data.isdisjoint(node.outputs):
                waiting += [each for each in node.outputs if each not in seen]
                seen.update(node.outputs)
            else:
                users[node.name] = None
    return f"Shared by {len(users)} nodes: {', '.join(users)}" if len(users) > 1 else ""
