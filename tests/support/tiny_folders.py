"""Tiny Hugging Face folders, written without transformers."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film", "##s", "="]
SCORES = np.zeros((len(WORDS), 2), np.float32)
SCORES[6, 1], SCORES[7, 0] = 3, 3
FOLLOWERS = np.roll(np.eye(len(WORDS), dtype=np.float32), 1, 1) * 5
CLASSIFIER = {"model_type": "bert", "max_position_embeddings": 8, "id2label": {"1": "POSITIVE", "0": "NEGATIVE"}}


def write_json(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / f"{name}.json").write_text(json.dumps(data))
    return folder


def write_onnx(path, nodes, inputs, weights=None, **metadata):
    """`inputs` are shapes by name. Those of ids and masks hold whole numbers."""
    kinds = {name: TensorProto.INT64 if name.endswith(("ids", "mask")) else TensorProto.FLOAT for name in inputs}
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, kinds[name], shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(each, name) for name, each in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=8)
    helper.set_model_props(model, metadata)
    path.parent.mkdir(exist_ok=True, parents=True)
    onnx.save(model, path)
    return path


def passing(path, shape, **metadata):
    return write_onnx(path, [helper.make_node("Identity", ["x"], ["logits"])], {"x": shape}, **metadata)


def classifier(folder, length="sequence"):
    """It counts the good and the bad words. Its second variant is twice as sure."""
    write_json(folder, config=CLASSIFIER)
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    nodes = [
        helper.make_node("Gather", ["scores", "input_ids"], ["each"]),
        helper.make_node("ReduceSum", ["each"], ["logits"], axes=[1], keepdims=0),
    ]
    inputs = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), ("batch", length))
    for name, scores in (("model", SCORES), ("model_int8", SCORES * 2)):
        write_onnx(folder / f"onnx/{name}.onnx", nodes, inputs, {"scores": scores})
    return folder


def decoder(folder):
    """After each word, it expects the next of the vocabulary."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    write_json(folder, config={"model_type": "gpt2", "n_positions": 8, "id2label": {"0": "LABEL_0"}})
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    truncation = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    write_json(folder, tokenizer=json.loads(tokenizer.to_str()) | {"truncation": truncation})
    inputs = {
        "input_ids": ("batch", "sequence"),
        "attention_mask": ("batch", "total"),
        "position_ids": ("batch", "sequence"),
        "past_key_values.0.key": ("batch", 2, "past", 4),
    }
    nodes = [helper.make_node("Gather", ["followers", "input_ids"], ["logits"])]
    write_onnx(folder / "model.onnx", nodes, inputs, {"followers": FOLLOWERS})
    return folder
