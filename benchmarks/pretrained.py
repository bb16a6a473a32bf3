"""Holds the engine against ONNX Runtime on a real pretrained model, and on its optimised, int8 and 4-bit forms.

It downloads about 110 MB from Hugging Face. Given a folder, it leaves the forms there.
"""

import logging
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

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


def forms(plain, int8, folder):
    """Each file, with the relative error that is allowed. ONNX Runtime's own tools write all but the int8 one.

    An activation on the edge between two int8 levels rounds either way, and the layers after it spread that.
    """
    optimize_model(plain, "bert", 12, 384, opt_level=0).save_model_to_file(str(optimised := folder / "optimised.onnx"))
    yield optimised, 1e-5
    yield Path(shutil.copyfile(int8, folder / "int8.onnx")), 0.05
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(fused := folder / "optimised-int8.onnx")
    onnxruntime.InferenceSession(int8, options)
    yield fused, 0.05
    for source, name in ((plain, "4-bit.onnx"), (optimised, "optimised-4-bit.onnx")):
        quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=source == plain)
        quantizer.process()
        quantizer.model.save_model_to_file(str(folder / name))
        yield folder / name, 1e-5


def main(folder):
    logging.disable(logging.WARNING)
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

    agrees = True
    for form, allowed in forms(path, hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"), folder):
        ours, theirs = Session(load(form)).run(feeds)[output], by_onnxruntime(form, feeds)
        print(f"{form.stem}: relative error {distance(ours, theirs):.1e} from ONNX Runtime, of {allowed:.0e} allowed")
        print(
            f"  ONNX Runtime with and without its optimiser: {distance(by_onnxruntime(form, feeds, True), theirs):.1e}"
        )
        print(
            f"  from the float32 model: Netloupe {distance(ours, want):.1e}, ONNX Runtime {distance(theirs, want):.1e}"
        )
        agrees &= bool(distance(ours, theirs) <= allowed)
    return agrees


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(sys.argv[1] if sys.argv[1:] else temporary)).mkdir(parents=True, exist_ok=True)
        sys.exit(0 if main(folder) else 1)
