"""Running, differentiating, comparing and exporting a llama, and its tokenizer."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gguf_writing import PIECES, byte_pairs, llama, matrices_as, naive_logits, write

from netloupe.engine import ArrayTensor, Model, Session
from netloupe.engine.comparing.comparison import compare
from netloupe.engine.comparing.sides import Side
from netloupe.engine.operators import packed
from netloupe.io import load, save
from netloupe.io.formats.gguf.tensors import BlockTensor
from netloupe.io.processors.tokenizer import tokenizer_of

SPLIT = Path(__file__).parents[1] / "data/gguf/llama_f16_split"
TOKENS = np.array([[1, 262, 265, 7, 262], [5, 4, 3, 2, 1]])


def expect_naive(metadata, model, logits):
    tensors = {name: tensor.read(np.s_[:]) for name, tensor in model.tensors.items()}
    np.testing.assert_allclose(logits, [naive_logits(metadata, tensors, row) for row in TOKENS], atol=3e-5)


def test_it_runs_as_llama_cpp_does():
    logits = Session(load(SPLIT / "model-00001-of-00003.gguf")).run(dict(np.load(SPLIT / "inputs.npz")))["logits"]
    np.testing.assert_allclose(logits, np.load(SPLIT / "outputs.npz")["logits"], atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"extras": ("bias", "output", "rope_freqs"), "head": 12, "rope.freq_base": 500.0},
        {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0, "rope.dimension_count": 4},
        {"rope.scaling.type": "none", "rope.scaling.factor": 4.0},
    ],
)
def test_variants_run_here_and_as_onnx(tmp_path, options):
    metadata, tensors = llama(**options)
    model = load(write(tmp_path / "m.gguf", metadata, tensors))
    expect_naive(metadata, model, Session(model).run({"tokens": TOKENS})["logits"])
    exported = onnxruntime.InferenceSession(save(model, tmp_path / "m.onnx", warn=print)[0])
    expect_naive(metadata, model, exported.run(["logits"], {"tokens": TOKENS})[0])


@pytest.mark.parametrize("kind", ["Q4_1", "Q8_0", "MXFP4", "BF16"])
def test_no_run_decodes_a_whole_weight(tmp_path, monkeypatch, kind):
    metadata, tensors = llama(256, 1, 64)
    model = load(write(tmp_path / "m.gguf", metadata, tensors, matrices_as(kind)))
    monkeypatch.setattr(packed, "BAND_VALUES", 1)
    monkeypatch.setattr(BlockTensor, "_decode", lambda self: pytest.fail(self.entry.name))
    session = Session(model)
    for edited in (None, "token_embd.weight", "blk.0.ffn_up.weight"):
        if edited:
            model.edit(edited, 0.5, (262, 3))
        for _ in range(4):
            logits = session.run({"tokens": TOKENS})["logits"]
        expect_naive(metadata, model, logits)
        expect_naive(metadata, model, stepped(session))


def stepped(session):
    run = session.start({"tokens": TOKENS})
    run.finish()
    return run.value("logits")


def test_gradients_match_finite_differences(tmp_path):
    metadata, tensors = llama(256, 1, 64, extras=("rope_freqs",))
    model, rng = load(write(tmp_path / "m.gguf", metadata, tensors, matrices_as("Q8_0"))), np.random.default_rng(1)
    weights = {name: tensor.read().astype(np.float64) for name, tensor in model.tensors.items()}
    target = rng.normal(size=(1, 5, len(PIECES))).astype(np.float32)
    gradients = Session(model).gradients({"tokens": TOKENS[:1]}, {"logits": target})
    for name in ("token_embd.weight", "blk.0.attn_q.weight", "blk.0.attn_k.weight", "blk.0.ffn_norm.weight"):
        step = rng.normal(0, 1e-6, weights[name].shape)
        moved = (naive_logits(metadata, weights | {name: weights[name] + by}, TOKENS[0]) for by in (step, -step))
        up, down = (((each - target[0]) ** 2).mean() for each in moved)
        assert (gradients[name] * step).sum() == pytest.approx((up - down) / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "more", "why"),
    [
        ({"expert_count": 8}, {}, "mixture of experts"),
        ({"rope.scaling.type": "yarn"}, {}, "'yarn'"),
        ({"block_count": 3}, {}, "lacks the tensor 'blk.2.attn_norm.weight'"),
        ({"feed_forward_length": 5}, {}, "'blk.0.ffn_gate.weight' is 64"),
        ({}, {"blk.0.attn_q.scale": np.ones(1, np.float32)}, "'blk.0.attn_q.scale'"),
    ],
)
def test_what_would_run_wrongly_opens_without_a_graph(tmp_path, keys, more, why):
    metadata, tensors = llama(**keys)
    model = load(write(tmp_path / "m.gguf", metadata, tensors | more))
    assert model.graph is None and why in model.notes[0] and len(model.tensors) == len(tensors | more)


def test_it_is_compared_with_its_source(tmp_path):
    metadata, tensors = llama(blocks=1, extras=("bias",))
    model = load(write(tmp_path / "m.gguf", metadata, tensors, matrices_as("Q5_1")))
    source = {}
    for name, array in tensors.items():
        if heads := {"attn_q": 4, "attn_k": 2}.get(name.split(".")[-2]):
            array = np.concatenate([head[start::2] for head in np.split(array, heads) for start in (0, 1)])
        source[f"model.{model.graph.originals[name].name}"] = array
    assert "model.layers.0.self_attn.q_proj.weight" in source

    def bare(**changed):
        return Model(None, {name: ArrayTensor.of(array) for name, array in (source | changed).items()})

    for sides in ((model, bare()), (bare(), model)):
        pairs = compare(*map(Side.of_model, sides)).tensors.pairs
        assert len(pairs) == len(tensors) and {pair.verdict for pair in pairs} == {"same", "rounding"}
    run = Session(model).start({"tokens": TOKENS})
    want = [naive_logits(metadata, tensors, row) for row in TOKENS]
    np.testing.assert_allclose(Side.beside(run, bare()).value("logits"), want, atol=3e-5)
    key = "model.layers.0.self_attn.k_proj.weight"
    pairs = compare(Side.of_run(run), Side.beside(run, bare(**{key: -source[key]}))).tensors.pairs
    assert [(pair.a, pair.b) for pair in pairs if pair.differs] == [("blk.0.attn_k.weight", key)]


def test_a_source_that_takes_a_mask_is_given_one(tmp_path):
    model = load(write(tmp_path / "m.gguf", *llama(blocks=1)))
    exported = onnx.load(path := save(model, tmp_path / "m.onnx", warn=print)[0])
    exported.graph.input.append(
        onnx.helper.make_tensor_value_info("attention_mask", onnx.TensorProto.INT64, ["b", "n"])
    )
    onnx.save(exported, path)
    source = Side.beside(run := Session(model).start({"tokens": TOKENS}), load(path))
    assert source.value("attention_mask").tolist() == [[1] * 5] * 2
    assert compare(Side.of_run(run), source).verdict == "agree"


@pytest.mark.parametrize(
    ("tokenizer", "tokens"),
    [
        (None, ["<s>", " the", " cat", " ", "<0x31>", "<0x32>"]),
        (byte_pairs("llama-bpe"), ["<|begin|>", "t", "he", " cat", " ", "12"]),
        (byte_pairs("smollm"), ["t", "he", " ", "c", "at", " ", "1", "2"]),
    ],
)
def test_the_tokenizer_is_the_files_and_a_project_keeps_it(tmp_path, tokenizer, tokens):
    metadata, tensors = llama(blocks=1, tokenizer=tokenizer)
    project = save(load(write(tmp_path / "m.gguf", metadata, tensors)), tmp_path / "m.sqlite")[0]
    ids = (found := tokenizer_of(load(project))).encode("the cat 12").ids
    assert [metadata["tokenizer.ggml.tokens"][id].replace("▁", " ").replace("Ġ", " ") for id in ids] == tokens
    assert found.decode(ids).endswith("the cat 12")


def test_an_unknown_tokenizer_is_not_guessed(tmp_path):
    model = load(write(tmp_path / "m.gguf", *llama(blocks=1, tokenizer=byte_pairs("new"))))
    assert model.graph and not tokenizer_of(model) and "'new'" in model.notes[0]
