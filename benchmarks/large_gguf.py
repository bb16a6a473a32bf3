"""A llama of 4 GB in GGUF, with 150,000 tokens: how soon it is listed, and in how much memory it runs."""

import shutil
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from large_checkpoint import INFO, LISTING, in_child, peak_megabytes
from large_pytorch import timed

TOKENS, MERGES, HEAD = 150_000, 280_000, 128
Q4_K = gguf.GGMLQuantizationType.Q4_K
RUN = """
import time
from netloupe.engine import Session
from netloupe.io import load
session = Session(load(sys.argv[1]))
for _ in range(2):
    start = time.perf_counter()
    assert abs(session.run({'tokens': [list(range(16))]})['logits']).max() < 1e9
    print(time.perf_counter() - start)
pass"""


def write_llama(path, gigabytes):
    """Random blocks of Q4_K, in as many layers as it takes."""
    rng, width = np.random.default_rng(0), 4096 if gigabytes >= 1 else 512
    layer = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width))
    layer |= {"ffn_gate": (3 * width, width), "ffn_up": (3 * width, width), "ffn_down": (width, 3 * width)}
    count = max(1, round((gigabytes * 1e9 * 256 / 144 - TOKENS * width) / (13 * width**2)))
    shapes = {"token_embd": (TOKENS, width)} | {f"blk.{n}.{name}": layer[name] for n in range(count) for name in layer}
    blocks = rng.integers(0, 256, (TOKENS * width // 256, 144), np.uint8)
    blocks[:, :4] = np.array([1e-4, 7.5e-4], np.float16).view(np.uint8)

    writer = gguf.GGUFWriter(path, "llama")
    sizes = {"block_count": count, "embedding_length": width, "feed_forward_length": 3 * width}
    for key, size in (sizes | {"attention.head_count": width // HEAD}).items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([f"Ġ{n:x}" for n in range(TOKENS)])
    writer.add_token_types([1] * TOKENS)
    writer.add_token_merges([f"Ġ{n // 16:x} {n % 16:x}" for n in range(MERGES)])
    for name, (rows, columns) in shapes.items():
        writer.add_tensor(f"{name}.weight", blocks[: rows * columns // 256].reshape(rows, -1), raw_dtype=Q4_K)
    for name in ("output", *(f"blk.{n}.{part}" for n in range(count) for part in ("attn", "ffn"))):
        writer.add_tensor(f"{name}_norm.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def report(folder, gigabytes=4):
    title, path = f"a GGUF llama of {gigabytes:g} GB", folder / "large.gguf"
    if (free := shutil.disk_usage(folder).free / 1e9) < gigabytes * 1.2:
        print(f"| {title} | not measured: {free:.1f} GB of disk are free | |")
        return
    write_llama(path, gigabytes)
    lines, seconds = timed(lambda: in_child(INFO, path))
    print(f"| {title}: `info` | {seconds:.2f} s, {peak_megabytes(lines[-1]):.0f} MB | {LISTING} |", flush=True)
    first, second, peak = in_child(RUN, path)
    memory = f"{peak_megabytes(peak):.0f} MB, {peak_megabytes(peak) * 1e6 / path.stat().st_size:.2f} times the file"
    times = f"{float(first):.1f} s, then {float(second):.1f} s"
    print(f"| run on 16 tokens | {memory}; {times} | under 1.6 times; decoded it is 7.1 |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch), *map(float, sys.argv[1:2]))
