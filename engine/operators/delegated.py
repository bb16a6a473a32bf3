"""The traits of operators that onnx.reference runs."""

from functools import partial

from netloupe.engine.operators import flops
from netloupe.engine.operators.registry import declare

declare("Bernoulli", "Multinomial", "RandomNormal", "RandomUniform", random=True)
declare("RandomNormalLike", "RandomUniformLike", random=True, measures=True)
declare("EyeLike", measures=True)
declare("If", "Loop", "Scan", control_flow=True)
declare("Range", shape_arithmetic=True, sized_by_floats=True)
declare("OneHot", sized_by_floats=True)
declare("ConvInteger", flops=flops.convolution)
declare("QLinearConv", flops=partial(flops.convolution, filters=3))
