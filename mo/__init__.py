"""An offline compiler from ONNX to leaner ONNX or a TensorRT engine."""
