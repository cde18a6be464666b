"""Normalizations: first found by their statistics, then given the op that suits the chosen layout."""
