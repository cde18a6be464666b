"""Plain data through a pipe. A large array moves straight between its own memory and the pipe."""

from __future__ import annotations

import contextlib
import pickle
import sys
from typing import IO, Any

import numpy as np

_PIPE_BYTES = 1 << 20
_SMALL = 1 << 16


def widen(pipe: Any) -> None:
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def send(message: Any, pipe: IO[bytes]) -> None:
    large: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := buffer.raw().nbytes < _SMALL):
            large.append(buffer.raw())
        return is_small

    body = pickle.dumps(message, protocol=5, buffer_callback=stays_inside)
    pickle.dump((body, [view.nbytes for view in large]), pipe)
    pipe.writelines(large)
    pipe.flush()


def receive(pipe: Any) -> Any:
    """EOFError or UnpicklingError if the other end has gone."""
    body, sizes = pickle.load(pipe)
    large = [np.empty(size, np.uint8) for size in sizes]  # NumPy asks for huge pages, which fill far faster
    if any(pipe.readinto(buffer) != buffer.size for buffer in large):
        raise EOFError
    return pickle.loads(body, buffers=large)
