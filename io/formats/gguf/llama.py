"""The graph of the llama family. A file holds none, so it is built from the metadata and the tensors' shapes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from netloupe.engine import Graph, ValueType
from netloupe.engine.arrays import shape_text
from netloupe.engine.model.graph import GraphSource, Node, Original, check_node_count
from netloupe.engine.model.names import UniqueNames
from netloupe.io.errors import FormatError, listed
from netloupe.io.formats.gguf.blocks import FLOAT
from netloupe.io.formats.gguf.layers import RULES
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.nodes import NodeBuilder

TOKENS, LOGITS, EMBEDDING, DIVISORS = "tokens", "logits", "token_embd.weight", "rope_freqs.weight"
HUGGING_FACE = {
    "token_embd": "embed_tokens",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "output_norm": "norm",
    "output": "lm_head",
    "blk": "layers",
}
"""What each part of a tensor's name was before llama.cpp's converter."""
Shapes = Mapping[str, tuple[int, ...]]


class CannotRun(FormatError):
    """The file still opens, as a bare checkpoint."""


def build_graph(metadata: Mapping[str, Any], shapes: Shapes, source: GraphSource) -> Graph:
    if not isinstance(family := metadata.get("general.architecture"), str) or family != "llama":
        raise CannotRun(f"only the llama family runs, and this is '{family!s:.40}'")
    return _Llama(metadata, shapes).graph(source)


class _Llama:
    def __init__(self, metadata: Mapping[str, Any], shapes: Shapes) -> None:
        self._metadata, self._shapes = metadata, shapes
        self._builder = NodeBuilder(lambda node: RULES[node.op](node), UniqueNames(shapes))
        self._nodes: list[Node] = []
        self._weights: dict[str, ValueType] = {}
        self._widths: dict[str, int] = {}
        self._rotated: dict[str, int] = {}
        """The projections whose results are rotated, with their heads."""
        self._scope: tuple[str, ...] = ()

    def graph(self, source: GraphSource) -> Graph:
        if self._number("expert_count", 0):
            raise CannotRun("it is a mixture of experts")
        width, vocabulary = self._size("embedding_length"), max(1, (self._shapes.get(EMBEDDING) or (1,))[0])
        x = self._node("token_embd", "Embedding", [TOKENS, self._weight(EMBEDDING, vocabulary, width)], width)
        for block in range(self._size("block_count")):
            x = self._feed_forward(self._attention(x, block), block)
        self._scope = ()
        head = "output.weight" if "output.weight" in self._shapes else EMBEDDING
        self._linear("output", self._norm("output_norm", x), vocabulary, head, LOGITS)
        # Such a tensor stands for a variant, whose results would be wrong without it.
        if unused := [name for name in self._shapes if name not in self._weights]:
            raise CannotRun(f"Netloupe does not know the part that {listed(unused, 3)} would play")
        types = {name: ValueType(FLOAT, ("batch", "length", size)) for name, size in self._widths.items()}
        types |= {TOKENS: ValueType(np.dtype(np.int64), ("batch", "length")), **self._weights}
        fixed = frozenset(self._builder.fixed)
        nodes = tuple(self._nodes)
        weights = tuple(self._weights)
        originals = {name: self._original(name) for name in self._weights}
        return Graph(nodes, (TOKENS,), {LOGITS: LOGITS}, weights, fixed, types, source=source, originals=originals)

    def _original(self, weight: str) -> Original:
        """Hugging Face rotates the two halves of a head against each other, and llama.cpp neighbours."""
        name = ".".join(HUGGING_FACE.get(part, part) for part in weight.split("."))
        return Original(name, self._rotated.get(weight.rpartition(".")[0], 0))

    def _attention(self, x: str, block: int) -> str:
        name, width, self._scope = f"blk.{block}.attn", self._widths[x], (f"blk.{block}", "attn")
        heads = self._size("attention.head_count", block=block)
        if heads % (shared := self._size("attention.head_count_kv", heads, block)):
            raise CannotRun(f"its {heads} query heads cannot share {shared} key heads")
        keys, values = (self._size(f"attention.{each}_length", width // heads) for each in ("key", "value"))
        y = self._norm(f"{name}_norm", x)
        q = self._rope(self._linear(f"{name}_q", y, heads * keys), heads)
        k = self._rope(self._linear(f"{name}_k", y, shared * keys), shared)
        v = self._linear(f"{name}_v", y, shared * values)
        sizes = {"heads": heads, "kv_heads": shared, "key_length": keys, "value_length": values}
        causal = bool(self._number("attention.causal", True))
        y = self._node(name, "Attention", [q, k, v], heads * values, **sizes, causal=causal)
        return self._node(f"{name}_residual", "Add", [x, self._linear(f"{name}_output", y, width)], width)

    def _feed_forward(self, x: str, block: int) -> str:
        name, width, self._scope = f"blk.{block}.ffn", self._widths[x], (f"blk.{block}", "ffn")
        y, hidden = self._norm(f"{name}_norm", x), self._size("feed_forward_length", block=block)
        gate = self._node(f"{name}_silu", "SiLU", [self._linear(f"{name}_gate", y, hidden)], hidden)
        y = self._node(f"{name}_gated", "Mul", [gate, self._linear(f"{name}_up", y, hidden)], hidden)
        return self._node(f"{name}_residual", "Add", [x, self._linear(f"{name}_down", y, width)], width)

    def _rope(self, x: str, heads: int) -> str:
        size, scaling = self._widths[x] // heads, str(self._metadata.get("llama.rope.scaling.type", "linear"))
        if scaling not in ("none", "linear"):
            raise CannotRun(f"its rope scaling is '{scaling:.40}', and only linear scaling runs")
        if (turned := self._size("rope.dimension_count", size)) % 2 or turned > size:
            raise CannotRun(f"it would rotate {turned} of the {size} features of a head")
        factor = self._number("rope.scaling.factor", self._number("rope.scale_linear", 0))
        attributes = {
            "dimension_count": turned,
            "freq_base": float(self._number("rope.freq_base", 10000)),
            "factor": factor if factor and scaling == "linear" else 1.0,
        }
        if (gain := self._number("rope.scaling.attn_factor", 1)) != 1:
            attributes["attn_factor"] = gain
        self._rotated[x] = heads
        inputs = [x, self._weight(DIVISORS, turned // 2)] if DIVISORS in self._shapes else [x]
        return self._node(f"{x}_rope", "RoPE", inputs, heads * size, heads=heads, head_size=size, **attributes)

    def _norm(self, name: str, x: str) -> str:
        inputs, epsilon = [x, self._weight(f"{name}.weight", self._widths[x])], "attention.layer_norm_rms_epsilon"
        return self._node(name, "RMSNorm", inputs, self._widths[x], epsilon=self._number(epsilon))

    def _linear(self, name: str, x: str, width: int, weight: str = "", output: str = "") -> str:
        inputs = [x, self._weight(weight or f"{name}.weight", width, self._widths[x])]
        inputs += [self._weight(f"{name}.bias", width)] if f"{name}.bias" in self._shapes else []
        return self._node(name, "Linear", inputs, width, output, in_features=self._widths[x], out_features=width)

    def _node(self, name: str, op: str, inputs: list[str], width: int, output: str = "", /, **attributes: Any) -> str:
        check_node_count(len(self._nodes) + 1)
        output = output or name
        self._nodes.append(
            self._builder.node(NodeContext(name, op, (*inputs,), (output,), attributes, scope=self._scope))
        )
        self._widths[output] = width
        return output

    def _weight(self, name: str, *shape: int) -> str:
        if name not in self._shapes:
            raise CannotRun(f"it lacks the tensor '{name}'")
        if (found := self._shapes[name]) != shape:
            raise CannotRun(f"'{name}' is {shape_text(found)}, where the metadata calls for {shape_text(shape)}")
        self._weights[name] = ValueType(FLOAT, shape)
        return name

    def _number(self, key: str, default: float | None = None, block: int | None = None) -> float:
        """Some keys may have one for each block."""
        value = self._metadata.get(f"llama.{key}", default)
        if block is not None and isinstance(value, list) and block < len(value):
            value = value[block]
        if not isinstance(value, int | float) or not 0 <= value < math.inf:
            raise CannotRun(f"its 'llama.{key}' is {'missing' if value is None else f'{value!s:.40}'}")
        return value

    def _size(self, key: str, default: int | None = None, block: int | None = None) -> int:
        if not isinstance(size := self._number(key, default, block), int) or not size:
            raise CannotRun(f"its 'llama.{key}' is {size}")
        return size
