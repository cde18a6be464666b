"""Rewriting what TensorRT lacks in terms of what it has. `dispatch` picks the way, and the other modules offer them."""
