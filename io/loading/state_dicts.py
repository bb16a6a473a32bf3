"""Matching the names of a PyTorch state dict to those of a graph."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from netloupe.engine import Graph, Model, Tensor, ValueType
from netloupe.engine.arrays import is_float
from netloupe.engine.model.tensors import same_values
from netloupe.io.errors import PartialWeights
from netloupe.io.format import Contents
from netloupe.io.formats.pytorch.views import StorageView
from netloupe.io.formats.registry import format_named
from netloupe.io.loading.keys import readings, split_key

WRAPPERS = ("module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
"""What DataParallel, torch.compile and their like put into names."""
STATE_DICT_FORMATS = ("pytorch", "safetensors", "shard-index")
EXPORT_LINES = """\
import torch
program = torch.export.export(model.eval(), (example_input,))
torch.export.save(program, "model.pt2")"""


def is_bare_state_dict(model: Model) -> bool:
    return model.graph is None and model.format in STATE_DICT_FORMATS


def detail_rows(model: Model) -> list[tuple[str, str]]:
    """The least nested first, so that the epoch comes before an optimizer's settings."""
    ranked = sorted(model.details.items(), key=lambda item: item[0].count("."))
    return [(name, str(value)) for name, value in ranked]


def state_dict_names(graph: Graph | None) -> Mapping[str, str] | None:
    """See `Format.state_dict_names`."""
    return format_named(graph.source.format).state_dict_names(graph.source) if graph and graph.source else None


def constants_of(graph: Graph | None, own: Mapping[str, Tensor]) -> set[str]:
    """The model's own tensors that no file of weights is expected to have."""
    names = state_dict_names(graph)
    outside = own.keys() - set(names.values()) if names else set[str]()
    return outside | (own.keys() & set(graph.fixed if graph else ()))


def found_names(
    graph: Graph, own: Mapping[str, Tensor], offered: Mapping[str, Tensor]
) -> tuple[str | None, dict[str, str] | None] | None:
    """For weights that do not fit as they are named: the one key that fits, or else their names by the graph's."""
    constants, keys = constants_of(graph, own), state_dict_names(graph) or {}
    needed = {
        name: graph.types.get(name) or ValueType(shape=own[name].shape if name in own else None)
        for name in graph.weights
        if name not in constants and (name not in own or (own[name].shape and is_float(own[name].dtype)))
    }
    listed_as = {**keys, **{name: name for name in (*own, *graph.weights)}}
    if not needed or needed.keys() <= {listed_as.get(name) for name in offered}:
        return None

    def fitting(names: Mapping[str, str], meanings: Mapping[str, str]) -> list[str]:
        """The prefixes, the empty one too, under which every needed weight is found in its shape."""
        found = {
            (key, meant)
            for stored, name in names.items()
            if not split_key(name)[0]
            for key, rest in (("", name), *readings(name))
            if (meant := meanings.get(rest, "")) in needed and needed[meant].admits(offered[stored].shape)
        }
        return [key for key, count in Counter(key for key, _ in found).items() if count == len(needed)]

    if prefixes := fitting({name: name for name in offered}, listed_as):
        return (prefixes[0], None) if len(prefixes) == 1 else None
    stored, meant = {name: _unwrapped(name) for name in offered}, {_unwrapped(name): name for name in listed_as}
    prefixes = fitting(stored, {short: listed_as[name] for short, name in meant.items()})
    if len(prefixes) != 1 or len(set(stored.values())) < len(stored) or len(meant) < len(listed_as):
        return None
    prefix = prefixes[0] and f"{prefixes[0]}."
    rests = {name: short.removeprefix(prefix) for name, short in stored.items() if short.startswith(prefix)}
    return None, {meant.get(rest, name): name for name, rest in rests.items()}


def _unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPERS)


def untied(contents: Contents, graph: Graph | None, path: Path, partial: bool) -> Contents:
    """A state dict has a tied weight under each of its names, and the graph under one."""
    tensors, stored, left_out = dict(contents.tensors), dict(contents.stored_names), dict(contents.left_out)
    tied = {}
    for alias, name in (state_dict_names(graph) or {}).items():
        if alias == name or alias not in tensors:
            continue
        tensor, its_name = tensors.pop(alias), stored.pop(alias, alias)
        if name not in tensors:
            tensors[name], stored[name] = tensor, its_name
            continue
        left_out[its_name], tied[its_name] = tensor, name
        if not (partial or _are_one(tensor, tensors[name])):
            raise PartialWeights(f"the model has one weight for '{name}' and '{alias}', which differ here", path)
    return replace(contents, tensors=tensors, stored_names=stored, left_out=left_out, tied=tied)


def _are_one(one: Tensor, other: Tensor) -> bool:
    if isinstance(one, StorageView) and isinstance(other, StorageView) and one.identity == other.identity:
        return True
    return same_values(one, other)
