"""Networks as TFLite beside the same as ONNX with the channels first. The ratio of the times should be at most 1.1."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_times

from netloupe.engine import Session
from netloupe.io import load

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from tflite_files import mobile_net, unet

NETWORKS = {
    "MobileNet with gates, 224²": partial(mobile_net, 224, (16, 32, 64, 128)),
    "U-Net, 256²": partial(unet, (256, 256), (16, 32, 64, 128)),
    "3D U-Net, 64³": partial(unet, (64, 64, 64), (16, 32, 64)),
}


def report(folder, threads):
    print("\n| Network | TFLite | ONNX | Ratio |\n|---|---|---|---|")
    for title, build in NETWORKS.items():
        files = build().write(folder).items()
        runs = {path.suffix: partial(Session(load(path), threads).run, inputs) for path, inputs in files}
        (last,), (first,) = (run().values() for run in runs.values())
        np.testing.assert_allclose(np.moveaxis(last, -1, 1), first, atol=1e-4)
        ours, twin = best_times(runs, rounds=4).values()
        print(f"| {title} | {ours * 1e3:.1f} ms | {twin * 1e3:.1f} ms | {ours / twin:.2f} |", flush=True)
