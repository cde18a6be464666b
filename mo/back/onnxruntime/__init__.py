"""ONNX that may hold ONNX Runtime's own ops."""
