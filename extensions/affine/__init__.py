"""Constant scales and shifts, merged with each other and into the layers beside them."""
