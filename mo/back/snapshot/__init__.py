"""The snapshot back end: the IR itself, as XML and a file of weights."""
