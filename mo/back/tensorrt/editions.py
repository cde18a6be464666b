"""Which TensorRT is installed, and all that differs between RTX, 10.x and 11.x."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
from collections.abc import Iterator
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

FIRST_RELEASES = {
    "ISNAN": (10, 1),
    "FP4": (10, 8),
    "add_cumulative": (10, 8),
    "E8M0": (10, 12),
    "add_attention": (10, 14),
    "add_normalization_v2": (10, 15),
    "add_rotary_embedding": (10, 15),
    "add_attention_v2": (11, 0),
}
"""The data-centre release that brought each of these members."""
RTX_DEFAULT_CAPABILITIES = ("80", "86", "89", "120", "121")  # and any later one
LEAST_CAPABILITIES = {"FP8": 89, "FP4": 100}
"""The compute capability that a GPU needs for each of these types."""
_assumed: list[Edition] = []


@dataclass(frozen=True)
class Edition:
    trt: ModuleType
    assumed: str | None = None  # a data-centre release that networks are made for, although `trt` is RTX

    @property
    def is_rtx(self) -> bool:
        return self.trt.__name__ == "tensorrt_rtx" and self.assumed is None

    @property
    def version(self) -> str:
        return self.assumed or self.trt.__version__

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")[:2]))

    def has(self, owner: str, member: str) -> bool:
        """Whether a class or an enum of the API has this member."""
        is_too_old = not self.is_rtx and self.release < FIRST_RELEASES.get(member, ())
        return hasattr(getattr(self.trt, owner, None), member) and not is_too_old

    @property
    def logs_skipped_tactics_as_errors(self) -> bool:
        """It then carries on, so a build has failed only if no engine comes back."""
        return not self.is_rtx

    @property
    def has_volume_sampling(self) -> bool:
        return self.is_rtx

    @property
    def has_int8_casts(self) -> bool:
        return self.is_rtx

    @property
    def quantizes_activations_by_channel(self) -> bool:
        return self.is_rtx

    @property
    def has_timing_cache(self) -> bool:
        """RTX times nothing while it builds."""
        return not self.is_rtx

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
        return self.has("INetworkDefinition", f"add_{kind}")

    def has_type(self, dtype: DType | None) -> bool:
        return dtype in TYPE_NAMES and self.has("DataType", TYPE_NAMES[dtype])

    def data_type(self, dtype: DType) -> Any:
        return getattr(self.trt.DataType, TYPE_NAMES[dtype])

    def create_network(self, builder: Any) -> Any:
        """A strongly typed network, which 10.x makes only on request."""
        flag = getattr(self.trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
        return builder.create_network(0 if flag is None else 1 << int(flag))

    def set_compute_capabilities(self, config: Any, capabilities: tuple[str, ...]) -> None:
        """Build for these compute capabilities, such as "86" or "current"."""
        if not self.is_rtx:
            raise UsageError(f"--compute_capability needs TensorRT-RTX: {self} builds for the GPU that it runs on")
        members = self.trt.ComputeCapability.__members__
        known = {name.removeprefix("SM").lower(): value for name, value in members.items() if name != "NONE"}
        config.num_compute_capabilities = len(capabilities)
        for index, name in enumerate(capabilities):
            if name not in known:
                raise UsageError(f"--compute_capability {name}: {self} has no such target.{did_you_mean(name, known)}")
            config.set_compute_capability(known[name], index)

    def gpus(self, capabilities: tuple[str, ...], least: int = 0) -> tuple[str, ...]:
        """The compute capabilities that an engine runs on, given --compute_capability and the least for its types."""
        if capabilities or not self.is_rtx:
            return capabilities or ("current",)
        return tuple(gpu for gpu in RTX_DEFAULT_CAPABILITIES if int(gpu) >= least)

    def runs_on(self, gpu: str, capabilities: tuple[str, ...], least: int = 0) -> bool:
        """`gpu` is the compute capability of the one that it was built on, such as "86"."""
        if self.is_rtx and f"SM{gpu}" not in self.trt.ComputeCapability.__members__:
            return not capabilities and int(gpu) > int(RTX_DEFAULT_CAPABILITIES[-1])
        return not {gpu, "current"}.isdisjoint(self.gpus(capabilities, least))

    def __str__(self) -> str:
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.version}"


def installed_edition() -> Edition:
    """`tensorrt` if it is installed, else `tensorrt_rtx`."""
    return _assumed[-1] if _assumed else _installed()


@contextlib.contextmanager
def assuming_release(release: str) -> Iterator[None]:
    """For tests and tools: lower for a data-centre release, such as "10.3", and make its networks with RTX."""
    _assumed.append(Edition(_installed().trt, release))
    try:
        yield
    finally:
        _assumed.pop()


@functools.cache
def _installed() -> Edition:
    for name in ("tensorrt", "tensorrt_rtx"):
        if importlib.util.find_spec(name) is None:
            continue
        try:
            edition = Edition(importlib.import_module(name))
        except (ImportError, OSError) as error:
            raise MoError(f"{name} is installed, but does not load: {error}") from error
        if not edition.is_rtx and edition.release < (10,):
            raise MoError(f"{edition} is too old: mo needs TensorRT 10 or later, or TensorRT-RTX")
        return edition
    raise MoError(missing_extra("building an engine", "tensorrt-rtx", "tensorrt-rtx"))
