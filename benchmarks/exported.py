"""Networks as PyTorch writes them, beside their ONNX exports. A ratio is of the times, and should be 1.1 at most."""

import numpy as np
import torch
from architectures import FORMS
from published import OTHERS, VOLUMES
from timing import best_times
from workloads import NETWORKS, noise

from netloupe.engine import Session
from netloupe.io import load

TIMED = ("export", "decomposed", "traced")


def runner(path, x, threads):
    session, graph = Session(model := load(path), threads), model.graph
    return lambda: session.run({graph.inputs[0]: x})[next(iter(graph.outputs))]


def report(folder, threads, only=""):
    print(f"\n| Network | ONNX | {' | '.join(TIMED)} |\n|---|---|{'---|' * len(TIMED)}")
    for name, workload in (NETWORKS | VOLUMES | OTHERS).items():
        if only not in name:
            continue
        x = noise(workload.shape)
        workload.export(str(folder / "model.onnx"))
        contenders = {"ONNX": runner(folder / "model.onnx", x, threads)}
        wanted = contenders["ONNX"]()
        for form in TIMED:
            # Tracing leaves some modules in a state that cannot be exported.
            FORMS[form](workload.module(), (torch.from_numpy(x),), path := folder / f"{form}.pt2")
            contenders[form] = runner(path, x, threads)
            np.testing.assert_allclose(contenders[form](), wanted, atol=1e-3 * np.abs(wanted).max())
        times = best_times(contenders)
        ratios = " | ".join(f"{times[form] / times['ONNX']:.2f}" for form in TIMED)
        print(f"| {name} | {times['ONNX'] * 1e3:.1f} ms | {ratios} |", flush=True)
