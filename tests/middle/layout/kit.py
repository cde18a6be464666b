"""Shorthand for channels-last models."""

from tests.support import compiled_and_compared

_SHORTHAND = {
    "First(": "Transpose<perm=[0,3,1,2]>(",
    "Last(": "Transpose<perm=[0,2,3,1]>(",
}


def checked(text, *args, **flags):
    """Compile and compare a model in which `First(x)` and `Last(x)` transpose to channels-first and channels-last."""
    for short, long in _SHORTHAND.items():
        text = text.replace(short, long)
    return compiled_and_compared(text, *args, **flags)


def transposes(result):
    return result.op_types.count("Transpose")
