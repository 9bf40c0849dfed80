"""Pretrained networks behind one protocol, run on ONNX Runtime."""
