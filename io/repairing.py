"""Repairing a quantised or float16 model: from the two models and some samples to the file with layers restored."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine import Control, InputError, Model, NetloupeError
from netloupe.engine.arrays import Array
from netloupe.engine.repairing.account import account
from netloupe.engine.repairing.layers import title_of
from netloupe.engine.repairing.measuring import Meter, Mixture
from netloupe.engine.repairing.pairing import correspond
from netloupe.engine.repairing.search import Search
from netloupe.engine.running.program import graph_of
from netloupe.io.errors import FormatError, about
from netloupe.io.inputs.many import Samples
from netloupe.io.loading import load
from netloupe.io.saving import save
from netloupe.io.saving.overwriting import files_read
from netloupe.io.staging import Staging
from netloupe.io.staging.system import check_writable

Inputs = Mapping[str, ArrayLike]


class Repair(Search):
    """Ranks the layers of a quantised or float16 model by the error that each causes. That takes a run for each.

    `narrow` is a model, or "float16" to have it made from `wide`. `inputs` is one sample or several.
    """

    def __init__(
        self,
        narrow: Model | str,
        wide: Model,
        inputs: Inputs | Sequence[Inputs] | Samples,
        *,
        threads: int | None = None,
        control: Control | None = None,
    ) -> None:
        from netloupe.io.formats.onnx.float16 import to_float16
        from netloupe.io.formats.onnx.skeletons import at_opset, model_of, opset_of, skeleton_of

        control, self.samples = control or Control(), _samples(inputs)
        given = [wide] if isinstance(narrow, str) else [narrow, wide]
        if isinstance(narrow, str) and narrow != "float16":
            raise InputError(f"Only a float16 model can be made, not {narrow}. Quantise the model with its own tools.")
        for each in given:
            if graph_of(each) and each.missing_weights:
                raise InputError(f"{title_of(each, 'A model')} lacks its weights, such as '{each.missing_weights[0]}'.")
        control.report(0, 1, "Reading the models")
        self._read = [*self.samples.files, *(path for each in given for path in files_read(each))]
        skeletons = list(map(skeleton_of, given))
        opset = max(map(opset_of, skeletons))
        skeletons = [at_opset(proto, each, opset) for proto, each in zip(skeletons, given, strict=True)]
        models = [model_of(proto, each.tensors, each.path) for proto, each in zip(skeletons, given, strict=True)]
        if isinstance(narrow, str):
            models.insert(0, to_float16(models[0], skeletons[0]))
            skeletons.insert(0, skeleton_of(models[0]))
            if not any(each.dtype == np.float16 for each in models[0].tensors.values()):
                raise InputError(f"{title_of(wide, 'The model')} has no float32 layer that could be float16.")
        self._skeletons = skeletons
        found = correspond(models[0], models[1], self.samples.inputs(0), threads, control)
        self.notes, self.titles = found.notes, (title_of(models[0], "the narrow model"), title_of(wide))
        if isinstance(narrow, str):
            self.titles = f"{self.titles[1]} in {narrow}", self.titles[1]
        self.wide_size = skeletons[1].ByteSize() + sum(each.stored_bytes for each in models[1].tensors.values())
        meter = Meter(found, self.samples.inputs, len(self.samples.names), skeletons[0].ByteSize(), threads, control)
        super().__init__(found.layers, meter, control)

    def account(self, mixed: Mixture) -> str:
        return account(self.narrow, mixed, self.wide_size, self.samples.names)

    def model(self, restored: Mixture | Iterable[str]) -> Model:
        """An ONNX model with these layers restored."""
        from netloupe.io.formats.onnx.mixing import mixed_message
        from netloupe.io.formats.onnx.skeletons import model_of

        mixer = self.meter.mixer
        graph = mixer.graph(restored.restored if isinstance(restored, Mixture) else self.checked(restored))
        return model_of(mixed_message(mixer, graph, *self._skeletons), mixer.tensors)

    def save(
        self,
        restored: Mixture | Iterable[str],
        path: str | PathLike[str],
        control: Control | None = None,
        *,
        warn: Callable[[str], object] = warnings.warn,
        overwrite: bool = False,
        inputs: Iterable[Path] = (),
    ) -> list[Path]:
        """As `save` does. Without `overwrite`, it replaces neither of the two models, nor a sample."""
        check_destination(path := Path(path), [], read := [*self._read, *inputs], overwrite=overwrite)
        overwrite = overwrite or self._is_mixture(path)
        return save(self.model(restored), path, None, control, warn=warn, overwrite=overwrite, inputs=read)

    def _is_mixture(self, path: Path) -> bool:
        """Another choice of layers drops tensors from an earlier one, but the two models still have them."""
        with suppress(NetloupeError):
            held = load(path) if path.is_file() else None
            return bool(held and held.format == "onnx" and held.tensors.keys() <= self.meter.mixer.tensors.keys())
        return False


def narrow_first(one: Model, other: Model) -> tuple[Model, Model]:
    """By the bytes of their weights."""
    sizes = [sum(tensor.stored_bytes for tensor in each.tensors.values()) for each in (one, other)]
    return (one, other) if sizes[0] <= sizes[1] else (other, one)


def check_destination(path: Path, models: Sequence[Model], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse now what can be told before the long work."""
    if path.suffix.lower() != ".onnx":
        raise FormatError("a mixed model is saved as ONNX. Give it a name that ends in .onnx", path)
    read = [*inputs, *(file for each in models for file in files_read(each))]
    with about(path):
        Staging(inputs=read, overwrite=overwrite).prepare(path)
        check_writable(path.resolve().parent)


def _samples(inputs: Inputs | Sequence[Inputs] | Samples) -> Samples:
    if isinstance(inputs, Samples):
        return inputs
    if not (given := [inputs] if isinstance(inputs, Mapping) else list(inputs)):
        raise InputError("Layers are measured on samples, and none was given.")

    def arrays(number: int) -> dict[str, Array]:
        return {name: np.array(each) for name, each in given[number].items()}

    return Samples([f"sample {number}" for number in range(len(given))], arrays, [])
