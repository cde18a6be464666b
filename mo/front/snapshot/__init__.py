"""The snapshot reader."""
