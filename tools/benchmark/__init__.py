"""Time mo against its peers, or each of its features at two sizes. `python -m tools.benchmark --help` says how."""
