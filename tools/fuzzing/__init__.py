"""The inputs and mutations of tools/fuzz.py."""
