"""llama.cpp loads what Netloupe has edited, and gives the tokens and logits that it predicted: `make test-gguf`."""

import json
import os
import subprocess
from itertools import pairwise
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf_writing import byte_pairs, llama, matrices_as, write

from netloupe.engine import Session
from netloupe.engine.comparing.comparison import compare
from netloupe.engine.comparing.sides import Side
from netloupe.io import load, save
from netloupe.io.formats.gguf.vocabulary import SPLITS
from netloupe.io.processors.tokenizer import tokenizer_of

PROGRAMS = os.environ.get("LLAMA_CPP")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="needs llama.cpp: make test-gguf")
TEXT = "the cat  sat at 12:3412, that's é!\n\nThe end"
VARIANTS = {
    "F32": {"extras": ("bias", "output", "rope_freqs"), "head": 128},
    "BF16": {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0, "rope.scaling.attn_factor": 1.2},
    "Q8_0": {"rope.scaling.type": "none", "rope.scaling.factor": 4.0, "tokenizer": byte_pairs("llama-bpe")},
    "Q4_0": {"rope.scale_linear": 2.0, "tokenizer": byte_pairs("smollm")},
    "Q4_K_M": {"extras": ("output",)},
    "Q2_K": {},
    "IQ4_XS": {},
}


def call(program, *arguments):
    done = subprocess.run([Path(PROGRAMS, program), *map(str, arguments)], capture_output=True, timeout=120)
    assert not done.returncode, done.stderr[-2000:]
    return done.stdout


def last_logits(path):
    folder, exactly = path.with_suffix(""), ("-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", 1)
    call("llama-debug", "-m", path, "-p", TEXT, "--save-logits", "--logits-output-dir", folder, *exactly)
    return np.fromfile(folder / f"llamacpp-{path.stem}.bin", np.float32)


def predicted(model):
    return Session(model).run({"tokens": [tokenizer_of(model).encode(TEXT).ids]})["logits"][0, -1]


def distance(a, b):
    return abs(a - b).max() / abs(b).max()


@pytest.mark.parametrize("kind", VARIANTS)
@pytest.mark.parametrize("form", ["whole", "split", "joined"])
def test_an_edited_file_gives_the_predicted_logits(tmp_path, kind, form):
    source = write(tmp_path / "source.gguf", *llama(256, **{"head": 64, **VARIANTS[kind]}), matrices_as("F16"))
    call("llama-quantize", source, path := tmp_path / "model.gguf", kind, 1)
    if form != "whole":
        call("llama-gguf-split", "--split-max-tensors", 20, "--no-tensor-first-split", path, tmp_path / "parts")
        path = min(tmp_path.glob("parts-*"))
    before = predicted(model := load(path))
    model.edit("blk.0.attn_output.weight", model.tensors["blk.0.attn_output.weight"].read() * -2)
    model.edit("blk.1.ffn_down.weight", 0, np.s_[:100])
    model.edit("blk.1.ffn_up.weight", 0.25, (3, 5))
    model.edit("output_norm.weight", 2, np.s_[:9])
    out = tmp_path / (path.name.replace("parts", "edited") if form == "split" else "edited.gguf")
    save(model, out, warn=print)
    after = predicted(load(out))
    assert distance(after, predicted(model)) < 0.02 and distance(after, before) > 0.3
    # On quantised weights llama.cpp rounds the activations too. On the same values as F32 it does not.
    assert distance(last_logits(out), after) < 0.06
    call("llama-quantize", "--allow-requantize", out, wide := tmp_path / "wide.gguf", "F32", 1)
    assert distance(last_logits(wide), after) < 2e-5


@pytest.mark.parametrize(
    "kind",
    [
        "Q2_K",
        "Q3_K",
        "Q4_K",
        "Q5_K",
        "Q6_K",
        "Q4_0",
        "Q4_1",
        "Q5_0",
        "Q5_1",
        "Q8_0",
        "IQ3_S",
        "IQ4_NL",
        "IQ4_XS",
        "TQ2_0",
    ],
)
def test_quantising_is_taken_for_rounding(tmp_path, kind):
    source = write(tmp_path / "source.gguf", *llama(256, head=64))
    call("llama-quantize", "--pure", source, path := tmp_path / "model.gguf", kind, 1)
    pairs = compare(Side.of_model(load(source)), Side.of_model(load(path))).tensors.pairs
    assert {pair.verdict for pair in pairs} == {"same", "rounding"}


@pytest.mark.parametrize("pre", sorted(SPLITS.keys() - {"pixtral"}))  # Only later releases split that as Tekken does.
def test_words_are_split_alike(tmp_path, pre):
    """With a merge for every two of the text's bytes, the tokens show where words end."""
    text, tokenizer = "It's HTTPServer's   12345.6 a+b=`c`/\r\n\n  Été 中文 x", byte_pairs(pre)
    spelled = dict(gguf.vocab.bytes_to_unicode())
    pairs = dict.fromkeys(pairwise(spelled[byte] for byte in text.encode()))
    new = [pair for pair in pairs if "".join(pair) not in tokenizer["tokenizer.ggml.tokens"]]
    tokenizer["tokenizer.ggml.merges"] = [*map(" ".join, new)]
    tokenizer["tokenizer.ggml.tokens"] += map("".join, new)
    tokenizer["tokenizer.ggml.token_type"] += [1] * len(new)
    path = write(tmp_path / "model.gguf", *llama(tokenizer=tokenizer))
    theirs = json.loads(call("llama-tokenize", "-m", path, "-p", text, "--ids", "--log-disable"))
    assert list(tokenizer_of(load(path)).encode(text).ids) == theirs
