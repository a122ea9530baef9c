"""Whole networks, beside onnxruntime and OpenVINO."""
