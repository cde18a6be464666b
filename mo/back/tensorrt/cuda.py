"""The few calls of NVIDIA's driver that running an engine takes. They need no package."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from mo.errors import MoError
from mo.graph.tensor import Array

_MAJOR, _MINOR = 75, 76  # the attributes that hold a compute capability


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


def _callers_device() -> tuple[c_int, bool]:
    """The GPU whose context is current, and else the first. Also whether there is such a context."""
    device, context = c_int(), c_void_p()
    _call("cuCtxGetCurrent", byref(context))
    if context.value:
        _call("cuCtxGetDevice", byref(device))
    else:
        _call("cuDeviceGet", byref(device), 0)
    return device, bool(context.value)


def compute_capability() -> str:
    """That of the caller's GPU, such as "86"."""
    major, minor, device = c_int(), c_int(), _callers_device()[0]
    _call("cuDeviceGetAttribute", byref(major), _MAJOR, device)
    _call("cuDeviceGetAttribute", byref(minor), _MINOR, device)
    return f"{major.value}{minor.value}"


class Device:
    """A stream on the caller's GPU, and memory until `free` or `close`. The caller's context is left as it was."""

    def __init__(self) -> None:
        if not has_gpu():
            raise MoError("running an engine needs an NVIDIA GPU, and none is found")
        (self._device, self._is_borrowed), self._stream = _callers_device(), c_void_p()
        self._blocks: list[c_uint64] = []
        if not self._is_borrowed:
            context = c_void_p()
            _call("cuDevicePrimaryCtxRetain", byref(context), self._device)  # the one that TensorRT uses
            _call("cuCtxPushCurrent_v2", context)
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
        if not self._is_borrowed:
            _call("cuCtxPopCurrent_v2", byref(c_void_p()))
            _call("cuDevicePrimaryCtxRelease_v2", self._device)
