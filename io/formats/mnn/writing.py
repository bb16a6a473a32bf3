"""Saving: a copy of the source, with payloads overwritten where that is exact and parameter tables replaced if not."""

from collections import Counter
from typing import Any

import numpy as np

from netloupe.engine import Model, infer_types
from netloupe.engine.arrays import Array
from netloupe.io.binary.patching import PatchedFile
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import SaveJob
from netloupe.io.formats.mnn.reading import MnnOp, MnnSource
from netloupe.io.formats.mnn.schema import SCHEMA

Changes = dict[str, Any]
"""New values for the fields of a parameter table. None leaves one out."""
UNCOMPRESSED: dict[str, Changes] = {
    "weight": {"quanParameter": None},
    "float32s": {"dataType": "float32", "uint8s": None},
}


def write(job: SaveJob) -> None:
    original = job.original
    assert isinstance(original, MnnSource)
    edits = job.changed_values({name: weight.tensor for op in original.ops for name, weight in op.weights.items()})
    copy = PatchedFile(original.file)
    users = Counter(each.tensor.payload.offset for op in original.ops for each in op.weights.values() if each.tensor)
    widened, crashing = [], []
    for op in original.ops:
        edited = {name: edits[name] for name in op.weights if name in edits}
        fields = _pads(job, op) if edits and _lacks_pads(op) else {}
        if _lacks_pads(op) and not fields:
            crashing.append(op.name)
        if not fields and (payloads := _overwrites(op, edited, users)) is not None:
            for place, data in payloads.items():
                copy.overwrite(place, data)
            continue
        for name, values in edited.items():
            weight = op.weights[name]
            fields |= {weight.field: values, **UNCOMPRESSED.get(weight.field, {})}
            if weight.tensor and weight.tensor.encoding != "plain":
                widened.append(name)
        copy.replace_table(op.table.places["main"], _replacement(op, fields))
    if widened:
        job.warn(f"Saved exactly, as float32, which takes more room than the source's encoding: {listed(widened)}.")
    if crashing:
        job.warn(f"As in the source, {listed(crashing)} has SAME padding without 'pads', on which MNN 3 crashes.")
    copy.write(job.staging.file(job.path), job.control)


def _overwrites(op: MnnOp, edited: dict[str, Array], users: Counter[int]) -> dict[int, bytes] | None:
    """New payloads by place, if each edit fits exactly into one that no other tensor shares."""
    payloads = {}
    for name, values in edited.items():
        stored = op.weights[name].tensor
        if stored is None or users[stored.payload.offset] > 1 or (data := stored.encode(values)) is None:
            return None
        payloads[stored.payload.offset] = data
    return payloads


def _replacement(op: MnnOp, fields: Changes) -> bytearray:
    main = op.table["main"]
    if main.unknown:
        raise FormatError(
            f"op '{op.name}' would have to be rewritten, and would lose its '{main.unknown[0]}'. Save as .sqlite"
        )
    kept = dict(main)
    for field, value in fields.items():
        key, dot, inner = field.partition(".")
        kept[key] = kept[key] | {inner: value} if dot else value
    return SCHEMA.encode({key: value for key, value in kept.items() if value is not None}, op.table["main_type"])


def _lacks_pads(op: MnnOp) -> bool:
    main = op.table.get("main", {})
    given = main.get("common", main)
    same = "SAME" in (given.get("padMode"), given.get("padType")) and not given.get("isGlobal")
    return op.table["type"] in ("Convolution3D", "Pooling3D") and same and "pads" not in given


def _pads(job: SaveJob, op: MnnOp) -> Changes:
    """The runtime takes a SAME window's leading padding from `pads`, instead of computing it."""
    assert job.lowered is not None
    node = job.lowered.by_name[op.name]
    if node.problem:
        return {}
    if node.op == "Pooling3D":
        return {"pads": [0, 0, 0]}
    type = infer_types(Model(job.lowered, job.tensors)).get(node.inputs[0])
    sizes = [size for size in type.shape[2:] if isinstance(size, int)] if type and type.shape else []
    if len(sizes) != 3:
        return {}
    kernels, strides, dilations = (np.array(node.attributes.get(key, 1)) for key in ("kernels", "strides", "dilates"))
    total = (kernels - 1) * dilations - (np.array(sizes) - 1) % strides
    return {"common": op.table["main"]["common"] | {"pads": np.maximum(total, 0) // 2}}
