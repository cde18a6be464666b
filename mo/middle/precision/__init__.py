"""Sixteen-bit floats: for the weights alone, or for computing."""
