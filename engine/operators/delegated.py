"""The traits of operators that have no function here. onnx.reference runs those in `trusted`."""

from functools import partial

from netloupe.engine.operators.registry import declare

declare("Bernoulli", "RandomNormal", "RandomUniform", random=True)
declare("RandomNormalLike", "RandomUniformLike", random=True, measures=True)
declare("EyeLike", measures=True)
declare("Range", shape_arithmetic=True, sized_by_floats=True)
declare("ArgMax", selects=True)
declare("ReverseSequence", lengths=(1, "time_axis"))

_microsoft = partial(declare, domain="com.microsoft")
_microsoft("FusedConv", "FusedGemm", "FusedMatMul", "MatMulNBits", "MatMulIntegerToFloat", contracts=True)
_microsoft("DynamicQuantizeMatMul", contracts=True, quantises=True)
_microsoft("QuantizeLinear", "DynamicQuantizeLSTM", quantises=True)
_microsoft("GatherBlockQuantized", quantises=True, tables={1: 0})
_microsoft("Attention", selects=True, mask=3)
_microsoft("MultiHeadAttention", selects=True, mask=4)
_microsoft("EmbedLayerNormalization", tables={0: 2, 1: 4, 8: 3}, mask=7)
_microsoft("RotaryEmbedding", tables={1: 2})
