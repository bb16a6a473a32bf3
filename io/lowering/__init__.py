"""Turning another format's nodes into primitives with ONNX's semantics."""
