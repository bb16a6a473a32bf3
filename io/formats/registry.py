"""The formats that Netloupe knows, and how a file is matched to one."""

from pathlib import Path

from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError
from netloupe.io.format import Format
from netloupe.io.formats.ccv import Checkpoint
from netloupe.io.formats.mnn import Mnn
from netloupe.io.formats.mxnet import MxnetParams, MxnetSymbol
from netloupe.io.formats.numpy_files import Npy, Npz
from netloupe.io.formats.onnx import Onnx
from netloupe.io.formats.paddle import PaddleLite, PaddleParams
from netloupe.io.formats.pytorch import PyTorch
from netloupe.io.formats.safetensors import Safetensors
from netloupe.io.formats.shards import ShardIndex
from netloupe.io.formats.tvm import TvmJson, TvmParams
from netloupe.io.formats.unsupported import why_unsupported

FORMATS: tuple[Format, ...] = (
    Checkpoint(),
    Safetensors(),
    Npz(),
    Npy(),
    PyTorch(),
    ShardIndex(Safetensors(), PyTorch()),
    MxnetSymbol(),
    TvmJson(),
    TvmParams(),
    PaddleLite(),
    PaddleParams(),
    MxnetParams(),
    Mnn(),
    Onnx(),  # Last, because protobuf has no signature.
)


def format_of(path: Path) -> Format:
    probe = Probe(path)
    if reason := why_unsupported(probe):
        raise FormatError(reason)
    for format in FORMATS:
        if format.recognises(probe):
            return format
    if probe.is_folder:
        raise FormatError("this is not a file. Choose a file inside it")
    if any(format.goes_by(path) for format in FORMATS):
        raise FormatError(
            f"this is not a model that Netloupe can open: it does not start as any {path.suffix} file that it reads. "
            "If it is cut off or damaged, copy or download it again"
        )
    raise FormatError(f"this is not a model that Netloupe can open. It reads: {', '.join(f.title for f in FORMATS)}")


def split_name(path: Path) -> tuple[str, str]:
    """A file's stem and suffix, of which an index of shards has several parts."""
    suffixes = [suffix for format in FORMATS for suffix in format.suffixes if path.name.lower().endswith(suffix)]
    end = len(path.name) - max(map(len, (path.suffix, *suffixes)))
    return path.name[:end], path.name[end:]


def format_named(name: str) -> Format:
    for format in FORMATS:
        if format.name == name:
            return format
    raise FormatError(f"its graph is in the format '{name}', which this version does not know. Upgrade Netloupe")
