"""What a run costs besides its arithmetic, and how evenly its jobs would fill more cores than this machine has."""

import math
import time
from unittest import mock

import numpy as np
import torch
from published import OTHERS, VOLUMES
from timing import best_times
from workloads import NETWORKS, Workload, noise

from netloupe.engine import Session
from netloupe.engine.kernels import workers
from netloupe.engine.kernels.board import OWN_JOBS
from netloupe.engine.kernels.commands import CommandBuffer
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.running.replay import runs
from netloupe.io import load

NODES = 200


class Squares(torch.nn.Module):
    def forward(self, x):
        for _ in range(NODES):
            x = x * x
        return x


class TimedSingly(CommandBuffer):
    def __init__(self, commands):
        super().__init__(commands, range(len(commands)))


def on_paper(session, x, cores):
    """The speed-up if each kernel's jobs took equally long, and Python as long as now. Memory is taken to keep up."""
    launches, launch_all, submit = [], workers.launch_all, workers.submit

    def timed(several):
        for launch in several:
            start = time.perf_counter()
            with Settings(1).applied():
                launch_all([launch])
            launches.append((time.perf_counter() - start, max(launch.jobs, 1)))

    def replayed(buffer):
        with Settings(1).applied():
            launches.extend(zip(submit(buffer), (each.words[OWN_JOBS] or 1 for each in buffer.commands), strict=True))

    def speed_up():
        launches.clear()
        start = time.perf_counter()
        session.run({"x": x})
        whole = time.perf_counter() - start
        return whole / (whole - sum(seconds * (1 - math.ceil(jobs / cores) / jobs) for seconds, jobs in launches))

    with (
        mock.patch.multiple(workers, launch_all=timed, submit=replayed),
        mock.patch.object(runs, "CommandBuffer", TimedSingly),
    ):
        return max(speed_up() for _ in range(5))


def report(folder):
    Workload(Squares, (4,)).export(path := folder / "model.onnx")
    session, ones = Session(load(path), 1), np.ones(4, np.float32)
    times = best_times({"ours": lambda: session.run({"x": ones}), "NumPy": lambda: Squares.forward(None, ones)})
    print(
        "\nA tiny Mul takes {:.1f} µs, and {:.1f} µs in NumPy.".format(*(each / NODES * 1e6 for each in times.values()))
    )
    print("\n| Speed-up on paper | 8 cores | 32 cores |\n|---|---|---|")
    for name, workload in (NETWORKS | VOLUMES | OTHERS).items():
        workload.export(path)
        model, x = load(path), noise(workload.shape)
        print("| {} | {:.1f} | {:.1f} |".format(name, *(on_paper(Session(model, each), x, each) for each in (8, 32))))
