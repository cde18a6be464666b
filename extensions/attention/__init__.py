"""Attention and RotaryEmbedding, for an ONNX target that has them. Written out again, they would gain nothing."""
