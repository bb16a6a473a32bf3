"""From a PyTorch module in this process to a `Model`, and its weights back. The user's own PyTorch does the work."""

import importlib
import re
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import InputError, Model
from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import raw_bytes
from netloupe.io.errors import listed
from netloupe.io.loading import load
from netloupe.io.loading.state_dicts import constants_of

SCRATCH = "netloupe-live-"
"""Starts the name of a temporary folder, which is no place to save to."""
_examples = weakref.WeakKeyDictionary[Model, dict[str, Array]]()


def from_torch(
    module: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None, *, dynamic_shapes: Any = None
) -> Model:
    """A model of a PyTorch module, by `torch.export.export` with these arguments. Its weights are copied."""
    torch = _torch()
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}.")
    args, kwargs = (args,) if isinstance(args, torch.Tensor) else tuple(args), dict(kwargs or {})
    module = getattr(module, "_orig_mod", module)  # What torch.compile wraps.
    title, folder = re.sub(r"\W", "_", type(module).__name__), Path(tempfile.mkdtemp(prefix=SCRATCH))
    try:
        try:
            if isinstance(module, torch.jit.ScriptModule):
                torch.jit.save(module, path := folder / f"{title}.pt")
            else:
                program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
                torch.export.save(program, path := folder / f"{title}.pt2")
        except Exception as error:
            raise InputError(f"PyTorch cannot export {title}: {str(error).strip()}") from error
        model = load(path)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    if any(each.training and _depends_on_mode(each) for each in module.modules()):
        model.notes += (f"{title} is in training mode, and so is this graph. For inference, call eval() first.",)
    given = [each for each in torch.utils._pytree.tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    names = model.graph.inputs if model.graph else ()
    if len(given) == len(names):
        # Keywords may come in another order than the arguments that they name.
        keywords = {name: each for name, each in kwargs.items() if name in names and isinstance(each, torch.Tensor)}
        _examples[model] = {
            name: to_numpy(each) for name, each in (dict(zip(names, given, strict=True)) | keywords).items()
        }
    return model


def copy_to_torch(model: Model, module: Any) -> list[str]:
    """Copy the model's weights into the module, in place, and give the names of those that changed.

    Nothing is copied unless all fit.
    """
    torch, module = _torch(), getattr(module, "_orig_mod", module)
    constants, pairs, missing = constants_of(model.graph, model.tensors), {}, []
    for name, tensor in model.tensors.items():
        is_edited = tensor is not model.opened.tensors.get(name)
        if name in constants and not any(each.tensors.get(name) is not tensor for each in model.history):
            continue
        target = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
        if not isinstance(target, torch.Tensor):
            missing += [name] * (is_edited or (name not in constants and is_float(tensor.dtype)))
        elif tuple(target.shape) != tensor.shape:
            shapes = f"{shape_text(tensor.shape)}, but {shape_text(tuple(target.shape))} in the module"
            raise InputError(f"'{name}' is {shapes}. Nothing was copied.")
        else:
            pairs[name] = target, tensor
    if missing:
        raise InputError(f"{type(module).__name__} has no tensor called {listed(missing)}. Nothing was copied.")
    changed = []
    with torch.no_grad():
        for name, (target, tensor) in pairs.items():
            if tensor.size:
                data = torch.from_numpy(np.array(raw_bytes(tensor.read())))
                new = data.view(getattr(torch, tensor.dtype.name)).reshape(tensor.shape).to(target.dtype)
                if raw_bytes(to_numpy(new)) != raw_bytes(to_numpy(target)):
                    target.copy_(new)
                    changed.append(name)
    return changed


def example_of(model: Model) -> Mapping[str, Array]:
    """The inputs that `from_torch` was given, by name."""
    return _examples.get(model, {})


def is_scratch(path: Path) -> bool:
    return path.parent.name.startswith(SCRATCH)


def to_numpy(value: Any) -> Array:
    """A copy of a PyTorch tensor of any type, on any device; or anything else as NumPy takes it."""
    if not hasattr(value, "detach"):
        return np.asarray(value)
    if not value.numel():
        return np.empty(tuple(value.shape), DTYPES[str(value.dtype).removeprefix("torch.")])
    data = value.detach().cpu().contiguous().reshape(-1).view(_torch().uint8).numpy()
    return np.array(data).view(DTYPES[str(value.dtype).removeprefix("torch.")]).reshape(tuple(value.shape))


def _depends_on_mode(module: Any) -> bool:
    return any(word in type(module).__name__ for word in ("Dropout", "DropPath", "BatchNorm"))


def _torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise InputError("This needs PyTorch in the same environment: pip install torch") from error
