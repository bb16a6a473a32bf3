"""Files that ship with Netloupe: themes, icons and the example."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

__all__ = ["EXAMPLE", "Example"]


@dataclass(frozen=True)
class Example:
    """A small 3D U-Net that finds the lesions in a synthetic head scan. `make_example` makes these files."""

    graph: Path
    weights: Path
    inputs: Mapping[str, Path]
    targets: Mapping[str, Path]
    scans: Path
    """A folder of whole scans, of other sizes and orientations than the network's input."""
    labels: Path
    options: Mapping[str, str]
    """Of the pipeline that brings them to what the network was trained on."""


_folder = Path(__file__).parent / "example"
EXAMPLE = Example(
    _folder / "unet.json",
    _folder / "unet.ckpt",
    {"scan": _folder / "scan.nii.gz"},
    {"output_0": _folder / "lesions.nii.gz"},
    _folder / "heads",
    _folder / "head_labels",
    {"orientation": "SPL", "spacing": "4", "classes": "lesion"},
)
