"""Files to models and back, and sample inputs. No Qt and no Numba.

Importing this does not import onnx, nibabel or Pillow: each is loaded by the first file that needs it.
"""

from netloupe.io.binary.probe import Probe
from netloupe.io.errors import DataLoss, FileChanged, FormatError, PartialWeights, SourceChanged
from netloupe.io.fine_tuning import load_scans
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.formats.registry import file_format
from netloupe.io.inputs import Preparation, Sample, load_input, random_input
from netloupe.io.inputs.examples import load_examples
from netloupe.io.inputs.targets import load_target
from netloupe.io.live import copy_to_torch, from_torch
from netloupe.io.loading import load
from netloupe.io.loading.reopening import reopened
from netloupe.io.repairing import Repair
from netloupe.io.saving import save
from netloupe.io.training import resume_training

__all__ = [
    "Contents",
    "DataLoss",
    "FileChanged",
    "Format",
    "FormatError",
    "PartialWeights",
    "Preparation",
    "Probe",
    "Repair",
    "Sample",
    "SaveJob",
    "SourceChanged",
    "copy_to_torch",
    "file_format",
    "from_torch",
    "load",
    "load_examples",
    "load_input",
    "load_scans",
    "load_target",
    "random_input",
    "reopened",
    "resume_training",
    "save",
]
