"""A model's JSON as layers and their calls, in one form for Keras 2 and 3. No class that it names is imported."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netloupe.io.binary.dtypes import DTYPES

MODELS = ("Functional", "Model", "Sequential")
PACKAGES = ("keras", "tf_keras", "tensorflow")
WRAPPED = {"TimeDistributed": ("layer",), "Bidirectional": ("layer", "backward_layer")}
TF_OPERATIONS = ("TFOpLambda", "SlicingOpLambda")


@dataclass(frozen=True)
class KerasTensor:
    layer: str
    call: int = 0
    output: int = 0
    dtype: str | None = field(default=None, compare=False)
    rank: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class LayerCall:
    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(eq=False)
class KerasLayer:
    kind: str
    name: str
    config: dict[str, Any]
    version: int
    """Of the Keras that wrote it."""
    is_custom: bool = False
    is_operation: bool = False
    identity: int | None = None
    """The same for each mention of one Python object."""
    calls: list[LayerCall] = field(default_factory=list)
    layers: list["KerasLayer"] = field(default_factory=list)
    """A model's, or those that a wrapper holds."""
    inputs: Any = None
    outputs: Any = None
    """A model's references, in lists and dictionaries."""
    weights: dict[str, str] = field(default_factory=dict)
    """The dataset of each role."""
    problem: str | None = None

    @property
    def is_model(self) -> bool:
        return self.outputs is not None

    @property
    def is_input(self) -> bool:
        return self.kind == "InputLayer" and not self.is_custom

    def walk(self) -> Iterator["KerasLayer"]:
        yield self
        for each in self.layers:
            yield from each.walk()


def leaves(tree: Any) -> list[Any]:
    """In the order of Keras's `tree.flatten`, which sorts a dictionary's keys."""
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    return [leaf for each in tree for leaf in leaves(each)] if isinstance(tree, list) else [tree]


def references(tree: Any) -> list[KerasTensor]:
    return [each for each in leaves(tree) if isinstance(each, KerasTensor)]


def mapped(tree: Any, change: Callable[[KerasTensor], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: mapped(each, change) for key, each in tree.items()}
    if isinstance(tree, list):
        return [mapped(each, change) for each in tree]
    return change(tree) if isinstance(tree, KerasTensor) else tree


def has_graph(entry: dict[str, Any]) -> bool:
    config = entry.get("config")
    has_layers = isinstance(config, list) or (isinstance(config, dict) and "layers" in config)
    return entry.get("class_name") in MODELS and has_layers and not _is_custom(entry)


def parse(entry: dict[str, Any], version: int) -> KerasLayer:
    config = entry["config"] if isinstance(entry["config"], dict) else {"layers": entry["config"]}
    kind = _text(entry["class_name"])
    layer = KerasLayer(kind, _text(entry.get("name") or config.get("name") or kind), config, version, _is_custom(entry))
    layer.identity = entry.get("shared_object_id")
    layer.calls = [_call(each, kind) for each in entry.get("inbound_nodes", ())]
    if has_graph(entry):
        layer.layers = [parse(each, version) for each in config["layers"]]
        (_chain if kind == "Sequential" else _connect)(layer)
        return layer
    layer.config = {key: _decoded(value) for key, value in config.items()}
    if "module" in entry:
        layer.is_operation = str(entry["module"]).startswith("keras.src.ops")
    elif version >= 3:  # Every layer has this entry, but for these.
        layer.is_operation = "trainable" not in config and not kind.startswith(("InputLayer", "SpatialDropout"))
    if kind in TF_OPERATIONS and not layer.is_custom:
        layer.kind, layer.is_operation = f"tf.{_text(layer.config.pop('function'))}", True
    elif kind in WRAPPED and not layer.is_custom:
        layer.layers = [parse(config[key], version) for key in WRAPPED[kind] if config.get(key)]
        if kind == "Bidirectional" and len(layer.layers) == 1:
            layer.layers.append(backward := parse(config["layer"], version))
            backward.config["go_backwards"], backward.identity = not backward.config.get("go_backwards"), None
    return layer


def _is_custom(entry: dict[str, Any]) -> bool:
    """A user's class may have the name of one of Keras's own."""
    return str(entry.get("module", "keras")).partition(".")[0] not in PACKAGES


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"{value!r:.60} is not a name")
    return value


def _chain(model: KerasLayer) -> None:
    if not (model.layers and model.layers[0].is_input):
        first = model.layers[0].config if model.layers else {}
        shape = first.get("batch_input_shape") or model.config.get("build_input_shape")
        config = {"batch_shape": _decoded(shape), "dtype": first.get("dtype") if model.version < 3 else None}
        name = f"{model.layers[0].name}_input" if model.layers else "input"
        model.layers.insert(0, KerasLayer("InputLayer", name, config, model.version))
    model.inputs = model.outputs = KerasTensor(model.layers[0].name)
    for layer in model.layers[1:]:
        layer.calls, model.outputs = [LayerCall([model.outputs], {})], KerasTensor(layer.name)


def _connect(model: KerasLayer) -> None:
    """Keras counts the making of a nested model as its first call, but not everywhere."""
    model.inputs, model.outputs = (
        _with_references(_decoded(model.config[key])) for key in ("input_layers", "output_layers")
    )
    calls = [call for layer in model.layers for call in layer.calls]
    counted = [model.outputs, *([call.args, call.kwargs] for call in calls if model.version < 3)]
    late = {each.name for each in model.layers if "layers" in each.config}
    late -= {each.layer for each in references(counted) if each.call == 0}
    if model.version >= 3:
        late -= {each.name for each in model.layers if each.kind == "Sequential"}

    def from_zero(reference: KerasTensor) -> KerasTensor:
        return replace(reference, call=reference.call - 1) if reference.layer in late else reference

    model.outputs = mapped(model.outputs, from_zero)
    for layer in model.layers if model.version < 3 else ():
        layer.calls = [LayerCall(mapped(each.args, from_zero), mapped(each.kwargs, from_zero)) for each in layer.calls]


def _call(node: Any, kind: str) -> LayerCall:
    if isinstance(node, dict) and isinstance(node.get("args"), list) and isinstance(node.get("kwargs"), dict):
        return LayerCall(_decoded(node["args"]), _decoded(node["kwargs"]))
    kwargs: dict[str, Any] = {}
    first = _with_references(_decoded(node), kwargs)
    is_single = isinstance(first, list) and len(first) == 1 and isinstance(first[0], KerasTensor)
    return LayerCall([first[0] if is_single and kind not in TF_OPERATIONS else first], kwargs)


def _with_references(tree: Any, kwargs: dict[str, Any] | None = None) -> Any:
    """For those that are spelt `[layer, call, output]`. Keras 2 appends a call's keywords, which go to `kwargs`."""
    match tree:
        case ["_CONSTANT_VALUE", -1, value, *more]:
            found = value
        case [str(layer), int(call), int(output), *more] if len(more) < 2:
            found = KerasTensor(layer, call, output)
        case dict():
            return {key: _with_references(each, kwargs) for key, each in tree.items()}
        case list():
            return [_with_references(each, kwargs) for each in tree]
        case _:
            return tree
    if more and kwargs is not None:
        kwargs.update(_with_references(more[0]))
    return found


def _decoded(value: Any) -> Any:
    """With Keras's wrappers around tensors, tuples and the like taken off."""
    match value:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": [layer, call, output]} as config}:
            return KerasTensor(_text(layer), int(call), int(output), str(config["dtype"]), len(config["shape"]))
        case {"class_name": "__tuple__", "config": {"value": items}} | {"class_name": "__tuple__", "items": items}:
            return _decoded(items)
        case {"class_name": "__tensor__" | "__numpy__", "config": {"value": items, "dtype": dtype}} if dtype in DTYPES:
            return np.array(items, DTYPES[dtype])
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": bounds}:
            return _decoded(bounds)
        case dict():
            return {key: _decoded(each) for key, each in value.items()}
        case list():
            return [_decoded(each) for each in value]
    return value
