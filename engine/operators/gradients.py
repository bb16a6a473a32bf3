"""StopGradient, which only the backward pass notices."""

from netloupe.engine.arrays import Array
from netloupe.engine.operators.registry import OWN_DOMAIN, operator


@operator("StopGradient", domain=OWN_DOMAIN, computes=False, view=True, elementwise=True)
def stop_gradient(x: Array) -> Array:
    """ONNX has no such operator, so it is exported as `Identity`."""
    return x
