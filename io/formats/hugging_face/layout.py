"""Which files of a Hugging Face folder are what."""

from contextlib import suppress
from pathlib import Path

from netloupe.io.binary.files import side_file
from netloupe.io.binary.trees import Tree
from netloupe.io.errors import FormatError

CONFIG = "config.json"
WEIGHTS = "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"
"""In the order in which `from_pretrained` looks for them."""
USUAL_GRAPHS = "model.onnx", "encoder_model.onnx", "decoder_model.onnx"
TEXTS = ".json", ".txt", ".model", ".spm", ".jinja", ".md", ".tiktoken", ".codes", ".py"


def folder_of(path: Path) -> Path:
    return path.parent if path.name == CONFIG else path


def title_of(path: Path) -> str:
    """With the folder's name, if the file's is the same for all models."""
    return "/".join(path.parts[-2:]) if path.name in (CONFIG, *WEIGHTS) else path.name


def weights_in(folder: Path) -> str | None:
    return next((name for name in WEIGHTS if (folder / name).is_file()), None)


def graphs_in(folder: Path) -> list[str]:
    """The ONNX files, with the plainest first."""

    def rank(name: str) -> tuple[int, int]:
        return (*USUAL_GRAPHS, Path(name).name).index(Path(name).name), len(name)

    return sorted((name for name in _names(folder) if name.lower().endswith(".onnx")), key=rank)


def models_in(folder: Path) -> list[str]:
    return [*graphs_in(folder), *(name for name in WEIGHTS if (folder / name).is_file())]


def variants_in(folder: Path) -> list[str]:
    """The files that give a graph. The configuration does so through transformers."""
    return [*graphs_in(folder), *([CONFIG] if weights_in(folder) else [])]


def variants_around(path: Path) -> list[Path]:
    """Of the folder that an open model is, or lies in."""
    folder, is_part = home_of(path), path.is_dir() or path.name == CONFIG or path.suffix.lower() == ".onnx"
    return [folder / name for name in variants_in(folder)] if is_part and (folder / CONFIG).is_file() else []


def home_of(model: Path) -> Path:
    """The folder with a model's configuration. ONNX files often lie one below it."""
    folder = model.absolute() if model.is_dir() else model.absolute().parent
    return folder.parent if folder.name == "onnx" and (folder.parent / CONFIG).is_file() else folder


def companions_in(folder: Path) -> list[str]:
    """What a copy takes along. Other forms of the weights stay behind, since they would lack the edits."""
    names = []
    for name in _names(folder):
        is_text = (name.lower().endswith(TEXTS) or name == "LICENSE") and not name.endswith(".index.json")
        is_module = "/" in name and name[0].isdecimal()  # Such as sentence-transformers' 2_Dense.
        if is_module or (is_text and "/" not in name):
            with suppress(FormatError):  # A link may lead anywhere.
                side_file(folder / CONFIG, name)
                names.append(name)
    return names


def _names(folder: Path) -> list[str]:
    return [name for name in Tree(folder).names(depth=2) if "/." not in f"/{name}"]
