"""Exporting weights as a model directory: ONNX graphs in each precision, checked against torch."""
