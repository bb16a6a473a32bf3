"""The formats that Netloupe knows, and how a file is matched to one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from netloupe.engine import NetloupeError
from netloupe.engine.plugins import load_plugins, undo_on_failure
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError
from netloupe.io.format import Format
from netloupe.io.formats.ccv import Ccv
from netloupe.io.formats.gguf import Gguf
from netloupe.io.formats.hugging_face import HuggingFace
from netloupe.io.formats.hugging_face.layout import folder_of
from netloupe.io.formats.keras import Keras, KerasHdf5
from netloupe.io.formats.mnn import Mnn
from netloupe.io.formats.monai_bundle import MonaiBundle
from netloupe.io.formats.mxnet import MxnetParams, MxnetSymbol
from netloupe.io.formats.nnunet import NnUNet
from netloupe.io.formats.numpy_files import Npy, Npz
from netloupe.io.formats.onnx import Onnx
from netloupe.io.formats.paddle import PaddleLite, PaddleParams
from netloupe.io.formats.pytorch import PyTorch
from netloupe.io.formats.pytorch.exported import ExportedProgram
from netloupe.io.formats.pytorch.script import TorchScript
from netloupe.io.formats.safetensors import Safetensors
from netloupe.io.formats.shards import ShardIndex
from netloupe.io.formats.tflite import Tflite
from netloupe.io.formats.tvm import TvmJson, TvmParams
from netloupe.io.formats.unsupported import why_unsupported

FormatClass = TypeVar("FormatClass", bound=type[Format])

BUILT_IN: tuple[Format, ...] = (
    Ccv(),
    MonaiBundle(),
    NnUNet(),
    Gguf(),
    Keras(),
    KerasHdf5(),
    HuggingFace(),
    Safetensors(),
    Npz(),
    Npy(),
    ExportedProgram(),
    TorchScript(),
    PyTorch(),
    ShardIndex(Safetensors(), PyTorch()),
    MxnetSymbol(),
    TvmJson(),
    TvmParams(),
    PaddleLite(),
    PaddleParams(),
    MxnetParams(),
    Tflite(),
    Mnn(),
    Onnx(),  # Last, because protobuf has no signature.
)
_added: list[Format] = []


def file_format(kind: FormatClass) -> FormatClass:
    """Register a subclass of `Format`."""
    format = kind()
    if not (format.title and isinstance(format.suffixes, tuple) and format.suffixes):
        raise TypeError(f"the format '{format.name}' needs a title and a tuple of suffixes")
    if any(each.name == format.name for each in (*BUILT_IN, *_added)):
        raise ValueError(f"there is a format named '{format.name}' already")
    _added.append(format)
    undo_on_failure(lambda: _added.remove(format))
    return kind


def formats() -> tuple[Format, ...]:
    load_plugins()
    return (*BUILT_IN, *_added)


def model_suffixes() -> tuple[str, ...]:
    return tuple(dict.fromkeys(suffix for format in formats() for suffix in format.suffixes))


def format_of(path: Path) -> Format:
    probe, failures = Probe(path), list(load_plugins())
    # Added formats are asked first: ours take any JSON for a graph, and refuse kinds of file that theirs may read.
    for format in _added:
        try:
            if format.recognises(probe):
                return format
        except Exception as error:
            failures.append(f"The format '{format.name}' failed to look at it ({type(error).__name__}: {error}).")
    reason = why_unsupported(probe)
    if not reason and (found := next((each for each in BUILT_IN if each.recognises(probe)), None)):
        return found
    raise FormatError(". ".join([reason or _why_unknown(probe), *(each.rstrip(".") for each in failures)]))


def _why_unknown(probe: Probe) -> str:
    if probe.is_folder:
        return "this is not a file, nor the folder of an nnU-Net, MONAI or Hugging Face model. Choose a file inside it"
    if any(format.goes_by(probe.path) for format in formats()):
        return (
            f"this is not a model that Netloupe can open: it does not start as any {probe.path.suffix} file that it "
            "reads. If it is cut off or damaged, copy or download it again"
        )
    return f"this is not a model that Netloupe can open. It reads: {', '.join(each.title for each in formats())}"


def split_name(path: Path) -> tuple[str, str]:
    """A file's stem and suffix, of which an index of shards has several parts."""
    if (path := folder_of(path)).is_dir():
        return path.resolve().name.replace(".", "_"), ""  # With a dot, a copy's name would seem to have a suffix.
    suffixes = [suffix for suffix in model_suffixes() if path.name.lower().endswith(suffix)]
    end = len(path.name) - max(map(len, (path.suffix, *suffixes)))
    return path.name[:end], path.name[end:]


def format_named(name: str) -> Format:
    for format in formats():
        if format.name == name:
            return format
    reason = f"its graph is in the format '{name}', which this version does not know."
    raise FormatError(
        " ".join(
            [reason, "Upgrade Netloupe, or use pip to install it with the plug-in that reads it.", *load_plugins()]
        )
    )


@contextmanager
def blaming(format: Format) -> Iterator[None]:
    """A plug-in's own fault becomes an error that names it."""
    try:
        yield
    except Exception as error:
        if format in BUILT_IN or isinstance(error, NetloupeError | OSError | MemoryError):
            raise
        raise FormatError(f"the plug-in's format '{format.name}' failed ({type(error).__name__}: {error})") from error
