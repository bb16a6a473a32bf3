"""Which datasets are each layer's weights. Both layouts go by order, so each class's roles are listed in that."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from netloupe.io.formats.keras.config import KerasLayer

Config = Mapping[str, Any]
Slot = tuple[KerasLayer, str]

STATISTICS = ("moving_mean", "moving_variance", "mean", "variance", "count")
"""The roles that are not trained."""


def _biased(*kernels: str) -> Callable[[Config], list[str]]:
    return lambda config: [*kernels, *["bias"] * bool(config.get("use_bias", True))]


def _affine(config: Config) -> list[str]:
    if config.get("rms_scaling"):
        return ["gamma"]
    return [role for role, key in (("gamma", "scale"), ("beta", "center")) if config.get(key, True)]


def _cell(config: Config) -> list[str]:
    return _biased("kernel", "recurrent_kernel")(config["cell"]["config"] if "cell" in config else config)


def _projections(config: Config) -> list[str]:
    parts = "query", "key", *["gate"] * bool(config.get("use_gate")), "value", "output"
    return [f"{part}_dense/{role}" for part in parts for role in _biased("kernel")(config)]


def _scales(config: Config) -> list[str]:
    return ["scale"] * bool(config.get("use_scale")) + ["score_weight"] * (config.get("score_mode") == "concat")


RECURRENT = ("LSTM", "GRU", "SimpleRNN", "RNN", "ConvLSTM")
ROLES: dict[str, Callable[[Config], list[str]]] = {
    **dict.fromkeys(("Dense", "Conv", "ConvTranspose", "DepthwiseConv"), _biased("kernel")),
    **dict.fromkeys(("LayerNormalization", "GroupNormalization"), _affine),
    **dict.fromkeys(RECURRENT, _cell),
    **dict.fromkeys(("MultiHeadAttention", "GroupedQueryAttention"), _projections),
    **dict.fromkeys(("Attention", "AdditiveAttention"), _scales),
    "SeparableConv": _biased("depthwise_kernel", "pointwise_kernel"),
    "EinsumDense": lambda config: ["kernel", *["bias"] * bool(config.get("bias_axes"))],
    "BatchNormalization": lambda config: [*_affine(config), "moving_mean", "moving_variance"],
    "RMSNormalization": lambda _: ["scale"],
    "Normalization": lambda config: ["mean", "variance", "count"] if config.get("mean") is None else [],
    "Embedding": lambda _: ["embeddings"],
    "PReLU": lambda _: ["alpha"],
}
"""By family. A slash sets off the sub-layer that holds the weight."""


def family_of(layer: KerasLayer) -> str:
    """Its class without the number of axes, such as `ConvTranspose`."""
    return "" if layer.is_custom or layer.is_operation else re.sub("[123]D", "", layer.kind)


def roles_of(layer: KerasLayer) -> list[str]:
    return ROLES[family](layer.config) if (family := family_of(layer)) in ROLES else []


def _give(layer: KerasLayer, datasets: list[str], roles: list[str]) -> None:
    """Those that fit no role still show as the layer's."""
    if len(datasets) != len(roles):
        layer.problem = f"the file has {len(datasets)} weights for it, where {len(roles)} are expected"
        roles = [f"weight {number}" for number in range(len(datasets))]
    layer.weights = dict(zip(roles, datasets, strict=True))


def bind_by_class(model: KerasLayer, datasets: Iterable[str]) -> None:
    """The layout of `.keras`: `layers/dense_1/vars/0`. `datasets` are in numeric order."""
    below = defaultdict(list)
    for name in datasets:
        # Keras 2 has other spellings, and on Windows backslashes.
        parts = [
            each.lstrip("_") for each in re.split(r"[/\\]", name.replace("layer_checkpoint_dependencies", "layers"))
        ]
        for depth in range(1, min(len(parts), 200)):
            below["/".join(parts[:depth])].append(name)
    met: dict[tuple[str, str], list[KerasLayer]] = defaultdict(list)

    def bind(layer: KerasLayer, group: str) -> None:
        if layer.is_model:
            counts = Counter[str]()
            for each in (each for each in layer.layers if not each.is_operation):
                word = _snake_case(each.kind.rpartition(">")[2])
                bind(each, f"{group}layers/{word}{f'_{counts[word]}' if counts[word] else ''}/")
                counts[word] += 1
        elif layer.layers:
            titles = ("forward_layer", "backward_layer") if layer.kind == "Bidirectional" else ("layer",)
            for title, each in zip(titles, layer.layers, strict=True):
                bind(each, f"{group}{title}/")
        elif found := below.get(group[:-1]):
            roles = roles_of(layer)
            parts = dict.fromkeys(role.rpartition("/")[0] for role in roles if "/" in role)
            ordered = [name for part in parts for name in below.get(group + part, ())]
            _give(layer, ordered if len(ordered) == len(found) else found, roles)
            met[layer.kind, layer.name].append(layer)
        elif roles := roles_of(layer):
            # One that two models share is stored where it is first met.
            twins = met[layer.kind, layer.name]
            twins = [each for each in twins if layer.identity and each.identity == layer.identity] or twins
            _give(layer, list(twins[0].weights.values()) if len(twins) == 1 else [], roles)

    bind(model, "")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", name)).lower()


def bind_by_name(model: KerasLayer, lists: Mapping[str, list[str]]) -> None:
    """The legacy layout, which has one list for each of the outermost layers."""
    last: dict[int, KerasLayer] = {}
    for layer in model.layers:
        datasets = lists.get(layer.name, [])
        if layer.layers:
            _share_out(layer, datasets)
        else:
            _give(layer, datasets, roles_of(layer))
        last |= {each.identity: each for each in layer.walk() if each.identity and each.weights}
    # A layer that two models share is stored with each, and Keras keeps what it reads last.
    for layer in model.walk():
        if layer.identity in last:
            layer.weights = last[layer.identity].weights


def _share_out(holder: KerasLayer, datasets: list[str]) -> None:
    trained, others = _slots(holder, set())
    slots = [*trained, *others]
    if len(slots) != len(datasets):  # Layers of unknown classes have some, and only their names can tell which.
        unknown = {each.name: each for each in holder.walk() if not each.layers and family_of(each) not in ROLES}
        for name in datasets:
            if owner := next((unknown[part] for part in name.split("/")[2:-1] if part in unknown), None):
                owner.weights[f"weight {len(owner.weights)}"] = name
        taken = {name for each in unknown.values() for name in each.weights.values()}
        datasets = [name for name in datasets if name not in taken]
    for place, (layer, role) in enumerate(slots):
        if len(slots) == len(datasets):
            layer.weights[role] = datasets[place]
        else:
            layer.problem = f"the file has {len(datasets)} weights for '{holder.name}', where {len(slots)} are expected"


def _slots(layer: KerasLayer, seen: set[int]) -> tuple[list[Slot], list[Slot]]:
    """The trainable weights, and the others."""
    if layer.identity in seen:
        return [], []
    seen.update(filter(None, [layer.identity]))
    roles = roles_of(layer)
    trained, others = ([(layer, each) for each in roles if (each in STATISTICS) == kept] for kept in (False, True))
    for each in layer.layers:
        more_trained, more_others = _slots(each, seen)
        trained += more_trained
        others += more_others
    if layer.config.get("trainable", True):
        return trained, others
    if layer.version < 3:
        return [], trained + others
    places = {each: place for place, each in enumerate(layer.walk())}
    return [], sorted(trained + others, key=lambda slot: places[slot[0]])
