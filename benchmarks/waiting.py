"""How long a user waits: at launch, for the compiler, and for Stop."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from timing import best_times
from workloads import LAYERS, Workload, layers, noise

from netloupe.engine import Control, Objective, Session, Stopped
from netloupe.io import load
from netloupe.resources import EXAMPLE

RUN_THE_EXAMPLE = [
    Path(sys.executable).with_name("netloupe"),
    *("run", EXAMPLE.graph, "--weights", EXAMPLE.weights, "--input", EXAMPLE.inputs["scan"]),
]
UNTIL_THE_FIRST_PAINT = """
import os
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QMainWindow
import netloupe.cli

usual = QMainWindow.event
QMainWindow.event = lambda self, event: os._exit(0) if event.type() == QEvent.Type.Paint else usual(self, event)
netloupe.cli.main()
"""


def seconds_for(command, **environment):
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - start


def longest_stop(session, x):
    """The longest wait from Stop to the end of the work, over moments spread through forward and backward."""
    goal, waits = [Objective("y")], []
    whole = best_times({"": lambda: session.gradients({"x": x}, goal)}, rounds=1, seconds=0)[""]
    for twelfth in range(1, 12):
        control, asked = Control(), []

        def stop(control=control, asked=asked):
            asked.append(time.perf_counter())
            control.stop()

        (timer := threading.Timer(whole * twelfth / 12, stop)).start()
        try:
            session.gradients({"x": x}, goal, control=control)
        except Stopped:
            waits.append(time.perf_counter() - asked[0])
        timer.join()
    return max(waits)


def report(folder, threads):
    def session_for(workload: Workload):
        workload.export(folder / "model.onnx")
        return Session(load(folder / "model.onnx"), threads), noise(workload.shape)

    def row(what, measured, target):
        print(f"| {what} | {measured} | {target} |", flush=True)

    print("\n| Waiting for | Measured | Target |\n|---|---|---|")
    cache = {"NETLOUPE_CACHE_DIR": str(folder / "cache")}
    row("`netloupe run` on the example, cold cache", f"{seconds_for(RUN_THE_EXAMPLE, **cache):.1f} s", "45 s")
    row("the same, warm cache", f"{min(seconds_for(RUN_THE_EXAMPLE, **cache) for _ in range(3)):.2f} s", "2 s")
    window = [sys.executable, "-P", "-c", UNTIL_THE_FIRST_PAINT, EXAMPLE.graph, "--weights", EXAMPLE.weights]
    platform = {} if "DISPLAY" in os.environ else {"QT_QPA_PLATFORM": "offscreen"}
    first_paint = min(seconds_for(window, **cache, **platform) for _ in range(3))
    row("the window's first paint", f"{first_paint:.2f} s", "1.5 s")

    heavy = [
        layers((1, 32, 128, 128, 128), 3, widths=[32], padding=1),
        layers((1, 64, 32, 48, 48), 7, widths=[64], padding=3),
        layers((1, 1024, 8, 14, 14), 3, widths=[1024], padding=1),
        LAYERS["3×3×3, stride 2"],
    ]
    stop = max(longest_stop(*session_for(each)) for each in heavy)
    row("Stop, in large convolutions", f"{stop * 1e3:.0f} ms", "200 ms")
