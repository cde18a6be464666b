"""The few calls of NVIDIA's driver that running an engine takes. They need no package."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from mo.errors import MoError
from mo.graph.tensor import Array


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        text = c_char_p()
        _driver().cuGetErrorName(status, byref(text))
        raise MoError(f"the GPU's driver fails in {name}: {text.value.decode() if text.value else status}")


@functools.cache
def has_gpu() -> bool:
    count = c_int()
    try:
        _call("cuInit", 0)
        _call("cuDeviceGetCount", byref(count))
    except (OSError, MoError):
        return False
    return count.value > 0


def has_started() -> bool:
    """Whether anything in this process has started the driver, which then works in no fork of it."""
    try:
        _call("cuDeviceGetCount", byref(c_int()))  # it fails until cuInit has been called
    except (OSError, MoError):
        return False
    return True


class Device:
    """A stream on the first GPU, and memory that lasts until `free` or `close`."""

    def __init__(self) -> None:
        if not has_gpu():
            raise MoError("running an engine needs an NVIDIA GPU, and none is found")
        self._device, context, self._stream = c_int(), c_void_p(), c_void_p()
        self._blocks: list[c_uint64] = []
        _call("cuDeviceGet", byref(self._device), 0)
        _call("cuDevicePrimaryCtxRetain", byref(context), self._device)  # the one that TensorRT uses
        _call("cuCtxSetCurrent", context)
        _call("cuStreamCreate", byref(self._stream), 0)

    @property
    def stream(self) -> int:
        return self._stream.value or 0

    def allocate(self, size: int) -> int:
        """An empty tensor needs an address too."""
        block = c_uint64()
        _call("cuMemAlloc_v2", byref(block), c_size_t(max(size, 1)))
        self._blocks.append(block)
        return block.value

    def upload(self, array: Array) -> int:
        address = self.allocate(array.nbytes)
        if array.nbytes:
            _call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        return address

    def download(self, address: int, array: Array) -> None:
        if array.nbytes:
            _call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), c_uint64(address), c_size_t(array.nbytes))

    def wait(self) -> None:
        _call("cuCtxSynchronize")

    def free(self) -> None:
        while self._blocks:
            _call("cuMemFree_v2", self._blocks.pop())

    def close(self) -> None:
        self.free()
        _call("cuStreamDestroy_v2", self._stream)
