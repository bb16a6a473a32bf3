"""Netloupe beside PyTorch, ONNX Runtime and OpenVINO. A ratio is the fastest peer's time over ours."""

import copy
import importlib
import statistics
import sys

import numpy as np
import onnxruntime
import torch
from published import OTHERS, VOLUMES
from timing import best_times
from workloads import LAYERS, NETWORKS, noise

from netloupe.engine import Session
from netloupe.io import load

sys.modules["openvino_telemetry"] = None  # Or importing OpenVINO would report to its makers.
openvino = importlib.import_module("openvino")
SUITES = {"Layers": LAYERS, "Network": NETWORKS, "Published, 3D": VOLUMES, "Published, 2D and text": OTHERS}


def in_both_layouts(module, *arrays):
    tensors = [torch.from_numpy(array) for array in arrays]
    if arrays[0].ndim < 4:
        return {"PyTorch": (module, *tensors)}
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}[arrays[0].ndim]
    last = [each.contiguous(memory_format=layout) if each.ndim == arrays[0].ndim else each for each in tensors]
    return {
        "PyTorch": (module, *tensors),
        "PyTorch, channels last": (copy.deepcopy(module).to(memory_format=layout), *last),
    }


def forward(module, path, x, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    runtime, session = onnxruntime.InferenceSession(path, options), Session(load(path), threads)
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()

    def in_torch(module, x):
        return torch.inference_mode()(lambda: [module(x).numpy()])

    return {name: in_torch(*operands) for name, operands in in_both_layouts(module, x).items()} | {
        "ONNX Runtime": lambda: runtime.run(None, {"x": x}),
        "OpenVINO": lambda: [request.infer([x], share_inputs=True, share_outputs=True)[0]],
        "Netloupe": lambda: [session.run({"x": x})["y"]],
    }


def backward(module, path, x, threads):
    """Forward, the loss, and every parameter's gradient. Only PyTorch can do that too."""
    (y := module(torch.from_numpy(x))).sum().backward()
    names = [name for name, parameter in module.named_parameters() if parameter.grad is not None]
    session, target = Session(load(path), threads), noise(y.shape, seed=1)

    def in_torch(module, x, target):
        parameters = [*map(module.get_parameter, names)]
        return lambda: torch.autograd.grad(torch.nn.functional.mse_loss(module(x), target), parameters)

    return {name: in_torch(*operands) for name, operands in in_both_layouts(module, x, target).items()} | {
        "Netloupe": lambda: list(session.gradients({"x": x}, {"y": target}, wrt=names).values())
    }


def ratio(contenders, tolerance):
    ours, theirs = (np.concatenate([np.ravel(each) for each in contenders[name]()]) for name in ("Netloupe", "PyTorch"))
    if not (error := np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)) < tolerance:
        raise SystemExit(f"The result is wrong: its relative error is {error:.1e}.")
    times = best_times(contenders)
    ours, peer = times.pop("Netloupe"), min(times, key=times.get)
    return times[peer] / ours, f"{ours * 1e3:.0f} ms | {times[peer] / ours:.2f} ({peer.partition(',')[0]})"


def report(folder, threads, only=""):
    torch.set_num_threads(threads)
    for title, workloads in SUITES.items():
        print(f"\n| {title} | Forward | Ratio | With gradients | Ratio |\n|---|---|---|---|---|")
        ratios = []
        for name, workload in workloads.items():
            if only in name:
                path, x, found = str(folder / "model.onnx"), noise(workload.shape), []
                # Rounding flips a few ReLUs, which moves a gradient much more than an output.
                for race, tolerance in ((forward, 1e-4), (backward, 2e-2)):
                    module = workload.export(path, folded=race is forward)
                    found.append(ratio(race(module, path, x, threads), tolerance))
                figures, cells = zip(*found, strict=True)
                ratios.append(figures)
                print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if ratios:
            means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
            print("| geometric mean | | {} | | {} |".format(*means))
