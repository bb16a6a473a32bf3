"""Tiny folders that transformers writes, held against it. `make test-hugging-face` installs it."""

import json

import numpy as np
import pytest
from PIL import Image
from tiny_folders import passing

from netloupe.engine import Session
from netloupe.io import load, save
from netloupe.io.inputs.choices import feeds_of

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

SMALL = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
CASES = {
    "llama": ("LlamaForCausalLM", {"vocab_size": 11, "tie_word_embeddings": True}, torch.bfloat16),
    "vit": ("ViTForImageClassification", {"image_size": 8, "patch_size": 4}, torch.float32),
}


@pytest.mark.parametrize("case", CASES)
def test_a_sharded_folder_runs_and_its_edits_load_in_transformers(tmp_path, case):
    name, options, dtype = CASES[case]
    kind, folder = getattr(transformers, name), tmp_path / "net"
    kind(kind.config_class(**SMALL, **options)).to(dtype).save_pretrained(folder, max_shard_size="1KB")
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    model, random = load(folder), np.random.default_rng(0)
    assert model.graph and not (tmp_path / "ran").exists(), model.notes
    for edited in [each for each in model.tensors if each.endswith("weight")][::2]:
        model.edit(edited, random.integers(-8, 8, model.tensors[edited].shape) / 8)
    for place in (tmp_path / "copy", folder):
        save(model, place, warn=print)
        theirs = kind.from_pretrained(place, dtype=torch.float32, trust_remote_code=False).eval()
        for batch, length in ((1, 1), (3, 12)):
            ids = random.integers(11, size=(batch, length))
            every = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
            every["pixel_values"] = random.random((batch, 3, 8, 8), np.float32)
            given = {name: every[name] for name in model.graph.inputs}
            wanted = theirs(**{name: torch.from_numpy(each) for name, each in given.items()}).logits.detach()
            np.testing.assert_allclose(Session(model, 1).run(given)["logits"], wanted, atol=1e-4)


IDS = np.array([[3, 5, 2, 9, 4, 10]])
TEXT = {"input_ids": IDS, "attention_mask": np.ones_like(IDS)}
OTHER_KINDS = {
    "T5ForConditionalGeneration": (
        {"vocab_size": 11, "d_model": 8, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2},
        TEXT | {"decoder_input_ids": IDS[:, :3]},
    ),
    "CLIPModel": (
        {
            "text_config": SMALL | {"vocab_size": 11, "eos_token_id": 10},
            "vision_config": SMALL | {"image_size": 8, "patch_size": 4},
        },
        TEXT | {"pixel_values": np.random.default_rng(0).random((2, 3, 8, 8), np.float32)},
    ),
    "Wav2Vec2ForCTC": (
        SMALL | {"conv_dim": [4, 4], "conv_stride": [5, 2], "conv_kernel": [10, 3], "num_conv_pos_embedding_groups": 2},
        {"input_values": np.random.default_rng(0).random((1, 900), np.float32)},
    ),
}


@pytest.mark.parametrize("name", OTHER_KINDS)
def test_other_kinds_of_model_run_from_pickled_weights(tmp_path, name):
    (options, inputs), kind = OTHER_KINDS[name], getattr(transformers, name)
    (theirs := kind(kind.config_class(**options)).eval()).save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    model = load(tmp_path)
    assert model.graph, model.notes
    first, found = next(iter(Session(model, 1).run(inputs).items()))
    wanted = theirs(**{name: torch.from_numpy(each) for name, each in inputs.items()})[first]
    np.testing.assert_allclose(found, wanted.detach(), atol=1e-4)


@pytest.mark.parametrize("size", [(640, 427), (301, 900)])
@pytest.mark.parametrize(
    "name", ["ViT", "CLIP", "ConvNext", "DeiT", "Bit", "Detr", "MobileNetV2", "MobileViT", "Siglip"]
)
def test_a_photo_is_prepared_as_by_the_image_processor(tmp_path, name, size):
    (processor := getattr(transformers, f"{name}ImageProcessorPil")()).save_pretrained(tmp_path)
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    picture.save(tmp_path / "photo.png")
    model = load(passing(tmp_path / "model.onnx", ("batch", "channels", "height", "width")))
    ours = feeds_of(model.graph, {"input": {"": str(tmp_path / "photo.png")}}).samples(model)["x"].array
    np.testing.assert_allclose(ours, processor(picture, return_tensors="np")["pixel_values"], atol=1e-5)
