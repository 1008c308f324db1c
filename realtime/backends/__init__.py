"""Implementations of `StyleModel` on ONNX Runtime and torch, and the choice between them."""
