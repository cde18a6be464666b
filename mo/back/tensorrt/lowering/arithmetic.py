"""Elementwise functions, reductions and normalizations."""

from __future__ import annotations

import math

import numpy as np

from mo.back.tensorrt.capabilities import caveats_of
from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, clamp, dtype, in_float32, lowest, padded_rank, within
from mo.graph import Data, Op, dtypes
from mo.graph.tensor import Array
from mo.ops.operands import shape
from mo.transform import Builder

_QUOTIENT_BITS = 24
_CUT = "to keep it exact, cut it off with --input or --output"
_FREEZE = "if the divisor never changes, freeze it with --input 'NAME->VALUE'"


@lowering_of("Mod")
def _remainder(op: Op, build: Builder) -> Data:
    x, y = (in_float32(build, data) for data in op.inputs)
    rest = _float_remainder(op, build, x, y) if dtype(x).is_float else build.Sub(x, build.Mul(build.Div(x, y), y))
    if not op["fmod"]:  # the result takes the sign of the divisor
        lean = rest if (y.uniform_value or 0) > 0 else build.Where(build.Less(y, 0), build.Neg(rest), rest)
        rest = build.Where(build.Less(lean, 0), build.Add(rest, y), rest)
    return cast(build, rest, dtype(op.output))


def _float_remainder(op: Op, build: Builder, x: Data, y: Data) -> Data:
    """With the sign of x."""
    size, step = build.Abs(x), build.Abs(y)
    if (divisor := op.inputs[1].value) is None:
        _doubt(op, build, "is a remainder of floats by a variable, exact only for quotients under 2^24", _FREEZE)
        rest = _remainder_by_long_division(build, size, step)
    else:
        rest = size
        for multiple in _falling_multiples(np.abs(divisor.astype(np.float32)), -lowest(dtype(op.output))):
            rest = _remainder_by_constant(build, rest, multiple)
    rest = build.Where(build.Less(size, step), size, rest)  # y may be infinite
    is_defined = build.And(build.Less(size, np.inf), build.Greater(step, 0))
    return build.Where(is_defined, build.Mul(rest, build.Sign(x)), np.nan)


def _doubt(op: Op, build: Builder, cause: str, remedy: str) -> None:
    """Warn, and leave the engine only partly verified: the inputs that are tried need not show the limit."""
    build.context.warn(doubt := f"in an engine, {op} {cause}; {remedy}")
    caveats_of(build.context).doubts.append(doubt)


def _remainder_by_long_division(build: Builder, x: Data, divisor: Data) -> Data:
    """Of x >= 0. Each step takes one bit off the quotient, by a subtraction that does not round."""
    beyond = build.Mul(divisor, 2.0**_QUOTIENT_BITS)
    roughly = build.Max(build.Sub(x, build.Mul(build.Floor(build.Div(x, beyond)), beyond)), 0)
    x = build.Where(build.Less(x, beyond), x, roughly)
    for bit in reversed(range(_QUOTIENT_BITS)):
        multiple = build.Mul(divisor, 2.0**bit)
        x = build.Where(build.Less(x, multiple), x, build.Sub(x, multiple))
    return x


def _falling_multiples(divisor: Array, largest: float) -> list[Array]:
    """The divisor times powers of two, down to itself. Dividing by each in turn keeps every quotient to 2^22."""
    largest, multiples = min(largest, -lowest(dtypes.FLOAT32)), [divisor]
    while True:
        next_up = multiples[0].astype(np.float64) * 2**22
        is_needed = (next_up > 0) & (next_up <= largest)
        if not is_needed.any():
            return multiples
        multiples.insert(0, np.where(is_needed, next_up, multiples[0]).astype(np.float32))


def _remainder_by_constant(build: Builder, x: Data, divisor: Array) -> Data:
    """Of x >= 0. The quotient and the divisor are each split into halves of 12 bits, whose products are exact.

    That is exact for quotients under 2^23.
    """
    upper = (np.asarray(divisor).view(np.uint32) & np.uint32(0xFFFFF000)).view(np.float32)
    lower = np.subtract(divisor, upper, where=np.isfinite(divisor), out=np.zeros_like(upper))
    quotient = build.Round(build.Div(x, divisor))
    high = build.Mul(build.Round(build.Mul(quotient, 2.0**-12)), 2.0**12)
    low = build.Sub(quotient, high)
    for factor, half in ((high, upper), (low, upper), (high, lower), (low, lower)):
        x = build.Sub(x, build.Mul(factor, half))
    return build.Where(build.Less(x, 0), build.Add(x, divisor), x)


@lowering_of("Expm1")
def _expm1(op: Op, build: Builder) -> Data:
    """Near zero, where exp(x) - 1 cancels, a Taylor series."""
    x = in_float32(build, op.inputs[0])
    series = build.Mul(x, _polynomial(build, x, [1 / math.factorial(n) for n in range(1, 8)]))
    result = build.Where(build.Less(build.Abs(x), 0.3), series, build.Sub(build.Exp(x), 1))
    return cast(build, result, dtype(op.output))


@lowering_of("Log1p")
def _log1p(op: Op, build: Builder) -> Data:
    """Near zero, the series of 2 atanh(x / (2 + x))."""
    x = in_float32(build, op.inputs[0])
    shifted = build.Add(x, 2)
    ratio = build.Div(x, shifted)
    series = _polynomial(build, build.Mul(ratio, ratio), [2 / n for n in (1, 3, 5, 7, 9)])
    near_zero = build.Mul(x, build.Div(series, shifted))
    result = build.Where(build.Less(build.Abs(x), 0.3), near_zero, build.Log(build.Add(x, 1)))
    return cast(build, result, dtype(op.output))


def _polynomial(build: Builder, x: Data, coefficients: list[float]) -> Data:
    total = build.constant(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = build.Add(build.Mul(total, x), coefficient)
    return total


@lowering_of("Pow")
def _power(op: Op, build: Builder) -> Data | None:
    base, exponent = op.inputs
    if exponent.value is not None and exponent.dtype is not base.dtype:
        with np.errstate(invalid="ignore"):
            converted = exponent.value.astype(dtype(base).numpy)
        if converted.tolist() == exponent.value.tolist():
            return build.Pow(base, converted)
    if dtype(base).is_float:
        return None
    if not dtype(exponent).is_float:
        return _integer_power(build, base, exponent)
    _doubt(op, build, "raises integers to fractional powers in float32, which has only 7 digits", _CUT)
    exponent = cast(build, exponent, dtypes.FLOAT32)
    # A GPU's power is approximate, and truncating must not lose a whole result.
    power = build.Pow(cast(build, base, dtypes.FLOAT32), exponent)
    nearest = build.Round(power)
    is_whole = build.Less(build.Abs(build.Sub(power, nearest)), build.Mul(build.Abs(power), 2**-21))
    approximate = cast(build, build.Where(is_whole, nearest, power), dtype(base))
    # Every float32 beyond 2^24 is even, so clamping there keeps the sign of a power of -1.
    whole_exponent = cast(build, clamp(build, exponent, -(2**24), 2**24), dtypes.INT32)
    exact = _integer_power(build, base, whole_exponent)
    # What does not fit, as 0 to a negative power, is left to the Cast, as in the source. The margin is for rounding.
    fits = build.Less(build.Abs(power), 2.0 ** (dtype(base).bits - 1) * (1 + 2**-20))
    return build.Where(build.And(build.Equal(build.Floor(exponent), exponent), fits), exact, approximate)


def _integer_power(build: Builder, base: Data, exponent: Data) -> Data:
    """By repeated squaring. Past the sixth bit, every base but 0, 1 and -1 has overflowed."""
    is_small = within(build, exponent, 0, 63)
    is_odd = build.Equal(build.Mod(exponent, 2), 1)
    result = build.Where(is_odd, base, 1)
    square, bits = base, clamp(build, exponent, 0, 63)
    for bit in range(1, min(max(exponent.ints or [63]), 63).bit_length()):
        square = build.Mul(square, square)
        result = build.Mul(result, build.Where(build.Equal(build.Mod(build.Div(bits, 2**bit), 2), 1), square, 1))
    if exponent.ints and 0 <= min(exponent.ints) <= max(exponent.ints) <= 63:
        return result
    beyond = build.Where(build.Equal(build.Abs(base), 1), build.Where(is_odd, base, 1), 0)
    return build.Where(is_small, result, beyond)


@lowering_of("ai.onnx.ml::Binarizer")
def _binarize(op: Op, build: Builder) -> Data | None:
    x = op.inputs[0]
    return cast(build, build.Greater(x, op["threshold"]), dtype(x)) if dtype(x).is_float else None


@lowering_of("ReduceLogSumExp")
def _log_sum_exp(op: Op, build: Builder) -> Data | None:
    """ONNX's own definition avoids overflow by computing in float64. This does by taking out the maximum."""
    x, axes = in_float32(build, op.inputs[0]), op.input(1)
    if not dtype(x).is_float:
        return None
    largest = build.ReduceMax(x, axes, **op.attrs | {"keepdims": 1})
    shift = build.Where(build.Less(build.Abs(largest), np.inf), largest, 0)
    total = build.Log(build.ReduceSum(build.Exp(build.Sub(x, shift)), axes, **op.attrs))
    return cast(build, build.Add(total, build.reshape(shift, shape(total))), dtype(op.output))


@lowering_of("ReduceL2", "ReduceLogSum")
def _reduce_in_float32(op: Op, build: Builder) -> Data | None:
    """The sum may overflow 16 bits where the result does not."""
    x = in_float32(build, op.inputs[0])
    return None if x is op.inputs[0] else cast(build, build.copy(op, [x, op.input(1)])[0], dtype(op.output))


@lowering_of("LpNormalization")
def _lp_normalization(op: Op, build: Builder) -> Data:
    x = in_float32(build, op.inputs[0])
    norm = build.op({1: "ReduceL1", 2: "ReduceL2"}[op["p"]], x, [op["axis"]])
    return cast(build, build.Where(build.Equal(norm, 0), 0, build.Div(x, norm)), dtype(op.output))


@lowering_of("BatchNormalization")
def _batch_normalization(op: Op, build: Builder) -> list[Data] | None:
    x, scale, bias, old_mean, old_variance = (in_float32(build, data) for data in op.inputs)
    mean, variance, rank, updated = old_mean, old_variance, len(shape(x)), []

    def per_channel(vector: Data) -> Data:
        return padded_rank(build, vector, max(rank - 2, 0))

    if op["training_mode"]:
        axes = [0, *range(2, rank)]
        mean = build.ReduceMean(x, axes, keepdims=0)
        centred = build.Sub(x, per_channel(mean))
        variance = build.ReduceMean(build.Mul(centred, centred), axes, keepdims=0)
        for old, new in ((old_mean, mean), (old_variance, variance)):
            updated.append(build.Add(build.Mul(old, op["momentum"]), build.Mul(new, 1 - op["momentum"])))
    factor = build.Div(scale, build.Sqrt(build.Add(variance, op["epsilon"])))
    y = build.Add(build.Mul(build.Sub(x, per_channel(mean)), per_channel(factor)), per_channel(bias))
    if len(op.outputs) > 1 + len(updated):
        return None
    return [cast(build, new, old.dtype or dtype(new)) for old, new in zip(op.outputs, [y, *updated], strict=False)]


@lowering_of("Equal")
def _equal_truths(op: Op, build: Builder) -> Data | None:
    return build.Not(build.Xor(*op.inputs)) if op.inputs[0].dtype is dtypes.BOOL else None


@lowering_of(*(f"ai.onnx.v{opset}::Dropout" for opset in (7, 10)))
def _old_dropout(op: Op, build: Builder) -> list[Data]:
    """Its mask was not yet defined, and ONNX Runtime fills it with zeros."""
    x, mask = op.inputs[0], op.outputs[1]
    return [x, build.ConstantOfShape(build.Shape(x), value=np.zeros(1, dtype(mask).numpy))]
