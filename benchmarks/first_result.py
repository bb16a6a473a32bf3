"""From the command to the first result, for MiniLM and a sentence, with the kernels and the graph in their caches."""

import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from waiting import seconds_for

TARGET_SECONDS = 5
FOLDERS = {
    "with an ONNX file": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "through transformers": ("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"),
}


def report():
    print(f"\n| MiniLM's folder | Command to result | Of the {TARGET_SECONDS} s allowed |\n|---|---|---|")
    for title, (name, weights) in FOLDERS.items():
        folder = snapshot_download(name, allow_patterns=["*.json", "*.txt", weights])
        command = [Path(sys.executable).with_name("netloupe"), "run", folder, "--text", "A cat sits on the mat."]
        seconds_for(command)  # It fills the caches.
        seconds = min(seconds_for(command) for _ in range(3))
        print(f"| {title} | {seconds:.2f} s | {seconds / TARGET_SECONDS:.0%} |", flush=True)


if __name__ == "__main__":
    report()
