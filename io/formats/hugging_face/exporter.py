"""A script: exports the model that `request.json` and `config.json` in the current folder describe.

It never sees the weights. transformers is given a marked stand-in for each tensor, so that the marks show which of
the model's parameters a tensor has become, however transformers renames it.
"""

import inspect
import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

MARKS = 64
TOKENS, SAMPLES, SIDE = 7, 16000, 224
AXES = {
    "input_ids": ("batch", "sequence"),
    "attention_mask": ("batch", "sequence"),
    "token_type_ids": ("batch", "sequence"),
    "decoder_input_ids": ("batch", "decoder_sequence"),
    "pixel_values": ("images", None, "height", "width"),
    "input_features": ("batch", None, None),
    "input_values": ("batch", "samples"),
}


def stand_in(number: int, shape: list[int], is_float: bool) -> Any:
    """Zeros take no memory until they are written. The marks after the first show a change of order."""
    array = np.zeros(shape, np.float32 if is_float else np.int64)
    if array.size:
        places = np.random.default_rng(number).integers(array.size, size=MARKS)
        array.flat[places] = np.arange(2, MARKS + 2)
        array.flat[0] = -2 - number
    return array


def loaded(torch: Any, transformers: Any, tensors: list[Any]) -> Any:
    config = transformers.AutoConfig.from_pretrained(".", trust_remote_code=False, local_files_only=True)
    name = (config.architectures or ["AutoModel"])[0]
    kind = transformers.MODEL_MAPPING[type(config)] if name == "AutoModel" else getattr(transformers, name, None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        raise ValueError(f"it has no model called {name}, and code that comes with a folder is never run")
    config.use_cache = config.output_attentions = config.output_hidden_states = False
    state = {key: torch.from_numpy(stand_in(number, *rest)) for number, (key, *rest) in enumerate(tensors)}
    precision = {"dtype" if int(transformers.__version__.split(".")[0]) > 4 else "torch_dtype": torch.float32}
    # Eager attention has its probabilities as a value, which can be looked at.
    load = kind.from_pretrained  # type: ignore[attr-defined]
    return load(None, config=config, state_dict=state, attn_implementation="eager", **precision).eval()


def stored_names(model: Any, tensors: list[Any]) -> dict[str, str]:
    """For each of the model's tensors that is a stored one, unchanged, the name of that."""
    names = {}
    for name, value in model.state_dict().items():
        number = -2 - int(value.flatten()[0].nan_to_num()) if value.numel() else -1
        if 0 <= number < len(tensors) and np.array_equal(value.numpy(), stand_in(number, *tensors[number][1:])):
            names[name] = tensors[number][0]
    return names


def examples(torch: Any, model: Any) -> dict[str, Any]:
    config, takes, main = model.config, inspect.signature(model.forward).parameters, model.main_input_name
    has_both = hasattr(config, "vision_config") and hasattr(config, "text_config")
    given = {}
    if main == "input_ids" or has_both:
        given = {name: torch.ones(2, TOKENS, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
        if getattr(config, "type_vocab_size", 0) > 1:
            given["token_type_ids"] = torch.zeros(2, TOKENS, dtype=torch.int64)
    if main == "pixel_values" or has_both:
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        size = getattr(vision, "image_size", SIDE)
        sides = (size, size) if isinstance(size, int) else size
        given["pixel_values"] = torch.zeros(2, getattr(vision, "num_channels", 3), *sides)
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        given[main] = torch.zeros(2, config.num_mel_bins, 2 * config.max_source_positions)
    elif main == "input_values":
        given[main] = torch.zeros(2, SAMPLES)
    if not given:
        raise ValueError(f"Netloupe does not know what its input '{main}' looks like")
    if config.is_encoder_decoder and not type(model).__name__.endswith(("Classification", "Answering")):
        given["decoder_input_ids"] = torch.ones(2, TOKENS - 2, dtype=torch.int64)
    return {name: given[name] for name in takes if name in given}


def export(tensors: list[Any]) -> dict[str, Any]:
    torch, transformers = import_module("torch"), import_module("transformers")
    model = loaded(torch, transformers, tensors)
    names, given = stored_names(model, tensors), examples(torch, model)
    free = {name: {axis: torch.export.Dim.AUTO for axis, size in enumerate(AXES[name]) if size} for name in given}
    program = torch.export.export(model, (), given, dynamic_shapes=free, strict=False)
    signature, places = program.graph_signature, {node.name: node for node in program.graph.nodes}
    held = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
    unused = [name for place, name in held.items() if not places[place].users]
    if lacking := [name for name in model.state_dict() if name in held.values() and name not in {*names, *unused}]:
        raise ValueError(f"its weight '{lacking[0]}' is not in the folder, or is stored in another arrangement")
    for name in {*names, *unused} & program.state_dict.keys():
        empty, is_parameter = torch.zeros(1), name in signature.parameters
        program.state_dict[name] = torch.nn.Parameter(empty) if is_parameter else empty
    program.example_inputs = None
    torch.export.save(program, "graph.pt2")
    symbols = {
        str(size): title if "input_ids" in given or title != "images" else "batch"
        for name in reversed(given)
        for size, title in zip(places[name].meta["val"].shape, AXES[name], strict=True)
        if title and str(size).isidentifier()
    }
    leaves = torch.utils._pytree.tree_unflatten(list(signature.user_outputs), program.call_spec.out_spec)
    paths = torch.utils._pytree.tree_flatten_with_path(dict(leaves))[0]
    outputs = [".".join(str(getattr(step, "key", getattr(step, "idx", step))) for step in path) for path, _ in paths]
    return {"names": names, "unused": unused, "symbols": symbols, "outputs": outputs}


if __name__ == "__main__":
    try:
        Path("answer.json").write_text(json.dumps(export(json.loads(Path("request.json").read_text()))))
    except Exception as error:
        Path("failure.txt").write_text(str(error).strip() or type(error).__name__, "utf-8")
        sys.exit(1)
