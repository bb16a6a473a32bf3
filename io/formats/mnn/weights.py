"""The weights inside an op's parameters. The file gives them neither names nor shapes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.binary.flatbuffers import Fields
from netloupe.io.formats.mnn.encodings import Stored, compressed, half, plain
from netloupe.io.lowering.builder import CannotLower

VECTORS = {"Scale": ("scaleData", "biasData"), "LayerNorm": ("gamma", "beta"), "PRelu": ("slope",)}
SCALES = {
    "QuantizedFloatParam": {"scale": "tensorScale"},
    "EltwiseInt8": {
        "input0_scale": "inputQuan0.tensorScale",
        "input1_scale": "inputQuan1.tensorScale",
        "output_scale": "outputQuan.tensorScale",
    },
}
BLOB_FIELDS = {
    "float32": "float32s",
    "float16": "uint8s",
    "int32": "int32s",
    "int64": "int64s",
    "int8": "int8s",
    "uint8": "uint8s",
}
MAX_INLINE = 2 * MAX_RANK


@dataclass(frozen=True)
class MnnWeight:
    role: str
    field: str
    """Where the parameter table holds it when it is not compressed. A dot leads into a table inside it."""
    shape: tuple[int | None, ...]
    tensor: Stored | None
    """None if it has been stripped from the file."""


def weights_of(op: Fields) -> Iterator[MnnWeight]:
    main, kind = op.get("main"), op["main_type"]
    if main is None:
        return
    if _filled(main, "external"):
        raise CannotLower("its weights are 'external', in a .weight file, which is not implemented")
    if kind in ("Convolution2D", "Convolution3D") and op["type"] not in ("Im2Col", "Col2Im"):
        if len(op.numbers("inputIndexes")) < 2 or _holds_weight(main):
            yield from _convolution(str(op["type"]), main)
    elif kind == "Blob":
        yield from _blob(main)
    for role, field in SCALES.get(kind, {}).items():
        if not (vector := _filled(main, field)):
            raise CannotLower(f"its '{field}' is missing")
        yield MnnWeight(role, field, vector.shape, vector)
    for role, field in zip(("weight", "bias"), VECTORS.get(kind, ()), strict=False):
        if vector := _filled(main, field):
            yield MnnWeight(role, field, vector.shape, vector)
        elif kind == "Scale" and not _filled(main, "scaleData"):
            yield MnnWeight(role, field, (max(main["channels"], 0),), None)


def _holds_weight(main: Fields) -> bool:
    return "quanParameter" in main or "symmetricQuan" in main or bool(_filled(main, "weight"))


def _filled(table: Fields, field: str) -> Stored | None:
    inner, dot, rest = field.partition(".")
    if dot:
        return _filled(table[inner], rest) if inner in table else None
    return plain(table[field]) if field in table and table[field].size else None


def _convolution(type: str, main: Fields) -> Iterator[MnnWeight]:
    if (common := main.get("common")) is None:
        raise CannotLower("it has no 'common' parameters")
    outputs = common["outputCount"]
    if "kernelX" in common:
        kernel, group = [common["kernelY"], common["kernelX"]], outputs if "Depthwise" in type else common["group"]
    else:
        kernel, group = common["kernels"].read()[:4].tolist() if "kernels" in common else [], 1
    if min(outputs, group, *kernel) < 1 or outputs % group:
        raise CannotLower("its 'outputCount', 'group' and kernel sizes do not fit together")
    integer = type.endswith("Int8")
    if integer and ("quanParameter" in main or not _filled(main, "symmetricQuan.weight")):
        raise CannotLower("integer inference is implemented only with a 'symmetricQuan' and no 'quanParameter'")
    field = "symmetricQuan.weight" if integer else "weight"
    flat = compressed(main["quanParameter"]) if "quanParameter" in main else _filled(main, field)
    transposed = type.startswith(("Deconvolution", "ConvTranspose"))
    width = outputs // group if transposed else outputs
    # `inputCount` is zero, or per group, in old files.
    inputs, rest = divmod(flat.size, width * math.prod(kernel)) if flat else (None, 0)
    if rest or inputs == 0:
        raise CannotLower("the size of its weight does not fit its 'outputCount' and kernel")
    shape: tuple[Any, ...] = (inputs, width, *kernel) if transposed else (width, inputs, *kernel)
    yield MnnWeight("weight", field, shape, flat and replace(flat, shape=shape))
    if integer:
        for role in ("bias", "scale"):
            if not (vector := _filled(main, field := f"symmetricQuan.{role}")) or vector.size != outputs:
                raise CannotLower(f"the size of its '{field}' is not its 'outputCount'")
            yield MnnWeight(role, field, vector.shape, vector)
        return
    if (bias := _filled(main, "bias")) and bias.size != outputs:
        raise CannotLower("the size of its bias is not its 'outputCount'")
    if bias or not flat:
        yield MnnWeight("bias", "bias", (outputs,), bias)


def _blob(main: Fields) -> Iterator[MnnWeight]:
    type, shape = main["dataType"], tuple(main["dims"].read()[: MAX_RANK + 1].tolist()) if "dims" in main else ()
    if type not in BLOB_FIELDS:
        raise CannotLower(f"a constant of type {type} is not implemented")
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 1 << 31:
        raise CannotLower("its 'dims' are impossible")
    flat = _filled(main, BLOB_FIELDS[type])
    flat = half(flat.payload) if flat and type == "float16" else flat
    if (flat or not type.startswith("float")) and (flat.size if flat else 0) != math.prod(shape):
        raise CannotLower("its data does not fill its 'dims'")
    # Short integer vectors are shapes and permutations. They belong to the graph, whose lowering depends on them.
    if math.prod(shape) > (MAX_INLINE if type == "int32" else 0):
        field = "float32s" if type == "float16" else BLOB_FIELDS[type]
        yield MnnWeight("value", field, shape, flat and replace(flat, shape=shape))
