"""Small llamas, written by the gguf package, and their logits by a plain loop over the formulas."""

import gguf
import numpy as np

WORDS = ["▁", "▁t", "he", "▁the", "at", "▁c", "▁cat", "▁s", "▁sat", *"thecas"]
PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *WORDS]
BYTES = list(gguf.vocab.bytes_to_unicode().values())
MERGES = ["Ġ t", "h e", "Ġt he", "1 2", "a t"]


def write(path, metadata, tensors, types=lambda name, array: "F32", architecture="llama"):
    """A tensor may also be given as its blocks and their type."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        adders = {bool: "bool", int: "uint32", float: "float32", str: "string", list: "array"}
        getattr(writer, f"add_{adders[type(value)]}")(key, value)
    for name, array in tensors.items():
        data, kind = array if isinstance(array, tuple) else (None, types(name, array))
        kind = gguf.GGMLQuantizationType[kind]
        writer.add_tensor(name, gguf.quantize(array, kind) if data is None else data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def sentencepiece():
    types = [2, 3, 3, *[6] * 256, *[1] * len(WORDS)]
    given = {"model": "llama", "tokens": PIECES, "scores": [-float(n) for n in range(len(PIECES))], "token_type": types}
    return {f"tokenizer.ggml.{key}": value for key, value in given.items()}


def byte_pairs(pre):
    tokens = ["<|begin|>", "<|end|>", *BYTES, *(merge.replace(" ", "") for merge in MERGES), "Ġcat"]
    given = {"model": "gpt2", "pre": pre, "tokens": tokens, "merges": MERGES, "bos_token_id": 0, "eos_token_id": 1}
    given["token_type"] = [3, 3, *[1] * (len(tokens) - 2)]
    return {f"tokenizer.ggml.{key}": value for key, value in given.items()}


def llama(width=32, blocks=2, head=8, tokenizer=None, extras=(), **keys):
    """Metadata and tensors, with four query heads on two key heads. `extras` may hold bias, rope_freqs and output."""
    rng, tokenizer = np.random.default_rng(0), tokenizer or sentencepiece()
    sizes = {"block_count": blocks, "embedding_length": width, "feed_forward_length": 2 * width, "context_length": 64}
    sizes |= {"attention.head_count": 4, "attention.head_count_kv": 2, "attention.layer_norm_rms_epsilon": 1e-5}
    sizes |= {"attention.key_length": head, "attention.value_length": head, "rope.dimension_count": head, **keys}
    vocabulary = len(tokenizer["tokenizer.ggml.tokens"])
    shapes = {name: (vocabulary, width) for name in ("token_embd", "output") if name in ("token_embd", *extras)}
    inner = {"attn_norm": (width,), "attn_q": (4 * head, width), "attn_k": (2 * head, width)}
    inner |= {"attn_v": (2 * head, width), "attn_output": (width, 4 * head), "ffn_norm": (width,)}
    inner |= {"ffn_gate": (2 * width, width), "ffn_up": (2 * width, width), "ffn_down": (width, 2 * width)}
    shapes |= {f"blk.{n}.{name}": shape for n in range(blocks) for name, shape in inner.items()}
    shapes["output_norm"] = (width,)
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = rng.normal(len(shape) == 1, shape[-1] ** -0.5, shape)
        if "bias" in extras and name.startswith("blk") and len(shape) == 2:
            tensors[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    if "rope_freqs" in extras:
        tensors["rope_freqs.weight"] = rng.uniform(1, 8, sizes["rope.dimension_count"] // 2)
    metadata = {f"llama.{key}": value for key, value in sizes.items()} | tokenizer
    return metadata, {name: array.astype(np.float32) for name, array in tensors.items()}


def matrices_as(kind):
    return lambda name, array: kind if array.ndim == 2 else "F32"


def naive_logits(metadata, tensors, tokens):
    keys = {key.removeprefix("llama."): value for key, value in metadata.items()}
    tensors = {name: np.array(array, np.float64) for name, array in tensors.items()}
    size, turned, count = keys["attention.key_length"], keys["rope.dimension_count"], len(tokens)
    factor = keys.get("rope.scaling.factor", 1) if keys.get("rope.scaling.type") != "none" else 1
    speeds = keys.get("rope.freq_base", 1e4) ** (-np.arange(0, turned, 2) / turned) / factor
    turns = np.exp(1j * np.arange(count)[:, None, None] * speeds / tensors.get("rope_freqs.weight", 1))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * tensors[f"{name}.weight"]

    def project(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

    x = tensors["token_embd.weight"][tokens]
    for block in (f"blk.{n}" for n in range(keys["block_count"])):
        y = norm(x, f"{block}.attn_norm")
        q, k, v = (project(y, f"{block}.attn_{each}").reshape(count, -1, size) for each in "qkv")
        for each in (q, k):
            each.view(complex)[..., : turned // 2] *= turns
        mixed = np.empty_like(q)
        for token, head in np.ndindex(q.shape[:2]):
            weights = np.exp(k[: token + 1, head // 2] @ q[token, head] / size**0.5)
            mixed[token, head] = weights @ v[: token + 1, head // 2] / weights.sum()
        x = x + project(mixed.reshape(count, -1), f"{block}.attn_output")
        gate = project(y := norm(x, f"{block}.ffn_norm"), f"{block}.ffn_gate")
        x = x + project(gate / (1 + np.exp(-gate)) * project(y, f"{block}.ffn_up"), f"{block}.ffn_down")
    return project(norm(x, "output_norm"), "output" if "output.weight" in tensors else "token_embd")
