"""Readers, and the transforms that reshape a model's interface."""
