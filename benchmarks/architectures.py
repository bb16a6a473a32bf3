"""Published architectures in each form that PyTorch can write, held against PyTorch: `make test-architectures`.

Outputs are compared with the module's own. Gradients are compared with autograd in float64. The networks are tiny and
their weights are random. A form that PyTorch itself cannot write is listed as such.
"""

import argparse
import copy
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from architecture_cases import ARCHITECTURES
from torch.utils._pytree import tree_leaves

from netloupe.engine import Session
from netloupe.io import load, save

TOLERANCE, GRADIENT_TOLERANCE = 2e-4, 2e-3
ONLY_BATCH_FREE = ("timm-lcnet", "monai-swin-unetr")
"""PyTorch takes many minutes over padding that depends on free sizes."""


def exported(module, inputs, path, decomposed=False, free=False):
    axes = 1 if path.stem.startswith(ONLY_BATCH_FREE) else None
    sizes = tuple(dict.fromkeys(range(x.ndim)[:axes], torch.export.Dim.AUTO) for x in inputs) if free else None
    program = torch.export.export(module, inputs, dynamic_shapes=sizes)
    torch.export.save(program.run_decompositions() if decomposed else program, path)


def traced(module, inputs):
    return torch.jit.trace(module, inputs, check_trace=False, strict=False)


FORMS = {
    "export": exported,
    "decomposed": lambda module, inputs, path: exported(module, inputs, path, decomposed=True),
    "free": lambda module, inputs, path: exported(module, inputs, path, free=True),
    "traced": lambda module, inputs, path: traced(module, inputs).save(path),
    "scripted": lambda module, inputs, path: torch.jit.script(module).save(path),
    "frozen": lambda module, inputs, path: torch.jit.freeze(traced(module, inputs)).save(path),
}
EXPORTS = ("export", "decomposed", "free")
CHANGED_BY_SAVING = ("no-gradients", "views-shared", "attention")
"""Some forms lose `no_grad`, copy in an idle dropout, or give a masked row a gradient of NaN. These cases are held
against PyTorch's own run of the file."""


def tensors_of(result):
    return [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]


def shaken(module):
    """Fresh modules have zero biases, unit scales and dead residual branches, which hide mistakes."""
    with torch.no_grad():
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            if isinstance(tensor, torch.nn.Parameter) or name.endswith(("running_mean", "running_var")):
                tensor += 0.05 * torch.randn_like(tensor)
    return module.eval()


def expected(module, inputs, widened=True):
    """The outputs, targets, and the gradients of the mean squared error by name or by an input's place."""
    with torch.no_grad():
        outputs = tensors_of(module(*(x.clone() for x in inputs)))
    targets = [torch.randn(y.shape) if y.is_floating_point() else None for y in outputs]
    wide = copy.deepcopy(module).double() if widened else module
    given = [(x.double() if widened else x.clone()).requires_grad_() if x.is_floating_point() else x for x in inputs]
    pairs = zip(tensors_of(wide(*(x.clone() for x in given))), targets, strict=True)
    loss = sum(((y - target) ** 2).mean() for y, target in pairs if target is not None)
    if isinstance(loss, torch.Tensor) and loss.requires_grad:
        loss.backward()
    leaves = dict(wide.named_parameters()) | dict(enumerate(given))
    return outputs, targets, {name: each.grad.numpy() for name, each in leaves.items() if each.grad is not None}


def error_of(name, got, want, tolerance, floor=1e-30):
    assert got.shape == want.shape, f"{name} is {got.shape}, not {want.shape}"
    got, want, finite = got.astype(float), want.astype(float), np.isfinite(want)
    assert np.array_equal(got[~finite], want[~finite], equal_nan=True), f"{name} differs in what is not finite"
    error = np.abs(got[finite] - want[finite]).max(initial=0) / np.abs(want[finite]).max(initial=floor)
    assert error <= tolerance, f"{name} is off by {error:.1e}"
    return error


def compare(path, inputs, outputs, targets, gradients, frozen=False, onnx=False):
    """The largest relative errors, forward and backward. A frozen file has gradients only for its inputs."""
    model = load(path)
    problems = [f"{node.name}: {node.problem}" for node in model.graph.all_nodes.values() if node.problem]
    feeds = dict(zip(model.graph.inputs, (x.numpy() for x in inputs), strict=False))
    session, names = Session(model), list(model.graph.outputs)
    try:
        got = session.run(feeds)
    except Exception as error:
        raise AssertionError("; ".join(problems[:3]) or error) from error
    wanted = dict(zip(names, (y.numpy() for y in outputs), strict=True))
    assert (found := [got[name].dtype for name in names]) == [y.dtype for y in wanted.values()], f"it gives {found}"
    forward = max(error_of(name, got[name], y, TOLERANCE) for name, y in wanted.items())
    if onnx:
        import onnxruntime

        save(model, path.with_suffix(".onnx"), overwrite=True, warn=lambda _: None)
        runtime = onnxruntime.InferenceSession(path.with_suffix(".onnx"))
        for name, y in zip(names, runtime.run(names, feeds), strict=True):
            error_of(f"{name} in ONNX Runtime", y, wanted[name], TOLERANCE)
    named = {
        model.graph.inputs[key] if isinstance(key, int) else key: each
        for key, each in gradients.items()
        if each.any() and (isinstance(key, int) or not frozen)
    }
    if not named:
        return forward, 0.0
    aims = {name: target.numpy() for name, target in zip(names, targets, strict=True) if target is not None}
    got = session.gradients(feeds, aims, loss="mse")
    # A bias in front of a normalisation has a true gradient of zero, so it is judged on the model's scale.
    floor = 1e-2 * max(np.abs(np.nan_to_num(each)).max() for each in named.values())
    errors = (
        error_of(f"the gradient of {key}", got[key], each, GRADIENT_TOLERANCE, floor) for key, each in named.items()
    )
    return forward, max(errors)


def compare_larger(path, inputs):
    """Forward, with each free size doubled. PyTorch's own program tells whether the export allows that."""
    model = load(path)
    shapes = [model.graph.types[name].shape for name in model.graph.inputs]
    larger = [x.repeat([2 - isinstance(size, int) for size in shape]) for x, shape in zip(inputs, shapes, strict=True)]
    larger = [x + torch.rand_like(x) if x.is_floating_point() else x for x in larger]
    try:
        with torch.no_grad():
            outputs = tensors_of(torch.export.load(path).module()(*(x.clone() for x in larger)))
    except (AssertionError, RuntimeError, IndexError):
        return
    got = Session(model).run(dict(zip(model.graph.inputs, (x.numpy() for x in larger), strict=True)))
    for name, y in zip(model.graph.outputs, outputs, strict=True):
        error_of(f"{name} at twice the size", got[name], y.numpy(), TOLERANCE)


def own_answers(path, form, inputs):
    return expected(torch.export.load(path).module() if form in EXPORTS else torch.jit.load(path), inputs, False)


def check(name, build, forms, folder, onnx):
    """Prints a line for each form, and yields whether it agrees. None if PyTorch cannot write it."""
    torch.manual_seed(0)
    module, inputs = build()
    wanted = expected(shaken(module), inputs)
    for form in forms:
        path = folder / f"{name}-{form}.{'pt2' if form in EXPORTS else 'pt'}"
        try:
            if not path.exists():
                FORMS[form](module, tuple(x.clone() for x in inputs), path)
        except Exception as error:
            print(f"| {name} | {form} | PyTorch cannot write it ({type(error).__name__}) |", flush=True)
            path.unlink(missing_ok=True)
            yield None
            continue
        try:
            answers = own_answers(path, form, inputs) if name in CHANGED_BY_SAVING else wanted
            forward, backward = compare(path, inputs, *answers, frozen=form == "frozen", onnx=onnx)
            if form == "free":
                compare_larger(path, inputs)
        except Exception as error:
            print(f"| {name} | {form} | FAILS: {type(error).__name__}: {error!s:.400} |", flush=True)
            yield False
        else:
            print(f"| {name} | {form} | forward {forward:.0e}, backward {backward:.0e} |", flush=True)
            yield True


def main(cases, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--models", nargs="+", default=[""], help="those whose names hold one of these texts")
    parser.add_argument("--keep", type=Path, help="a folder in which the files stay, and are used again")
    parser.add_argument("--onnx", action="store_true", help="also export each to ONNX, and run that in ONNX Runtime")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.mha.set_fastpath_enabled(False)
    print("| Model | Form | Largest relative error |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        picked = {name: each for name, each in cases.items() if any(text in name for text in arguments.models)}
        results = [each for case in picked.items() for each in check(*case, arguments.forms, folder, arguments.onnx)]
    print(f"\n{results.count(True)} agree, {results.count(False)} fail, and PyTorch cannot write {results.count(None)}")
    sys.exit(False in results or True not in results)


if __name__ == "__main__":
    main(ARCHITECTURES, __doc__)
