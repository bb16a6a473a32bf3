"""Downloads four models, and holds what Netloupe makes of a sentence, a photo and a recording against transformers."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

from netloupe.engine import Session
from netloupe.io import load
from netloupe.io.inputs.choices import feeds_of

SENTENCE = "A naïve, charming and often affecting journey – I loved it 🙂"
TOLERANCE = 1e-3


def sentence(folder, scratch):
    return {"text": {"": SENTENCE}}, transformers.AutoTokenizer.from_pretrained(folder)(SENTENCE, return_tensors="pt")


def photo(folder, scratch):
    coarse = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    Image.fromarray(coarse).resize((641, 479), Image.BICUBIC).save(path := scratch / "photo.png")
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    return {"input": {"": str(path)}}, processor(Image.open(path), return_tensors="pt")


def recording(folder, scratch):
    time = np.arange(3 * 16000) / 16000
    soundfile.write(path := scratch / "sweep.flac", 0.3 * np.sin(2 * np.pi * (200 + 600 * time) * time), 16000)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    theirs = extractor(soundfile.read(path)[0], sampling_rate=16000, return_tensors="pt")
    start = transformers.AutoConfig.from_pretrained(folder).decoder_start_token_id
    return {"input": {"": str(path)}}, {**theirs, "decoder_input_ids": torch.tensor([[start]])}


MODELS = {
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": sentence,
    "distilbert/distilgpt2": sentence,
    "microsoft/resnet-50": photo,
    "openai/whisper-tiny": recording,
}


def errors(folder, case, scratch, threads):
    """For each input and output, the largest difference as a share of the largest value."""
    choices, theirs = case(folder, scratch)
    model = load(folder)
    assert model.graph, model.notes
    ours = {name: each.array for name, each in feeds_of(model.graph, choices).samples(model).items()}
    theirs = {name: theirs[name] for name in ours}
    ours |= Session(model, threads).run(ours)
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    with torch.no_grad():
        theirs |= kind.from_pretrained(folder).eval()(**theirs)
    return {
        name: abs(each - theirs[name].numpy()).max() / float(theirs[name].abs().max()) for name, each in ours.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="where the models lie already, each under its own name")
    parser.add_argument("--threads", type=int, default=2)
    arguments, found = parser.parse_args(), []
    torch.set_num_threads(arguments.threads)
    for name, case in MODELS.items():
        if arguments.folder:
            folder = arguments.folder / name.partition("/")[2]
        else:
            folder = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
        with tempfile.TemporaryDirectory() as scratch:
            for value, error in errors(folder, case, Path(scratch), arguments.threads).items():
                print(f"{name:<60} {value:<26} {error:.1e}", flush=True)
                found.append(error)
    sys.exit(not all(error <= TOLERANCE for error in found))
