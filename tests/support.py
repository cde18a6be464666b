"""What the tests share, which is `mo.testing` and the parts of it that are not public."""

import onnx
import onnxruntime as ort

from mo.measure.runtime.worker import new_session
from mo.testing import (
    Compiled,
    assert_same,
    compiled,
    compiled_and_compared,
    nodes,
    parse,
    random_feed,
    run,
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


def session_for(model):
    """ONNX Runtime's own session, in this process and with none of mo's edits."""
    return new_session(model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model), threads=1)
