"""The JSON of an exported program. A union in it is an object with one key."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from netloupe.engine.arrays import DType
from netloupe.engine.model.graph import check_node_count
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FETCH_AGAIN, WRONG_FORM, FormatError

Json = Any
NEWEST_SCHEMA = 8
_TYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), 1)),
    **{10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16", 34: "uint32", 35: "uint64"},
    **dict(enumerate(("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"), 29)),
}


class StoredInput(NamedTuple):
    place: int
    name: str
    is_parameter: bool
    in_state_dict: bool


@contextmanager
def well_formed() -> Iterator[None]:
    """For code that takes the JSON to be as the schema says."""
    try:
        yield
    except WRONG_FORM as error:
        what = f"'{error.args[0]!s:.80}' is missing" if isinstance(error, KeyError) else f"{error!s:.120}"
        raise FormatError(f"its program is not as torch.export writes it ({what}). {FETCH_AGAIN}") from error


def union(value: Json) -> tuple[str, Json]:
    """Before PyTorch 2.3, the other alternatives were written as null."""
    [found] = [(key, each) for key, each in value.items() if each is not None]
    return found


def text(value: Json) -> str:
    if not (isinstance(value, str) and value):
        raise ValueError(f"{value!r:.40} is not a name")
    return value


def element_type(code: int) -> DType:
    if code not in _TYPES:
        raise FormatError(f"it has tensors of PyTorch's element type {code!s:.20}, which Netloupe does not read")
    return DTYPES[_TYPES[code]]


def stored_inputs(program: Json) -> Iterator[StoredInput]:
    """The graph's inputs that are parameters, buffers or constants, in state-dict order."""
    for place, (kind, spec) in enumerate(map(union, program["graph_module"]["signature"]["input_specs"])):
        if kind in ("parameter", "buffer", "tensor_constant"):
            is_kept = kind != "tensor_constant" and spec.get("persistent", True)
            yield StoredInput(place, text(spec[f"{kind}_name"]), kind == "parameter", is_kept)


def essentials(program: Json) -> Json:
    """What a project keeps. Most of the rest is stack traces, with the paths of the machine that wrote them."""
    version = program["schema_version"]
    if (major := version["major"] if isinstance(version, dict) else version) > NEWEST_SCHEMA:
        raise FormatError(f"its schema is version {major}, and Netloupe reads up to {NEWEST_SCHEMA}. Upgrade Netloupe")
    module = program["graph_module"]
    root = next((each["signature"] for each in module.get("module_call_graph", ()) if not each["fqn"]), None) or {}
    kept = {"graph": _trimmed(module["graph"]), "signature": module["signature"]}
    return {"graph_module": kept, "argument_names": root.get("forward_arg_names") or []}


def _trimmed(graph: Json) -> Json:
    check_node_count(len(graph["nodes"]))
    for node in graph["nodes"]:
        node["metadata"] = {"nn_module_stack": node["metadata"].get("nn_module_stack", "")}
        for each in node["inputs"]:
            if body := each["arg"].get("as_graph"):
                _trimmed(body["graph"])
    values = graph["tensor_values"]
    graph["tensor_values"] = {name: {key: meta[key] for key in ("dtype", "sizes")} for name, meta in values.items()}
    return graph
