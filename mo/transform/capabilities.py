"""The questions that a transform may ask of the target. Each target answers them in its folder under `mo/back/`."""

from __future__ import annotations

import abc
import enum
from dataclasses import dataclass
from typing import NamedTuple

from mo.graph import DType, Op, schemas
from mo.ops.orders import Order


class Feature(enum.Enum):
    """A form of an op, a type or an optimization that only some targets have. To deny one is always safe."""

    ASYMMETRIC_QUANTIZATION = enum.auto()  # its integer kernels take zero points other than 0
    ATTENTION_CACHE = enum.auto()  # its Attention appends keys and values to the past ones
    ATTENTION_ON_JOINED_HEADS = enum.auto()  # its Attention splits 3-D inputs into heads, and joins them again
    BFLOAT16 = enum.auto()
    BLOCK_DEQUANTIZATION = enum.auto()  # its DequantizeLinear takes a scale for each block of 4-bit weights
    BLOCK_ZERO_POINTS = enum.auto()  # and zero points, negative scales and a partial last block with them
    CRD_DEPTH_TO_SPACE = enum.auto()
    CUSTOM_OPS = enum.auto()  # it passes ops of other domains on to the runtime, as they are
    DATA_DEPENDENT_SHAPES = enum.auto()  # sizes that depend on values, as after NonMaxSuppression, cost it nothing
    DYNAMIC_QUANTIZATION = enum.auto()  # it has integer kernels that find the range of their input at run time
    EMPTY_ATTENTION = enum.auto()  # its Attention takes an empty batch or sequence
    FAST_PRELU = enum.auto()  # its PRelu is no slower than the same in elementwise ops
    FLOAT32_MASK = enum.auto()  # in an Attention of 16-bit floats
    FUSED_NORMALIZATION = enum.auto()  # it makes one kernel of a normalization that is written out
    GATHER_BYTES = enum.auto()  # it gathers from a uint8 table, and keeps that in bytes
    GATHER_FROM_QUANTIZED = enum.auto()  # it widens only the rows that are picked from a DequantizeLinear
    GEMM_WITHOUT_BIAS = enum.auto()
    HALF_GROUP_NORMALIZATION = enum.auto()  # it runs GroupNormalization of 16-bit floats as one op
    INTEGER_DATA_MOVEMENT = enum.auto()  # it runs Reshape, Transpose, Pad and the like on quantized integers
    INTEGER_MIN_MAX = enum.auto()
    LOOP_WITHOUT_STATE = enum.auto()
    MASK_BROADCAST_OVER_QUERIES = enum.auto()  # its Attention takes one row of a mask for all queries
    NARROW_QUANTIZATION = enum.auto()  # its 8-bit kernels also take over where Q/DQ ops are of 16-bit floats
    ONNX_RUNTIME_OPS = enum.auto()  # a rule may bring in ops of the domain com.microsoft
    RESHAPE_ALLOWZERO = enum.auto()
    SHARED_QDQ_PAIRS = enum.auto()  # it picks an integer kernel for a layer whose Q/DQ pair has other readers
    SIZES_FROM_RATIOS = enum.auto()  # it can bound a size that is computed by dividing one open dim by another
    SUMS_QUANTIZED_RESIDUALS = enum.auto()  # a quantized Conv takes in the Add after it, if the addend is quantized too
    VARIADIC_BROADCASTING = enum.auto()  # in Sum, Mean, Min and Max
    WIDE_MEANS = enum.auto()  # it sums 16-bit floats in float32


class Obstacle(NamedTuple):
    """Why a target cannot take an op as it is, and what its user can do about that."""

    cause: str
    remedy: str


class InputRange(enum.Enum):
    """Where a quantized layer gets the range of its input."""

    STATIC = enum.auto()  # from calibration
    DYNAMIC = enum.auto()  # from the whole tensor, at run time
    PER_TOKEN = enum.auto()  # from each row, at run time


@dataclass(frozen=True)
class QuantizedForm:
    """One way in which a target runs a layer with quantized weights. An unsigned type has zero points."""

    weights: DType
    block_size: int = 0  # the weights that share a scale; with 0, all those of an output channel
    activations: DType | None = None  # None if it computes in floats
    input_range: InputRange = InputRange.STATIC
    may_be_dynamic: bool = False  # a static form that has a dynamic twin, and so needs no calibration
    is_storage_only: bool = False  # the runtime expands the weights once, when it loads them, and runs the float layer
    is_tied: bool = False  # a table that reads the weights of the MatMul that it is tied to, and stores none
    quantizes_result: bool = False
    has_integer_bias: bool = False
    pair_limit: int = 0  # the most that two neighbouring weights may add up to, or 0 for no limit


class KernelCost(NamedTuple):
    """A linear model of a layer's time. The unit is the time of one multiplication in a large float MatMul."""

    multiplication: float = 1
    weight: float = 0  # for each weight, which must be read however few the rows are
    input: float = 0  # for each element of the rows or patches that it multiplies
    output: float = 0


class ConversionCost(NamedTuple):
    """The time for each element of a tensor between the layers, in the unit of `KernelCost`."""

    layout: float = 0  # to go between the layouts of quantized and of float Convs
    rounding: float = 0  # to go between floats and integers
    activation: float = 0  # for one that a float Conv would have applied in its kernel
    other_op: float = 0  # for the result of any op that is no layer
    call: float = 0  # for each kernel, however small its tensors


class Capabilities(abc.ABC):
    """What a target takes and prefers. It must say which ops it has; every other default gives right results."""

    opset: int | None = None  # that of the ONNX that is written, if any is
    max_rank: int | None = None  # the most axes that the user allows a tensor
    keeps_rank: bool = False  # what reads the result may take no more axes than the source has
    runs_on_onnx_runtime: bool = False  # so that a measurement there sees the very kernels that will run
    needs_input_ranges: bool = False  # it is built for a least and a greatest size of each open dim
    needs_fixed_loop_shapes: bool = False  # a tensor in a loop's body has one shape on all iterations
    needs_qdq_form: bool = False  # it has integer kernels for Q/DQ only, and none for QLinearConv and the like

    @abc.abstractmethod
    def has(self, op_type: str) -> bool:
        """Whether it takes some form of the op as it is, rather than in terms of others."""

    def allows(self, op_type: str) -> bool:
        """False if the user has ruled the op out. No optimization makes such an op, and `has` denies it too."""
        return True

    def obstacle(self, op: Op) -> Obstacle | None:
        """What keeps it from taking this very op. The ops in its bodies answer for themselves."""
        if self.has(op.type):
            return None
        return Obstacle(f"it has no {op.type}", "Cut the model there with --input or --output.")

    def is_legal(self, op: Op) -> bool:
        """Whether the op is left as it is. Any other is lowered, if there is a way."""
        return self.obstacle(op) is None

    def supports(self, feature: Feature) -> bool:
        return False

    def can_spell(self, op: Op) -> bool:
        """Whether its opset has the op's attributes and types, so that a rule which chose them costs no lowering."""
        return True

    def schema(self, op_type: str) -> schemas.Schema | None:
        """The definition that says in which types it may be given the op."""
        return schemas.schema(op_type)

    def slowdown(self, op: Op, order: Order, new_type: str) -> float:
        """What it costs to run the op with its axes in `order`, as a `new_type`, in Transposes of its smallest tensor.

        It is below zero if the op gets faster, and infinite if no saving would make up for it.
        """
        return 0

    def channel_block_size(self) -> int:
        """Its fast Convs take channels in blocks of this many, or 1 if it has no such layout."""
        return 1

    def keeps_statistics_in_float32(self, norm: Op) -> bool:
        """Whether a normalization of 16-bit floats is sure to sum them in float32."""
        return False

    def quantized_forms(self, layer: Op, shape: tuple[int, int, int], kind: str) -> list[QuantizedForm]:
        """For a `kind` of --quantize, and then wider ones. `shape` is the groups, and the terms and outputs of each."""
        return []

    def fallback_forms(self, layer: Op, shape: tuple[int, int, int], form: QuantizedForm) -> list[QuantizedForm]:
        """The ever more accurate forms for a layer that is too sensitive for `form`, or that gains no time from it."""
        return []

    def kernel_cost(self, layer: Op, shape: tuple[int, int, int], form: QuantizedForm | None) -> KernelCost:
        """None is the float layer. The default is a guess: 8-bit arithmetic takes half the time."""
        return KernelCost(multiplication=0.5 if form and form.activations else 1)

    def conversion_cost(self) -> ConversionCost:
        return ConversionCost()

    def runs_on_integers(self, op: Op) -> bool:
        """Whether it has a kernel for this op, which has no weights, between DequantizeLinear and QuantizeLinear."""
        return False
