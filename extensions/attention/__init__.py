"""Attention and RotaryEmbedding, for a target that has them. Written out again, they would gain nothing."""
