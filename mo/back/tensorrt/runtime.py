"""Run a serialized engine on the GPU."""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from mo.back.tensorrt.cuda import Device, has_gpu
from mo.back.tensorrt.editions import TYPES, installed_edition
from mo.back.tensorrt.log import logger, raising_logged_errors
from mo.back.tensorrt.plugins import plugin_registry
from mo.errors import MoError
from mo.graph.tensor import Array

__all__ = ["Engine", "has_gpu"]


class Engine:
    """Close it when done. Every failure is a MoError."""

    def __init__(self, serialized: bytes | memoryview, profile: int | None = None) -> None:
        """Without a `profile`, each run uses the first that takes its shapes."""
        self._profile = profile
        self._trt = installed_edition().trt
        self._device = Device()
        try:
            with self._checked("load"):
                plugin_registry()
                self._runtime = self._trt.Runtime(logger(self._trt))
                self._runtime.engine_host_code_allowed = True  # a version-compatible engine carries its own runtime
                self._engine = self._runtime.deserialize_cuda_engine(serialized)
                self._context: Any = None if self._engine is None else self._engine.create_execution_context()
            if self._context is None:
                raise MoError("TensorRT cannot load the engine, and gave no reason")
            self._context.nvtx_verbosity = self._trt.ProfilingVerbosity.NONE
        except MoError:
            self._device.close()
            raise
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self.inputs = [name for name in names if self._engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT]
        self.outputs = [name for name in names if name not in self.inputs]

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        with self._checked("run"), self._bound(feeds) as (results, allocator):
            self._execute()
            for name, (address, array) in results.items():
                if array is None:
                    address = allocator.addresses.get(name, 0)  # an empty result may have asked for no memory
                    array = np.empty(allocator.shapes[name], self._dtype(name))
                    results[name] = address, array
                if not self._is_on_host(name):
                    self._device.download(address, array)
            return {name: array for name, (_, array) in results.items()}

    def latency(self, feeds: Mapping[str, Array], runs: int = 100) -> float:
        """The median seconds of a run, after as many again to warm up."""
        return statistics.median(self.time(feeds, 2 * runs)[runs:])

    def time(self, feeds: Mapping[str, Array], runs: int) -> list[float]:
        """The seconds that each run takes, with the inputs already on the GPU."""
        times = []
        with self._checked("run"), self._bound(feeds):
            for _ in range(runs):
                start = time.perf_counter()
                self._execute()
                times.append(time.perf_counter() - start)
        return times

    def close(self) -> None:
        del self._context, self._engine, self._runtime  # each before the one that made it
        self._device.close()

    def _execute(self) -> None:
        if not self._context.execute_async_v3(self._device.stream):
            raise MoError("TensorRT cannot run the engine")
        self._device.wait()

    def _dtype(self, name: str) -> np.dtype[Any]:
        dtype = TYPES[self._engine.get_tensor_dtype(name).name]
        if dtype.bits < 8:
            raise MoError(f"'{name}' is of type {dtype}, whose packed elements cannot be passed as an array")
        return dtype.numpy

    def _is_on_host(self, name: str) -> bool:
        return self._engine.get_tensor_location(name) == self._trt.TensorLocation.HOST

    @contextlib.contextmanager
    def _bound(self, feeds: Mapping[str, Array]) -> Iterator[tuple[dict[str, tuple[int, Any]], Any]]:
        """Yield each output's address and array, with None where only a run tells the shape, and their allocator."""
        if missing := [name for name in self.inputs if name not in feeds]:
            raise MoError(f"input '{missing[0]}' has no value")
        context = self._context
        allocator = _allocator(self._trt, self._device)
        arrays = {name: np.asarray(feeds[name], self._dtype(name), order="C") for name in self.inputs}
        results: dict[str, tuple[int, Any]] = {}
        try:
            self._choose_profile(arrays)
            for name, array in arrays.items():
                if not context.set_input_shape(name, array.shape):
                    raise MoError(f"the engine does not take shape {list(array.shape)} for '{name}'")
                address = array.ctypes.data if self._is_on_host(name) else self._device.upload(array)
                context.set_tensor_address(name, address)
            self._device.wait()
            for name in self.outputs:
                if -1 in (shape := tuple(context.get_tensor_shape(name))):
                    context.set_tensor_address(name, 0)
                    context.set_output_allocator(name, allocator)
                    results[name] = 0, None
                    continue
                array = np.empty(shape, self._dtype(name))
                address = array.ctypes.data if self._is_on_host(name) else self._device.allocate(array.nbytes)
                context.set_tensor_address(name, address)
                results[name] = address, array
            yield results, allocator
        finally:
            self._device.free()

    def _choose_profile(self, arrays: Mapping[str, Array]) -> None:
        def takes(index: int, name: str) -> bool:
            least, _, most = self._engine.get_tensor_profile_shape(name, index)
            return all(a <= size <= b for a, size, b in zip(least, arrays[name].shape, most, strict=False))

        if (count := self._engine.num_optimization_profiles) > 1:
            dynamic = [name for name in arrays if -1 in tuple(self._engine.get_tensor_shape(name))]
            fitting = (index for index in range(count) if all(takes(index, name) for name in dynamic))
            index = next(fitting, 0) if self._profile is None else self._profile
            if not self._context.set_optimization_profile_async(index, self._device.stream):
                raise MoError(f"TensorRT cannot switch the engine to profile {index}")

    def _checked(self, action: str) -> contextlib.AbstractContextManager[None]:
        return raising_logged_errors(self._trt, lambda logged: f"TensorRT cannot {action} the engine:\n  {logged}")


def _allocator(trt: ModuleType, device: Device) -> Any:
    class Allocator(trt.IOutputAllocator):  # type: ignore[name-defined, misc]
        def __init__(self) -> None:
            trt.IOutputAllocator.__init__(self)
            self.addresses: dict[str, int] = {}
            self.capacities: dict[str, int] = {}
            self.shapes: dict[str, tuple[int, ...]] = {}

        def reallocate_output(self, name: str, memory: int, size: int, alignment: int, stream: Any = None) -> int:
            if size > self.capacities.get(name, -1):
                self.addresses[name] = device.allocate(size)
                self.capacities[name] = size
            return self.addresses[name]

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            self.shapes[name] = tuple(shape)

    return Allocator()
