"""Finds a narrow model's layers. Each node is fed the wide model's values, so inherited error hides no partner."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, DType, read_only, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.model.graph import Node
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Model
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.repairing.candidates import SAME, Candidates, is_numbers, sampled_snr
from netloupe.engine.repairing.forms import QUANTISERS, Form, forms_of, most_rounded, only_moves
from netloupe.engine.repairing.layers import Correspondence, Mismatch, NarrowLayer, ValuePair, title_of
from netloupe.engine.repairing.regions import FURTHEST, Region, reachable
from netloupe.engine.repairing.trials import Evaluator, named_for
from netloupe.engine.repairing.weights import mismatched_weight
from netloupe.engine.running.program import graph_of

ORDER = "Give the quantised model first, and then the one that it was made from."


def correspond(
    narrow: Model, wide: Model, inputs: Mapping[str, Array], threads: int | None, control: Control
) -> Correspondence:
    """Raises `Mismatch`, which says where they part, unless one is a narrow form of the other."""
    ours, theirs = graph_of(narrow), graph_of(wide)
    entries = _ends(narrow, wide, "input", ours.inputs, theirs.inputs)
    exits = _ends(narrow, wide, "output", ours.outputs, theirs.outputs)
    kinds = [_small(each.dtype for each in model.tensors.values()) for model in (narrow, wide)]
    if kinds[0] < kinds[1]:
        raise InputError(f"{title_of(wide, 'The second model')} is the narrower of the two. {ORDER}")
    walk = _Walk(narrow, wide, entries, exits, inputs, threads, control)
    for done, node in enumerate(ours.nodes):
        control.report(done, len(ours.nodes), "Finding the layers")
        walk.take(node)
    walk.check_outputs()
    if not walk.layers:
        why = " ".join(walk.notes) or ORDER
        raise InputError(
            f"No layer of {title_of(narrow, 'the first model')} is narrower than in {title_of(wide)}. {why}"
        )
    if any(form.dtype == np.float16 for each in walk.taken.values() for form in each.forms):
        walk.notes.append("ONNX Runtime computes much of float16 in float32 on a CPU, so its error differs there.")
    return Correspondence(narrow, wide, entries, exits, list(walk.taken.values()), walk.layers, tuple(walk.notes))


def _ends(narrow: Model, wide: Model, kind: str, ours: Collection[str], theirs: Collection[str]) -> dict[str, str]:
    """By name, and the others in order."""
    if len(ours) != len(theirs):
        lists = [", ".join(f"'{name}'" for name in each) or "none" for each in (ours, theirs)]
        raise Mismatch(narrow, wide, f"they part at their {kind}s, which are {lists[0]} against {lists[1]}")
    others = (name for name in theirs if name not in ours)
    return {name: name if name in theirs else next(others) for name in ours}


class _Walk:
    def __init__(
        self,
        narrow: Model,
        wide: Model,
        entries: Mapping[str, str],
        exits: Mapping[str, str],
        inputs: Mapping[str, Array],
        threads: int | None,
        control: Control,
    ) -> None:
        self.narrow, self.wide, self.ours, self.theirs = narrow, wide, graph_of(narrow), graph_of(wide)
        self._control, self._exits = control, {self.ours.outputs[a]: self.theirs.outputs[b] for a, b in exits.items()}
        self._values = Evaluator(narrow.tensors, threads).start(self.ours, named_for(entries.items(), inputs))
        try:
            fed = named_for(zip(entries.values(), entries, strict=True), inputs)
            self._originals = Evaluator(wide.tensors, threads).start(self.theirs, fed)
        except InputError as error:
            raise Mismatch(narrow, wide, f"they part at their inputs. {str(error).rstrip('.')}") from error
        self.paired: dict[str, ValuePair] = {}
        self.taken: dict[str, ValuePair] = {}
        """The same, by the narrow model's names and by the wide one's."""
        self.layers: dict[str, NarrowLayer] = {}
        self.notes: list[str] = []
        self._layer_of: dict[str, NarrowLayer] = {}
        """By value of the wide model."""
        self._dtypes: dict[str, DType] = {}
        for name, its in entries.items():
            if Key(name) in self._values.given and Key(its) in self._originals.given:
                self._dtypes[name] = self._read(name).dtype
                self._pair(ValuePair(its, self._original(its).dtype, [Form(name, self._dtypes[name])]))

    def take(self, node: Node) -> None:
        made = [name for name in node.outputs if name in self.ours.data and name not in self.paired]
        arrays = self._values.gather(list(map(Key, made)), self._control)
        for value in (name for name in made if is_numbers(arrays[Key(name)])):
            self._dtypes[value] = arrays[Key(value)].dtype
            region = Region.before(self.ours, value, self.paired)
            if len(region.working) > 2 * FURTHEST:
                raise self._parting(region)
            if value in self._exits or (region.working and node.op not in QUANTISERS and not self._is_sums(value)):
                self._seek(forms_of(self.ours, value, self._read), region)

    def check_outputs(self) -> None:
        for value, its in self._exits.items():
            if (partner := self.paired.get(value)) and partner.name == its:
                continue
            ours, theirs = self._read(value), self._original(its)
            if not (is_numbers(ours) and is_numbers(theirs)) or sampled_snr(ours, theirs) >= SAME:
                continue
            if partner:
                further = Region.before(self.theirs, its, self.taken)
                nodes = further.working or further.nodes
                how = f"goes on with {_named(nodes[0])}" if nodes else "gives another"
                raise self._mismatch(f"they part at the output '{value}', where {title_of(self.wide)} {how}")
            raise self._parting(Region.before(self.ours, value, self.paired))

    def _seek(self, forms: list[Form], region: Region) -> None:
        real = (form := most_rounded(forms)).real(self._read(form.name))
        starts = {self.paired[name].name for name in region.starts}
        keys = list(map(Key, reachable(self.theirs, starts, self.taken)))
        gathered = self._originals.gather(keys, self._control)
        arrays = {key.name: gathered[key] for key in keys}
        found = Candidates((self.ours, self.theirs), forms, region, real, arrays, self.taken)
        small = _small([*self._types(region), *(each.dtype for each in forms)])
        has_bodies = any(node.subgraphs for node in region.nodes)
        outputs = [self._exits[each.name] for each in forms if each.name in self._exits]
        if (chosen := found.choice(starts, outputs, is_narrow=bool(small) or has_bodies)) is None:
            for name in () if small else found.namesakes:
                far = f"is only {found.scores[name]:.1f} dB from {_named(found.regions[name].main)}"
                raise self._mismatch(f"they part at {_named(region.main)}, which is not quantised, yet {far}")
            return
        theirs, original = found.regions[chosen], arrays[chosen]
        if unmatched := region.unmatched_node(theirs):
            raise self._mismatch(f"they part at {_named(unmatched)}, for which the other model has nothing alike")
        if weight := mismatched_weight(self.narrow, region, self.wide, theirs, self._read):
            where = f"they part at {_named(region.main)}"
            raise self._mismatch(f"{where}, whose weights differ from '{weight}' by more than rounding")
        partner = ValuePair(chosen, original.dtype, forms)
        own = [original.dtype, *(self.taken[name].dtype for name in theirs.starts)]
        if small - _small([*own, *(self.wide.tensors[name].dtype for name in theirs.weights)]):
            if has_bodies or any(node.subgraphs for node in theirs.nodes):
                self.notes.append(f"What lies inside '{region.main.name}' is not measured, and stays as it is.")
            else:
                self._add(partner, region, theirs)
        self._pair(partner)

    def _add(self, partner: ValuePair, ours: Region, theirs: Region) -> None:
        """A node that only moves a layer's result joins that layer, so that restoring it leaves no rounding behind."""
        moves = all(only_moves(each) and each.inputs[0] in self.ours.data for each in ours.working)
        sources = [self._layer_of.get(self.paired[name].name) for name in ours.starts]
        main = theirs.heaviest(self.wide.tensors)
        layer = sources[0] if moves and len(sources) == 1 else None
        layer = self._layer_of[partner.name] = layer or self.layers.setdefault(
            main.name, NarrowLayer(main.name, main.op)
        )
        conversions = (self.ours.producers[each.name] for each in partner.forms)
        layer.narrow_nodes = list(
            dict.fromkeys([*layer.narrow_nodes, *(each.name for each in (*ours.nodes, *conversions))])
        )
        layer.wide_nodes = list(dict.fromkeys([*layer.wide_nodes, *(each.name for each in theirs.nodes)]))
        layer.results.append(partner)

    def _pair(self, partner: ValuePair) -> None:
        self.taken[partner.name], original = partner, self._original(partner.name)
        for form in partner.forms:
            self.paired[form.name], self._dtypes[form.name] = partner, form.dtype
            self._values.given[Key(form.name)] = read_only(np.asarray(form.of(original)))

    def _types(self, region: Region) -> Iterable[DType]:
        names = (*region.starts, *(name for node in region.nodes for name in node.outputs))
        yield from (self._dtypes[name] for name in names if name in self._dtypes)
        yield from (self.narrow.tensors[name].dtype for name in region.weights)

    def _is_sums(self, value: str) -> bool:
        """Whether it holds the whole sums of a product, which are yet to be scaled."""
        node = self.ours.producers[value]
        if node.op == "Cast" and node.inputs[0] in self.ours.producers and node.inputs[0] not in self.paired:
            return self._is_sums(node.inputs[0])
        return self._dtypes.get(value) == np.int32 and any(traits_of(each).contracts for each in node.lowering)

    def _parting(self, ours: Region) -> Mismatch:
        first, wide = next(iter(ours.working or ours.nodes), None), title_of(self.wide)
        if first is None:
            return self._mismatch("their outputs do not follow from their inputs in the same way")
        starts = Region.before(self.ours, first.outputs[0], self.paired).starts
        others = reachable(self.theirs, (self.paired[name].name for name in starts), self.taken)
        text = f"they part at {_named(first)}, whose result is like no value of {wide}"
        if its := next(others, None):
            shapes = [shape_text(np.shape(each)) for each in (self._read(first.outputs[0]), self._original(its))]
            text += f". That has {_named(self.theirs.producers[its])} there"
            text += f", which gives {shapes[1]} and not {shapes[0]}" * (shapes[0] != shapes[1])
        return self._mismatch(text)

    def _mismatch(self, why: str) -> Mismatch:
        return Mismatch(self.narrow, self.wide, why)

    def _read(self, name: str) -> Any:
        return self._values.gather([Key(name)], self._control)[Key(name)]

    def _original(self, name: str) -> Any:
        return self._originals.gather([Key(name)], self._control)[Key(name)]


def _named(node: Node) -> str:
    return f"'{node.name}' ({node.op})"


def _small(dtypes: Iterable[DType]) -> set[DType]:
    return {each for each in dtypes if each.itemsize < 4 and each.kind != "b"}
