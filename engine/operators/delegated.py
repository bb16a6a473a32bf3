"""The traits of operators that have no function here. onnx.reference runs those in `trusted`."""

from netloupe.engine.operators.registry import declare

declare("Bernoulli", "RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", random=True)
declare("EyeLike")
declare("Range", shape_arithmetic=True, sized_by_floats=True, flops=lambda *_: 0)
declare("ArgMax", selects=True)
declare("ReverseSequence", lengths=(1, "time_axis"))
