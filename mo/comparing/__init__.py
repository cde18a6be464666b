"""Checking any model against any other."""
