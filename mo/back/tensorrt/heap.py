"""Keep the builder's peak memory down on glibc.

Once large arrays have been freed, glibc keeps blocks of up to 32 MB on its heap, where they fragment. The builder
copies the weights several times, so its peak may grow by the size of the model.
"""

from __future__ import annotations

import ctypes
import sys

_MMAP_THRESHOLD = -3  # the number of glibc's setting


def return_freed_memory() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)


def keep_large_blocks_off_the_heap() -> None:
    """For a process that is mo's own, and never for a library's caller: glibc has no way to undo it."""
    if libc := _glibc():
        libc.mallopt(_MMAP_THRESHOLD, 1 << 20)


def _glibc() -> ctypes.CDLL | None:
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    return libc if hasattr(libc, "malloc_trim") else None
