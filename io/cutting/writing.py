"""Writing a part and its values, all or nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from netloupe.engine import Control, NetloupeError, Session
from netloupe.engine.arrays import Array
from netloupe.engine.running.program import graph_of
from netloupe.io.cutting.parts import Part
from netloupe.io.errors import FormatError, about
from netloupe.io.format import SaveJob
from netloupe.io.inputs.writing import check_results_file, write_archive
from netloupe.io.staging import Staging

if TYPE_CHECKING:
    from onnx import ModelProto

GRAPH_NAME = "part"
"""By this a later cut knows a file that it may replace."""


@dataclass(frozen=True)
class SavedPart:
    files: list[Path]
    part: Part
    """As it was written."""


def save_part(
    part: Part,
    path: str | PathLike[str],
    *,
    anonymous: bool = False,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    control: Control | None = None,
) -> SavedPart:
    """Write the part as ONNX, with its values beside it in `NAME.inputs.npz` and `NAME.outputs.npz`.

    `anonymous` replaces its weights, names and inputs. The files in `inputs` may not be replaced.
    """
    from netloupe.io.formats.onnx.writing import message_of, write_message

    path, inputs, control = Path(path), list(inputs), control or Control()
    check_destination(path, inputs, overwrite)
    with about(path), Staging(inputs=inputs, overwrite=overwrite) as staging:
        if part.graph.source is None:
            raise FormatError("this graph was not read from a file, so there is no format to store it in")
        job = SaveJob(
            path, part.graph.source, part.model.tensors, None, None, staging, control, lambda _: None, part.graph
        )
        _trim(message := message_of(job))
        if anonymous:
            message, part = _anonymous(message, part, control)
            job = replace(job, graph=part.graph.source, tensors=part.model.tensors, lowered=None)
        for file, arrays in zip(value_files(path), (part.inputs, part.outputs), strict=True):
            if arrays is not None:
                write_archive(arrays, staging.file(file))
            elif file.exists():
                staging.refuse_loss("it is left from another cut, and would pass for this one's. Delete it", file)
                part = replace(part, notes=(*part.notes, f"{file.name} is left from another cut."))
        write_message(message, job)
    return SavedPart(sorted(staging.destinations, key=lambda each: each != path), part)


def value_files(path: Path) -> list[Path]:
    return [path.with_suffix(f".{word}.npz") for word in ("inputs", "outputs")]


def check_destination(path: Path, inputs: list[Path], overwrite: bool) -> None:
    """Refuse, before the work, what a part must not replace."""
    with about(path), Staging(inputs=inputs, overwrite=overwrite) as staging:
        if path.suffix.lower() != ".onnx":
            raise FormatError("a part is written as ONNX. Give it the suffix .onnx")
        staging.prepare(path)
        if path.is_file() and path.stat().st_size and not _holds_a_part(path):
            staging.refuse_loss("it holds something other than a part, which would be lost. Choose another name", path)
    for each in value_files(path):
        check_results_file(each, inputs, overwrite)


def _holds_a_part(path: Path) -> bool:
    from google.protobuf.message import DecodeError

    from netloupe.io.formats.onnx import wire

    try:
        with path.open("rb") as file:
            return bool(wire.parse(file)[0].graph.name == GRAPH_NAME)
    except (DecodeError, NetloupeError):
        return False


def _trim(message: "ModelProto") -> None:
    """What is about the whole model, and the functions that the part does not call."""
    from netloupe.io.formats.onnx.protos import all_nodes

    message.graph.name = GRAPH_NAME
    message.ClearField("training_info")
    functions, called = {(each.domain, each.name, each.overload): each for each in message.functions}, set()
    pending = list(all_nodes(message.graph.node))
    while pending:
        if (key := ((node := pending.pop()).domain, node.op_type, node.overload)) in functions and key not in called:
            called.add(key)
            pending += all_nodes(functions[key].node)
    for key in functions.keys() - called:
        message.functions.remove(functions[key])


def _anonymous(message: "ModelProto", part: Part, control: Control) -> tuple["ModelProto", Part]:
    from netloupe.io.cutting.anonymous import Anonymous
    from netloupe.io.formats.onnx.skeletons import model_of

    hidden = Anonymous(message, part)
    model = model_of(hidden.message, {})
    new = Part(graph_of(model), model, None if part.inputs is None else hidden.inputs(part.inputs))
    outputs: Mapping[str, Array] | None = None
    try:
        outputs = None if new.inputs is None else Session(new.model).run(new.inputs, control=control)
    except NetloupeError as error:
        new = replace(
            new, notes=(f"The part has no outputs to save, since it does not run on made-up values. {error}",)
        )
    return hidden.message, replace(new, outputs=outputs)
