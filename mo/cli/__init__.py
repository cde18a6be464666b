"""Flags, and what the terminal shows."""
