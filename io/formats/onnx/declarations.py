"""The types that an edited ONNX graph declares: the file's own wherever they still hold, and else inferred ones."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property

from onnx import GraphProto, ValueInfoProto

from netloupe.engine import Graph, Model, Tensor, ValueType
from netloupe.engine.operators.protos import type_proto, value_type
from netloupe.engine.surgery.differences import changes_of
from netloupe.engine.surgery.shapes import Shapes, trials_for
from netloupe.io.errors import FormatError
from netloupe.io.formats.onnx.export import with_ranks

Size = int | str | None
FIELDS = ("input", "output", "value_info")


class Declarations:
    def __init__(self, proto: GraphProto, graph: Graph, tensors: Mapping[str, Tensor]) -> None:
        """`proto` still has the source's declarations."""
        self._graph, self._unedited, self._tensors = graph, graph.unedited or graph, tensors
        self._own = {field: {each.name: each for each in getattr(proto, field)} for field in FIELDS}

    def needed(self, name: str, field: str) -> ValueInfoProto:
        if (found := self.of(name, field)) is None:
            raise FormatError(f"ONNX needs the type of the {field} '{name}', which cannot be told. Save as .sqlite")
        return found

    def of(self, name: str, field: str) -> ValueInfoProto | None:
        source = self._graph.source_names.get(name, name)
        owns = (self._own[each][source] for each in (field, *FIELDS) if source in self._own[each])
        (message := deepcopy(next(owns, ValueInfoProto()))).name = name
        if message.type.WhichOneof("value") not in (None, "tensor_type"):
            return message
        value, declared = self._graph.resolve(name), value_type(message.type)
        kind = self._graph.types.get(value)
        if kind is None or (kind.shape is None and field != "value_info" and source not in self._own[field]):
            kind = self._revised(value, source, declared, field)
        if kind.dtype is None:
            return message if kind == declared and source in self._own[field] else None
        tensor = message.type.tensor_type
        if (
            kind.shape is None
            or declared.shape is None
            or (kind.dtype, len(kind.shape)) != (declared.dtype, len(declared.shape))
        ):
            if kind != declared:
                message.type.CopyFrom(type_proto(kind))
            return message
        for axis, size, new in zip(
            tensor.shape.dim, declared.shape, type_proto(kind).tensor_type.shape.dim, strict=True
        ):
            if size != (new.dim_value if new.HasField("dim_value") else new.dim_param or None):
                axis.ClearField("value")
                axis.MergeFrom(new)
        return message

    def _revised(self, value: str, source: str, declared: ValueType, field: str) -> ValueType:
        """A declared size stays, with its name, if it comes out as before at every trial size of the inputs."""
        found = self._inferred.of_value(value)
        if found.shape is None and (tried := self._trials[0][1].of_value(value)).shape is not None:
            found = ValueType(tried.dtype, (None,) * len(tried.shape))
        if found.shape is None and declared.dtype is not None and self._opaque_nodes_are_as_before:
            return declared
        if found.shape is None and field != "value_info":
            found = self._by_running.get(value, found)
            if found.shape is None and declared.shape is not None:  # ONNX requires a rank.
                return ValueType(declared.dtype if found.dtype is None else found.dtype, (None,) * len(declared.shape))
        pairs = [(old.of_value(source).shape, new.of_value(value).shape) for old, new in self._trials]
        if found.shape is None or declared.shape is None or len(found.shape) != len(declared.shape):
            return found
        rank = len(found.shape)

        def size(axis: int, old: Size, new: Size) -> Size:
            tried = [(a[axis], b[axis]) if a and b and len(a) == len(b) == rank else (None, None) for a, b in pairs]
            holds = all(isinstance(a, int) and a == b for a, b in tried)
            if old in self._successors:
                follows = holds if isinstance(heir := self._successors[old], str) else all(b == heir for _, b in tried)
                return heir if new is None and follows else new
            return old if holds and not type(old) is type(new) is int else new

        return ValueType(found.dtype, tuple(map(size, range(rank), declared.shape, found.shape)))

    @cached_property
    def _successors(self) -> dict[Size, Size]:
        """For each name of a free size that no input has any more, what stands in its place."""
        names, pairs = self._graph.names_from(self._unedited), list[tuple[Size, Size]]()
        for name in self._unedited.inputs:
            old, new = self._unedited.types.get(name), self._graph.types.get(names.get(name, name))
            pairs += zip(old.shape or (), new.shape or (), strict=False) if old and new else ()
        kept = {new for _, new in pairs}
        return {old: new for old, new in pairs if isinstance(old, str) and old not in kept}

    @cached_property
    def _inferred(self) -> Shapes:
        return Shapes(self._graph, self._tensors)

    @cached_property
    def _opaque_nodes_are_as_before(self) -> bool:
        """Whether the nodes whose results cannot be inferred, such as a private operator's, do and get the same."""
        names = self._graph.names_from(self._unedited)
        for old, new in self._trials:
            for node in (each for each in new.revised if new.of_value(each.outputs[0]).shape is None):
                if not (was := self._unedited.by_name.get(node.name)) or len(was.reads) != len(node.reads):
                    return False
                if any(how not in ("rewired", "renamed") for how, _ in changes_of(was, node, names)):
                    return False
                for before, now in zip(was.reads, node.reads, strict=True):
                    is_inherited = new.of_value(now).shape is None and names.get(before, before) == now
                    if not is_inherited and (
                        new.of_value(now).shape is None or old.of_value(before) != new.of_value(now)
                    ):
                        return False
        return True

    @cached_property
    def _by_running(self) -> Mapping[str, ValueType]:
        return with_ranks(Model(self._graph, self._tensors), self._graph)

    @cached_property
    def _trials(self) -> list[tuple[Shapes, Shapes]]:
        trials = trials_for(self._graph) or trials_for(self._unedited) or (None,)
        before = [Shapes(self._unedited, self._tensors, trial) for trial in trials]
        return [(each, each.after(self._graph, self._tensors)) for each in before]
