"""A checkpoint of 10 GB and 2,500 tensors: how soon it is listed, in how much memory, and the window's stalls."""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

WIDTH = 1024
LISTING = "under 2 s and 300 MB"
# The high-water mark that getrusage gives is inherited from the parent process; this one is not.
PEAK = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
INFO = "from netloupe.cli.info import info; info.main([sys.argv[1]], standalone_mode=False)"
WINDOW = "sys.path.append(sys.argv[2]); from large_checkpoint import in_window; in_window(sys.argv[1])"


def write_safetensors(path, array, count):
    header = {
        f"model.layers.{n // 10}.part{n % 10}.weight": {
            "dtype": "F16",
            "shape": array.shape,
            "data_offsets": [n * array.nbytes, (n + 1) * array.nbytes],
        }
        for n in range(count)
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _ in range(count):
            file.write(array.data)


def write_ccv(path, array, count):
    from netloupe.io.project.rows import CPU, DATATYPES, SCHEMA, dim_of

    columns = CPU, 1, DATATYPES[array.dtype], dim_of(array.shape), array.tobytes()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(SCHEMA)
        rows = ((f"__unet__[t-{n // 2}-{n % 2}]", *columns) for n in range(count))
        database.executemany("INSERT INTO tensors VALUES (?, ?, ?, ?, ?, ?)", rows)


def peak_megabytes(kilobytes):
    return int(kilobytes) * 1024 / 1e6


def in_child(script, path):
    """The lines that it prints, the last being its peak memory."""
    command = [sys.executable, "-P", "-c", f"import sys; {script}; {PEAK}", path, Path(__file__).parent]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def in_window(path):
    """Prints the seconds and the longest stall of each piece of work, as JSON."""
    from window import watched_window

    from netloupe.gui.tensors.arrangement import SORTINGS, Order

    with watched_window() as watched:
        window, document = watched.window, watched.workspace.document

        def listed():
            return document.model and window.workbench.tensors.items and window.workbench.overview.table.items

        opening = watched.seconds_until(lambda: watched.workspace.open(Path(path)), listed)
        tree, table = window.workbench.tensors, window.workbench.overview.table

        def slowest(acts):
            times = [watched.seconds_until(act, lambda: not (tree.arranging or table.arranging)) for act in acts]
            return [max(each) for each in zip(*times, strict=True)]

        texts = ("1", "12", "1*0 float16", "")
        filtering = slowest(
            lambda text=text, each=each: each.filter.setText(text) for each in (tree, table) for text in texts
        )
        sorting = slowest(lambda by=by, each=each: each.sort_by(Order(by)) for each in (tree, table) for by in SORTINGS)
        reading = watched.seconds_until(lambda: None)
        assert tree.survey.complete and not tree.survey.unreadable
        print(json.dumps([opening, filtering, sorting, reading]))


def report(folder, gigabytes=10, count=2500):
    if (free := shutil.disk_usage(folder).free / 1e9) < gigabytes * 1.2:
        print(f"| a {gigabytes} GB checkpoint | not measured: {free:.1f} GB of disk are free | {LISTING} |")
        return
    shape = max(1, round(gigabytes * 1e9 / count / 2 / WIDTH)), WIDTH
    array = np.random.default_rng(0).normal(0, 0.03, shape).astype(np.float16)
    for format, write in (("safetensors", write_safetensors), ("ccv", write_ccv)):
        path, title = Path(folder, f"large.{format}"), f"{gigabytes} GB of {count:,} tensors, {format}"
        try:
            write(path, array, count)
            start = time.perf_counter()
            peak = peak_megabytes(in_child(INFO, path)[-1])
            print(f"| {title}: `info` | {time.perf_counter() - start:.2f} s, {peak:.0f} MB | {LISTING} |")
            *_, times, kilobytes = in_child(WINDOW, path)
        finally:
            path.unlink(missing_ok=True)
        opening, filtering, sorting, reading = times = json.loads(times)
        peak = peak_megabytes(kilobytes)
        print(f"| listed in the window; peak with statistics | {opening[0]:.2f} s, {peak:.0f} MB | {LISTING} |")
        print(f"| slowest filter and sort meanwhile | {filtering[0] * 1000:.0f} ms, {sorting[0] * 1000:.0f} ms | |")
        print(f"| the rest of the statistics | {reading[0]:.1f} s | |")
        stalls = ", ".join(f"{stall * 1000:.0f} ms" for _, stall in times)
        print(f"| longest stall: opening, filtering, sorting, statistics | {stalls} | 100 ms |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch), *map(float, sys.argv[1:2]))
