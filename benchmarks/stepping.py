"""Stepping through a network, with every value computed and measured, against a plain run."""

import gc
import time
from functools import partial

import numpy as np
from published import OTHERS, VOLUMES
from timing import best_times
from workloads import NETWORKS, noise

from netloupe.engine import Breakpoint, Session, Watch
from netloupe.engine.running.replay.runs import RECORDED_RUN
from netloupe.engine.warmup import load_kernels
from netloupe.io import load


def plain(session, x):
    session.run({"x": x})


def to_the_end(session, x):
    session.start({"x": x}).finish()


def one_by_one(session, x):
    run = session.start({"x": x})
    while run.step():
        pass


def watched(session, x):
    """As the window's Continue does."""
    Watch(session.start({"x": x}), [Breakpoint("nan")]).finish()


def reading_all(session, x):
    """Which makes that session keep every value."""
    run = session.start({"x": x})
    while step := run.step():
        for key in step.results:
            run.read(key)


def early_times(way, path, x, threads):
    """Of the first run of a new session, and of the second."""
    session, times = Session(load(path), threads), []
    gc.collect()
    for _ in range(2):
        start = time.perf_counter()
        way(session, x)
        times.append(time.perf_counter() - start)
    return times


def ratios(path, x, threads):
    # Each way is repeated at once: a virtual machine can take seconds to provide memory that has long lain free.
    early = np.min([[early_times(way, path, x, threads) for _ in range(3)] for way in (plain, to_the_end)], 1)
    session, ways = Session(load(path), threads), (plain, to_the_end, one_by_one, watched)
    for way in ways[:2] * RECORDED_RUN:
        way(session, x)
    sessions = dict.fromkeys(ways, session) | {reading_all: Session(session.model, threads)}
    later = best_times({way: partial(way, each, x) for way, each in sessions.items()}, rounds=6)
    return later[to_the_end], [
        *early[1] / early[0],
        *(later[way] / later[plain] for way in sessions if way is not plain),
    ]


def report(folder, threads, only=""):
    load_kernels()
    ways = "First run | Second | Later | By `step()` | Watched | Reading every value"
    print(f"\n| Stepping, over a plain run | {ways} | A later one takes |")
    print("|---|---|---|---|---|---|---|---|")
    for name, workload in (VOLUMES | OTHERS | NETWORKS).items():
        if only in name:
            workload.export(path := folder / "model.onnx")
            seconds, found = ratios(path, noise(workload.shape), threads)
            print(f"| {name} | {' | '.join(f'{each:.1f}×' for each in found)} | {seconds * 1e3:.0f} ms |", flush=True)
