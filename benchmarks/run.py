"""Prints the tables of docs/developers/performance.md. Run it on an idle machine: `make benchmark`."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from netloupe.engine.warmup import warm_up

PARTS = (
    "speed",
    "recurrent",
    "loops",
    "channels_last",
    "exported",
    "overhead",
    "outliers",
    "comparing",
    "repairing",
    "stepping",
    "waiting",
    "first_result",
    "scaling",
    "growth",
    "scans",
    "large_checkpoint",
    "large_pytorch",
    "large_gguf",
    "large_graph",
    "large_edits",
    "large_tensors",
    "large_project",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--only", default="", help="where a part has workloads, those whose names hold this text")
parser.add_argument("--threads", type=int, default=2)
arguments = parser.parse_args()

warm_up()
with tempfile.TemporaryDirectory() as scratch:
    # PyTorch is imported only by the parts that need it.
    if "speed" in arguments.parts:
        import speed

        speed.report(Path(scratch), arguments.threads, arguments.only)
    if "recurrent" in arguments.parts:
        import recurrent

        recurrent.report(Path(scratch), arguments.threads)
    if "loops" in arguments.parts:
        import loops

        loops.report(Path(scratch))
    if "channels_last" in arguments.parts:
        import channels_last

        channels_last.report(Path(scratch), arguments.threads)
    if "exported" in arguments.parts:
        import exported

        exported.report(Path(scratch), arguments.threads, arguments.only)
    if "overhead" in arguments.parts:
        import overhead

        overhead.report(Path(scratch))
    if "outliers" in arguments.parts:
        import outliers

        outliers.report(Path(scratch), arguments.only)
    if "comparing" in arguments.parts:
        import comparing

        comparing.report(Path(scratch))
    if "repairing" in arguments.parts:
        import repairing

        repairing.report(Path(scratch), arguments.threads)
    if "growth" in arguments.parts:
        import growth

        growth.report()
    if "stepping" in arguments.parts:
        import stepping

        stepping.report(Path(scratch), arguments.threads, arguments.only)
    if "waiting" in arguments.parts:
        import waiting

        waiting.report(Path(scratch), arguments.threads)
    if "first_result" in arguments.parts:
        import first_result

        first_result.report()
    if "scaling" in arguments.parts:
        import scaling

        scaling.report(Path(scratch), arguments.threads)
if "scans" in arguments.parts:
    subprocess.run([sys.executable, Path(__file__).with_name("scans.py")], check=True)
# Those of the window get a process each, since what else is in memory lengthens its garbage collections.
for part in (each for each in arguments.parts if each.startswith("large")):
    print("\n| Work | Measured | Target |\n|---|---|---|", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{part}.py")], check=True)
