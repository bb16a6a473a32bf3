"""Opening a model again after another program has changed its files, with the unsaved edits carried over."""

from dataclasses import replace

from netloupe.engine import Model, Tensor
from netloupe.engine.model.model import SavedItems
from netloupe.engine.model.tensors import patches_of
from netloupe.io.errors import FormatError
from netloupe.io.loading import load, with_graph_edits
from netloupe.io.loading.origin import origin_of


def reopened(model: Model) -> Model:
    """The model's files as they are now, with its edits made again as one, and with what it has not saved."""
    if not (origin := origin_of(model)):
        raise FormatError("this model was not opened from a file")
    new = load(origin.model.path, origin.weights.path if origin.weights else None, origin.key, partial=origin.partial)
    opened = model.opened.tensors
    successors = {tensor: new.tensors.get(name) for name, tensor in opened.items()}

    def carried(name: str, tensor: Tensor) -> Tensor:
        patches, root = list(patches_of(tensor)), tensor.root
        base = successors.get(root, root)
        if base is None or (patches and (base.shape, base.dtype) != (root.shape, root.dtype)):
            reason = f"its tensor '{name}' is gone, or has another shape or type, so the edits of that no longer apply"
            raise FormatError(reason, origin.sources[-1].path)
        for patch in reversed(patches):
            base = replace(patch, base=base)
        return base

    edits = {name: carried(name, each) for name, each in model.tensors.items() if each is not opened.get(name)}
    deleted = dict.fromkeys(opened.keys() - model.tensors.keys())
    graph = new.graph
    if graph and model.graph and model.opened.graph and model.graph.edits != model.opened.graph.edits:
        graph = with_graph_edits(graph, model.graph.edits, origin.model.path)
    if edits or deleted or graph is not new.graph:
        trained = None if model.training is model.opened.training else model.training
        new.commit("The edits from before the file changed", {**deleted, **edits}, trained, graph=graph)
    # A snapshot is kept as it is: if its values are gone, saying so is better than giving others.
    if unsaved := model.saved_items.since(model.items_on_disk):
        new.saved_items = SavedItems(
            {**new.runs, **unsaved.runs},
            {**new.snapshots, **unsaved.snapshots},
            {**new.evaluations, **unsaved.evaluations},
        )
    new.settings |= model.settings
    return new
