"""Draw a value for every input of a graph, at given sizes and in one distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx

from mo.graph import Data, DType, Graph, dtypes
from mo.measure.inputs import tensors
from mo.measure.inputs.dim_constraints import InputRanges, Sizes
from mo.measure.inputs.distribution import Distribution
from mo.measure.inputs.usage import BoundaryValues, Usage, constant_magnitudes, find_usages, float_thresholds
from mo.measure.inputs.value_domain import Magnitudes, ValueDomain, integer_range
from mo.measure.runtime import CannotRun, Values

_MAX_COMPUTED = 2**31  # elements in one inner tensor; more could exhaust the memory
_INTEGER_THRESHOLDS = (2**31, 2**24, 2**15)  # where int32, float32 and int16 stop holding every integer
_KIND_LABELS = {
    "special": "zeros, bounds and round numbers",
    "ties": "values that tie",
    "zeros": "all zeros",
    "large": "large integers",
    "spikes": "silence, then noise with spikes",
    "offset": "little variation around a high level",
    "padded": "integers as padded masks",
    "out of range": "indices past the end",
    "far out of range": "indices far past the end",
    "integer bounds": "integers at their bounds",
    "sentinels": "ordinary floats, and one boundary value in each row",
}
# The endings of the ops whose variance is a difference of squares, in ONNX's own definition or in some runtimes.
_ONE_PASS_VARIANCE = ("LayerNormalization", "GroupNormalization", "GroupNorm", "MeanVarianceNormalization")
_MASK_LABELS = {"on": "bools and masks all true", "off": "bools and masks all false"}


class FeedGenerator:
    """Its `has_` attributes say which kinds of input the graph has, and so which distributions are worth a run."""

    def __init__(
        self, graph: Graph, masks: set[str], source: BoundaryValues, ranges: InputRanges, fits_fp16: bool
    ) -> None:
        for op in graph.ops:
            for data in op.outputs:
                fixed_dims = [size for size in data.shape or () if isinstance(size, int)]
                tensors.check_size(f"'{data.name}'", fixed_dims, _MAX_COMPUTED)
        self._inputs = graph.inputs
        self._masks = masks
        self._profile_values = ranges.values
        self._usages = find_usages(graph)
        for name in self._usages.keys() & source.by_input.keys():
            self._usages[name].is_16_bit &= fits_fp16  # a result that narrows a type unasked gets no smaller values
            self._usages[name].merge_constants(source.by_input[name])
        self._extreme_usages = {
            name: usage.with_range_of(source.by_input[name]) if name in source.by_input else usage
            for name, usage in self._usages.items()
        }
        self._modest_usages = {
            name: usage.with_indexing_of(source.by_input.get(name, usage)) for name, usage in self._usages.items()
        }
        # If the graph does not show what runs in 16 bits, as for an engine on a GPU, anything may.
        is_all_16_bit = fits_fp16 and not any(usage.is_16_bit for usage in self._usages.values())
        self._magnitudes = Magnitudes(constant_magnitudes(graph) | source.magnitudes, is_all_16_bit)

        required = [data for data in graph.inputs if not (data.port and data.port.default)]
        floats = [data for data in required if data.container or (data.dtype and data.dtype.is_float)]
        integers = [data for data in required if data.dtype and data.dtype.is_integer and data.name not in masks]
        bools = [data for data in required if data.dtype is dtypes.BOOL and not data.container]
        self._numeric = [data for data in (*floats, *integers) if not data.container]
        self._bools = [data for data in bools if data.name not in self._profile_values]
        self._overridable = {data.name for data in graph.inputs if data not in required} & source.by_input.keys()
        self._thresholds = {data.name: found for data in integers if (found := self._safe_thresholds(data, source))}
        plain = [data for data in integers if data.name in source.integer_limits]
        self._possible_masks = {
            data.name for data in plain if data.rank == 2 and not self._usages[data.name].is_divisor
        }
        subtracted = [data for data in required if data.name in source.timestamps]
        self._timestamps = source.timestamps if all(map(self._holds_timestamps, subtracted)) else set()
        self._floats_to_offset = {data.name for data in floats if self._is_full_signal(data)}
        if any(op.type.endswith(_ONE_PASS_VARIANCE) for op in graph.walk()):
            self._floats_to_offset.clear()
        has_16_bit_floats = any(self._magnitudes.is_16_bit(self._usages[data.name]) for data in floats)
        self.float_thresholds = set() if has_16_bit_floats else float_thresholds(graph) | source.thresholds

        self.has_several_inputs = len(required) > 1
        self.has_floats = bool(floats)
        self.has_full_floats = not all(self._magnitudes.is_16_bit(self._usages[data.name]) for data in floats)
        self.far_boundary_count = max((len(tensors.far_boundaries(self._usages[x.name])) for x in floats), default=0)
        self.has_floats_to_offset = bool(self._floats_to_offset)
        self.has_bools = any(data.name not in masks for data in self._bools)
        self.has_masks = bool(masks)
        self.has_float_masks = any(data.name in masks for data in floats)
        self.has_integers = bool(masks or integers) or any(self._usages[data.name].is_index for data in required)
        self.has_large_integers = bool(self._thresholds)
        self.has_timestamps = bool(self._timestamps)
        self.has_possible_masks = bool(self._possible_masks)
        self.has_guarded_indices = any(self._usages[data.name].is_guarded_index for data in required)
        self.has_settings = any(usage.sets_sizes for usage in self._usages.values())
        self.has_other_ranges = self._extreme_usages != self._usages  # in the source than in the result
        self.has_defaults = bool(self._overridable)

    def draw(self, sizes: Sizes, distribution: Distribution) -> Values:
        rng = np.random.default_rng(distribution.seed)
        switches = dict(zip(self.switches(sizes), distribution.switches, strict=False))
        # What the result takes is only a guess at ordinary values. How far the extreme ones go is up to the source.
        follows_source = distribution.is_extreme and distribution.integers == "any" and not distribution.within_result
        usages = self._extreme_usages if follows_source else self._usages
        if distribution.integers == "modest":  # the source refused that guess
            usages = self._modest_usages
        feed = {}
        for data in self._inputs:
            name, usage = data.name, usages[data.name]
            if data.container is not None:
                feed[name] = self._container(data.container, usage, sizes, distribution, rng)
            elif (shape := sizes.shapes.get(name)) is None:
                if distribution.overrides and name in self._overridable and data.port and data.port.default:
                    feed[name] = tensors.draw_override(data.port.default.array, usage, distribution, rng)
            elif data.dtype is None:
                raise CannotRun(f"input '{name}' declares no type", unsupported=True)
            elif name in self._profile_values:
                lowest, usual, highest = self._profile_values[name]
                value = (usual, lowest, highest)[distribution.seed % 3]
                feed[name] = np.array(value, data.dtype.numpy).reshape(shape)
            elif name in switches:
                feed[name] = np.full(shape, switches[name])
            elif distribution.kind == "large" and name in self._thresholds:
                feed[name] = tensors.draw_large_integers(self._thresholds[name], shape, rng).astype(data.dtype.numpy)
            elif distribution.kind == "offset" and name in self._timestamps:
                feed[name] = tensors.draw_timestamps(shape, rng).astype(data.dtype.numpy)
            elif distribution.kind == "offset" and name in self._floats_to_offset:
                feed[name] = tensors.draw_around_offset(shape, rng).astype(data.dtype.numpy)
            else:
                domain = self._domain(data.dtype, usage, shape, sizes)
                is_mask = name in self._masks or (distribution.kind == "padded" and name in self._possible_masks)
                feed[name] = tensors.draw_tensor(domain, shape, is_mask, distribution, rng)
        return feed

    def switches(self, sizes: Sizes) -> list[str]:
        """The inputs that are a single bool."""
        names = (data.name for data in self._bools)
        return [name for name in names if tensors.is_switch(sizes.shapes[name], name in self._masks)]

    def has_bool_tensors(self, sizes: Sizes) -> bool:
        return any(data.name not in self._masks and math.prod(sizes.shapes[data.name]) > 1 for data in self._bools)

    def sets_for_special_values(self, sizes: Sizes) -> int:
        """How many "special" sets it takes for even the smallest input to have had all of its special values."""
        return max((math.ceil(len(x.special_values()) / x.count) for x in self._numeric_domains(sizes)), default=0)

    def sets_for_boundary_values(self, sizes: Sizes, only_integers: bool = False) -> int:
        """The same for the boundary values alone, which come first among the special ones."""
        compared = [domain for domain in self._numeric_domains(sizes) if domain.usage.boundaries]
        if only_integers:
            compared = [domain for domain in compared if domain.is_integral]
        return max((math.ceil(len(x.boundary_values()) / x.count) for x in compared), default=0)

    def describe(self, distribution: Distribution) -> list[str]:
        """Phrases for a sample's label."""
        if distribution.kind == "wide":
            each = (self._magnitudes.largest(self._usages[x.name], x.dtype) for x in self._numeric if x.dtype)
            largest = max(each, default=self._magnitudes.largest(Usage(), dtypes.FLOAT32))
            return [f"values of every size up to {largest:g}"]
        if distribution.kind in _KIND_LABELS:
            return [_KIND_LABELS[distribution.kind]]
        phrases = []
        if self.has_floats:
            floats = f"floats from {distribution.low:g} to {distribution.high:g}"
            phrases.append(f"{floats} in patches" if distribution.kind == "patches" else floats)
        if distribution.masks in _MASK_LABELS and (self._masks or self._bools):
            phrases.append(_MASK_LABELS[distribution.masks])
        if distribution.switches:
            phrases.append("switches at " + "".join(str(int(value)) for value in distribution.switches))
        if distribution.overrides == "negated":
            phrases.append("defaults negated")
        return phrases

    def _domain(self, dtype: DType, usage: Usage, shape: tuple[int, ...], sizes: Sizes) -> ValueDomain:
        return ValueDomain(dtype, usage, math.prod(shape), sizes, self._magnitudes)

    def _numeric_domains(self, sizes: Sizes) -> list[ValueDomain]:
        return [
            self._domain(data.dtype, self._extreme_usages[data.name], sizes.shapes[data.name], sizes)
            for data in self._numeric
            if data.dtype and math.prod(sizes.shapes[data.name])
        ]

    def _is_full_signal(self, data: Data) -> bool:
        """Whether a float input is no mask, index or size, and stays out of 16-bit arithmetic."""
        usage = self._usages[data.name]
        if data.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64) or data.name in self._masks:
            return False
        return not (usage.is_index or usage.sets_sizes or self._magnitudes.is_16_bit(usage))

    def _holds_timestamps(self, data: Data) -> bool:
        usage = self._usages[data.name]
        if data.dtype is None or usage.sets_sizes:
            return False
        if data.dtype.is_integer:
            return integer_range(data.dtype)[1] > tensors.TIMESTAMP
        return data.dtype is dtypes.FLOAT64

    def _safe_thresholds(self, data: Data, source: BoundaryValues) -> list[int]:
        """Those that the input may pass without overflow. The source decides, as a wrong rule may narrow a type."""
        usage = self._usages[data.name]
        if data.dtype is None or usage.is_index or usage.sets_sizes or self._magnitudes.is_16_bit(usage):
            return []
        lowest, highest = integer_range(data.dtype)
        limit = min(highest, source.integer_limits.get(data.name, 0))
        safe = [x for x in _INTEGER_THRESHOLDS if x + tensors.LARGE_INTEGER_SPREAD <= limit]
        return [sign * x for x in safe for sign in (1, -1) if sign * x >= lowest]

    def _container(
        self, proto: onnx.TypeProto, usage: Usage, sizes: Sizes, distribution: Distribution, rng: np.random.Generator
    ) -> Any:
        match proto.WhichOneof("value"):
            case "optional_type":
                if distribution.seed == 1:
                    return None
                return self._container(proto.optional_type.elem_type, usage, sizes, distribution, rng)
            case "sequence_type":
                element, length = proto.sequence_type.elem_type, 3 - distribution.seed % 2
                return [self._container(element, usage, sizes, distribution, rng) for _ in range(length)]
            case "map_type":
                keys = tensors.WORDS if proto.map_type.key_type == dtypes.STRING.code else range(4)
                return {key: float(rng.uniform(distribution.low, distribution.high)) for key in keys}
            case "tensor_type":
                tensor = proto.tensor_type
                shape = tuple(dim.dim_value or 3 for dim in tensor.shape.dim) if tensor.HasField("shape") else (2, 3)
                plain = Usage(is_16_bit=usage.is_16_bit)
                domain = self._domain(dtypes.from_code(tensor.elem_type), plain, shape, sizes)
                return tensors.draw_tensor(domain, shape, False, distribution, rng)
        raise CannotRun(f"mo cannot generate an input that is a {proto.WhichOneof('value')}", unsupported=True)
