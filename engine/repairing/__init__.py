"""Which layers of a quantised or float16 model hurt its outputs, and the model with those layers restored."""
