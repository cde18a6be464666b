"""Running a model: it goes in as a file or bytes, and arrays come out. Only plain data passes either way."""

from mo.measure.runtime.onnx_runtime import CannotRun, OutOfMemory, Runtime, Values

__all__ = ["CannotRun", "OutOfMemory", "Runtime", "Values"]
