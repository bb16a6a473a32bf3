"""What is known of the tensors without reading them. No Qt."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from netloupe.engine import Graph, Tensor
from netloupe.engine.arrays import shape_text
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.layers import is_generated, layers_of
from netloupe.engine.model.scopes import Scope
from netloupe.gui.tensors.grouping import Branch, grouped
from netloupe.gui.widgets.wording import joined
from netloupe.io.loading.keys import split_key

Path = tuple[int, ...]


@dataclass(frozen=True)
class TensorInfo:
    name: str
    shape: str
    dtype: str
    encoding: str
    values: int
    stored: int
    decoded: int
    """The bytes that it would take if it were plain."""
    layer: str = ""
    """The one that reads it, if its own name does not say."""
    reader: str = ""
    """The first node that reads it, likewise."""

    @classmethod
    def of(cls, name: str, tensor: Tensor, graph: Graph | None, layer: Scope) -> "TensorInfo":
        sizes = tensor.size, tensor.stored_bytes, tensor.size * tensor.dtype.itemsize
        readers = graph.consumers.get(name, ()) if graph and is_generated(name) else ()
        reader = next((node.name for node in readers), "")
        return cls(name, shape_text(tensor.shape), tensor.dtype.name, tensor.encoding, *sizes, ".".join(layer), reader)

    @property
    def searched(self) -> str:
        words = self.name, self.shape, self.dtype, self.encoding, self.layer, self.reader
        return " ".join(words).lower().replace("×", "x")

    @property
    def title(self) -> str:
        """For a list without groups."""
        return self.name if "/" in self.name else joined(self.layer, self.name)

    @property
    def model_key(self) -> str | None:
        return split_key(self.name)[0]


@dataclass(frozen=True)
class Item:
    """A tensor or a group, as it is listed."""

    key: str | Path
    """A tensor's name, or a group's place in the whole tree."""
    label: str
    names: tuple[str, ...]
    stored: int
    children: tuple["Item", ...] = ()

    @classmethod
    def group(cls, key: str | Path, label: str, children: Iterable["Item"]) -> "Item":
        children = tuple(children)
        names = tuple(name for child in children for name in child.names)
        return cls(key, label, names, sum(child.stored for child in children), children)


@dataclass(frozen=True)
class Share:
    """The tensors that have something in common."""

    label: str
    count: int
    stored: int
    decoded: int


@dataclass(frozen=True, eq=False)
class Catalogue:
    tensors: Mapping[str, Tensor]
    entries: Mapping[str, TensorInfo]
    root: Item

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor], graph: Graph | None = None) -> "Catalogue":
        layers = layers_of(graph)
        entries = {
            name: TensorInfo.of(name, tensor, graph, layers.get(name, ()))
            for name, tensor in cancellable(tensors.items())
        }

        def item(branch: Branch, path: Path) -> Item:
            if len(branch.names) > 1 or not path:
                children = (item(child, (*path, place)) for place, child in cancellable(enumerate(branch.children)))
                return Item.group(path, branch.label, children)
            [name], label = branch.names, branch.label
            while branch.children:
                [branch] = branch.children
                label = joined(label, branch.label)
            return Item(name, label, (name,), entries[name].stored)

        return cls(tensors, entries, item(Branch("All", tuple(tensors), grouped(tensors, layers)), ()))

    def shares(self, by: Callable[[TensorInfo], str | None]) -> list[Share]:
        """The largest first."""
        members = defaultdict(list)
        for entry in self.entries.values():
            if label := by(entry):
                members[label].append(entry)
        shares = (
            Share(label, len(each), sum(entry.stored for entry in each), sum(entry.decoded for entry in each))
            for label, each in members.items()
        )
        return sorted(shares, key=lambda share: -share.stored)
