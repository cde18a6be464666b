"""Which TensorRT is installed, and all that differs between RTX, 10.x and 11.x."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from mo.errors import MoError, UsageError, did_you_mean, missing_extra
from mo.graph import DType, dtypes

TYPE_NAMES: dict[DType, str] = {
    dtypes.FLOAT32: "FLOAT",
    dtypes.FLOAT16: "HALF",
    dtypes.BFLOAT16: "BF16",
    dtypes.INT32: "INT32",
    dtypes.INT64: "INT64",
    dtypes.BOOL: "BOOL",
    dtypes.INT8: "INT8",
    dtypes.UINT8: "UINT8",
    dtypes.INT4: "INT4",
    dtypes.FLOAT8E4M3FN: "FP8",
    dtypes.FLOAT4E2M1: "FP4",
    dtypes.FLOAT8E8M0: "E8M0",
}
TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}


@dataclass(frozen=True)
class Edition:
    trt: ModuleType

    @property
    def is_rtx(self) -> bool:
        return self.trt.__name__ == "tensorrt_rtx"

    @property
    def has_data_dependent_shapes(self) -> bool:
        """RTX lets NonZero and NMS layers be added, and then fails to build them."""
        return not self.is_rtx

    @property
    def has_strided_dilated_deconvolution(self) -> bool:
        return not self.is_rtx

    @property
    def has_nested_dynamic_conditionals(self) -> bool:
        """RTX fails an assertion of its own on these."""
        return not self.is_rtx

    @property
    def has_plugins(self) -> bool:
        return self.has_layer("plugin_v3")

    def has_layer(self, kind: str) -> bool:
        return hasattr(self.trt.INetworkDefinition, f"add_{kind}")

    def has_type(self, dtype: DType | None) -> bool:
        return dtype in TYPE_NAMES and hasattr(self.trt.DataType, TYPE_NAMES[dtype])

    def data_type(self, dtype: DType) -> Any:
        return getattr(self.trt.DataType, TYPE_NAMES[dtype])

    def create_network(self, builder: Any) -> Any:
        """A strongly typed network, which 10.x makes only on request."""
        flag = getattr(self.trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
        return builder.create_network(0 if flag is None else 1 << int(flag))

    def aim_at(self, config: Any, capabilities: tuple[str, ...]) -> None:
        """Build for these compute capabilities, such as "86" or "current"."""
        if not hasattr(config, "set_compute_capability"):
            raise UsageError(f"--compute_capability needs TensorRT-RTX: {self} builds for the GPU that it runs on")
        members = self.trt.ComputeCapability.__members__
        known = {name.removeprefix("SM").lower(): value for name, value in members.items() if name != "NONE"}
        config.num_compute_capabilities = len(capabilities)
        for index, name in enumerate(capabilities):
            if name not in known:
                raise UsageError(f"--compute_capability {name}: {self} has no such target.{did_you_mean(name, known)}")
            config.set_compute_capability(known[name], index)

    def __str__(self) -> str:
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.trt.__version__}"


@functools.cache
def installed_edition() -> Edition:
    """`tensorrt` if it is installed, else `tensorrt_rtx`."""
    for name in ("tensorrt", "tensorrt_rtx"):
        if importlib.util.find_spec(name) is None:
            continue
        try:
            edition = Edition(importlib.import_module(name))
        except (ImportError, OSError) as error:
            raise MoError(f"{name} is installed, but does not load: {error}") from error
        if not edition.is_rtx and int(edition.trt.__version__.split(".")[0]) < 10:
            raise MoError(f"{edition} is too old: mo needs TensorRT 10 or later, or TensorRT-RTX")
        return edition
    raise MoError(missing_extra("building an engine", "tensorrt-rtx", "tensorrt-rtx"))
