"""Holds the engine against ONNX Runtime on a real pretrained model. It downloads about 110 MB from Hugging Face."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from netloupe.engine import Objective, Session
from netloupe.io import load

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
EMBEDDINGS = "embeddings.word_embeddings.weight"


def by_onnxruntime(path, feeds, optimized=False):
    options = onnxruntime.SessionOptions()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def main():
    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 24))
    feeds = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    feeds["attention_mask"][1, 17:] = 0

    path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    model, want = load(path), by_onnxruntime(path, feeds)
    session, (output,) = Session(model), model.graph.outputs
    print(f"float32: relative error {distance(session.run(feeds)[output], want):.1e}")

    # The slope along the gradient, by central differences through ONNX Runtime.
    region = (0, 3, slice(8))
    gradient = session.gradients(feeds, [Objective(output, "sum", index=region)], wrt=[EMBEDDINGS])[EMBEDDINGS]
    step, ends = 1e-3 * gradient / np.linalg.norm(gradient), []
    for sign in (1, -1):
        options = onnxruntime.SessionOptions()
        moved = onnxruntime.OrtValue.ortvalue_from_numpy(model.tensors[EMBEDDINGS].read() + sign * step)
        options.add_initializer(EMBEDDINGS, moved)
        ends.append(onnxruntime.InferenceSession(path, options).run(None, feeds)[0][region].sum(dtype=np.float64))
    print(f"gradient of the embeddings: norm {np.linalg.norm(gradient):.4f}, measured {(ends[0] - ends[1]) / 2e-3:.4f}")

    path = hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx")
    ours, theirs = Session(load(path)).run(feeds)[output], by_onnxruntime(path, feeds)
    print(f"int8: relative error {distance(ours, theirs):.1e} from ONNX Runtime")
    print(f"  ONNX Runtime with and without its optimiser: {distance(by_onnxruntime(path, feeds, True), theirs):.1e}")
    print(f"  from the float32 model: Netloupe {distance(ours, want):.1e}, ONNX Runtime {distance(theirs, want):.1e}")


if __name__ == "__main__":
    main()
