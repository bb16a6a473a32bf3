"""Measures Netloupe, and prints the tables of docs/performance.md. Run it on an idle machine: `make benchmark`."""

import argparse
import tempfile
from pathlib import Path

import scaling
import speed
import waiting

from netloupe.engine.warmup import warm_up

PARTS = ("speed", "waiting", "scaling")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--only", default="", help="in the speed part, the workloads whose names hold this text")
parser.add_argument("--threads", type=int, default=2)
arguments = parser.parse_args()

warm_up()
with tempfile.TemporaryDirectory() as scratch:
    if "speed" in arguments.parts:
        speed.report(Path(scratch), arguments.threads, arguments.only)
    if "waiting" in arguments.parts:
        waiting.report(Path(scratch), arguments.threads)
    if "scaling" in arguments.parts:
        scaling.report(Path(scratch), arguments.threads)
