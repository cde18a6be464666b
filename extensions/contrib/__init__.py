"""ONNX Runtime's own ops: their shapes, and their forms in standard ops. Its CPU kernels settle what they mean."""
