"""Choosing the order of every tensor's axes, so that Transposes move the fewest bytes."""
