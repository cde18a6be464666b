"""What the tests share, which is `mo.testing` and the parts of it that are not public."""

import onnxruntime as ort

from mo.testing import (
    Compiled,
    assert_same,
    compiled,
    compiled_and_compared,
    nodes,
    parse,
    random_feed,
    run,
    session_for,
)

__all__ = [
    "Compiled",
    "assert_same",
    "compiled",
    "compiled_and_compared",
    "nodes",
    "parse",
    "random_feed",
    "run",
    "session_for",
]

ort.set_default_logger_severity(4)
