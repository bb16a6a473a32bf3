"""Peak memory, each in a process of its own, and how time grows with the volume."""

import subprocess
import sys

import numpy as np
from published import OTHERS, VOLUMES
from timing import best_times
from workloads import NETWORKS, Workload, layers, noise, unet

from netloupe.engine import Session
from netloupe.io import load

PREAMBLE = "import sys, numpy; path = sys.argv[1]; threads, *shape = map(int, sys.argv[2:]); x = numpy.ones(shape, 'f')"
OURS = "from netloupe.engine import *; from netloupe.io import load; session = Session(load(path), threads)"
SCRIPTS = {
    "run": f"{OURS}; [session.run({{'x': x}}) and 0 for _ in range(4)]",
    "gradients": f"{OURS}; session.gradients({{'x': x}}, [Objective('y')])",
    "onnxruntime": "import onnxruntime as o; options = o.SessionOptions(); options.intra_op_num_threads = threads; "
    "session = o.InferenceSession(path, options); [session.run(None, {'x': x}) and 0 for _ in range(4)]",
}
# The high-water mark that getrusage gives is inherited from the parent process; this one is not.
PEAK = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def peak_megabytes(script, path, threads, shape):
    command = [sys.executable, "-P", "-c", f"{PREAMBLE}; {SCRIPTS[script]}; {PEAK}", path, *map(str, (threads, *shape))]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) * 1024 / 1e6


def report(folder, threads):
    path, large = folder / "model.onnx", Workload(unet, (1, 1, 128, 128, 128))
    print("\n| Peak memory, less that for a tiny model | Netloupe | ONNX Runtime |\n|---|---|---|")

    def peaks(workload):
        workload.export(path)
        return np.array([peak_megabytes(script, path, threads, workload.shape) for script in ("run", "onnxruntime")])

    libraries = peaks(layers((1, 8, 16, 16, 16), 3))
    print("| the tiny model itself | {:,.0f} MB | {:,.0f} MB |".format(*libraries))
    for name, workload in (NETWORKS | VOLUMES | OTHERS | {"3D U-Net on 128³": large}).items():
        print("| {} | {:,.0f} MB | {:,.0f} MB |".format(name, *peaks(workload) - libraries), flush=True)
    with_gradients = peak_megabytes("gradients", path, threads, large.shape) - libraries[0]
    print(f"| the same, with all gradients | {with_gradients:,.0f} MB | |")

    contenders = {}
    for shape in ((1, 1, 48, 64, 64), (1, 1, 96, 128, 160)):
        Workload(unet, shape).export(path := folder / f"{shape[2]}.onnx")
        session, x = Session(load(path), threads), noise(shape)
        contenders[x.size] = lambda session=session, x=x: session.run({"x": x})
    (few, short), (many, long) = best_times(contenders).items()
    print(f"\n{many / few:.0f} times the voxels take the 3D U-Net {long / short:.1f} times as long.")
