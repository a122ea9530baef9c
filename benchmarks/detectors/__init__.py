"""Whole detectors as their makers export them, beside onnxruntime."""
