"""Restores twelve layers of a published int8 MiniLM, and measures the gain in ONNX Runtime. It downloads 115 MB."""

import time

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from pretrained import REPOSITORY
from tokenizers import Tokenizer

from netloupe.io import Repair, load

SENTENCE = "The old lighthouse keeper counted the ships that passed before dawn."
OTHERS = (
    "Rain is expected across the north by Tuesday evening.",
    "How do I reset my password?",
    "The committee postponed its vote on the new budget until further notice, citing missing figures.",
    "Photosynthesis turns light into chemical energy.",
)


def tokenised(tokenizer, sentence):
    ids = np.array([tokenizer.encode(sentence).ids])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def report(scratch, threads):
    files = ("onnx/model_quantized.onnx", "onnx/model.onnx", "tokenizer.json")
    narrow, wide, vocabulary = (hf_hub_download(REPOSITORY, each) for each in files)
    (tokenizer := Tokenizer.from_file(vocabulary)).no_padding()
    samples = [tokenised(tokenizer, each) for each in (SENTENCE, *OTHERS)]

    started = time.perf_counter()
    repair = Repair(load(narrow), load(wide), samples[0], threads=threads)
    [path] = repair.save(mixed := repair.best(12), scratch / "mixed.onnx")
    seconds = time.perf_counter() - started

    onnx.checker.check_model(path, full_check=True)
    sessions = map(onnxruntime.InferenceSession, (wide, narrow, path))
    expected, *outputs = ([session.run(None, each)[0] for each in samples] for session in sessions)
    before, after = (
        np.array(
            [20 * np.log10(np.linalg.norm(y) / np.linalg.norm(x - y)) for x, y in zip(each, expected, strict=True)]
        )
        for each in outputs
    )
    gains = after - before
    print("\n| Restoring twelve layers of int8 MiniLM | Measured | Target |\n|---|---|---|")
    print(f"| gain in ONNX Runtime | {gains[0]:.1f} dB | 5 dB |")
    print(f"| on {len(OTHERS)} other sentences | {gains[1:].min():.1f} to {gains[1:].max():.1f} dB | |")
    print(f"| accuracy, predicted and in ONNX Runtime | {mixed.accuracy.snr:.1f} and {after[0]:.1f} dB | |")
    print(f"| size, of the float file's | {path.stat().st_size / load(wide).path.stat().st_size:.2f} | 0.9 |")
    print(f"| partial runs, for {len(repair.layers)} layers | {repair.meter.trials} | |")
    print(f"| time, from opening to saving | {seconds:.0f} s | 60 s |", flush=True)
