"""ONNX's operators, each with its forward function and its gradient rules side by side. See `registry`."""
