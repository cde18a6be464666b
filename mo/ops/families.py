"""Groups of ops that behave alike."""

from __future__ import annotations

from mo.graph import Op


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


UNARY = _names("""
    Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu HardSigmoid
    HardSwish Identity IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
    Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
""")
"""Each element of the result depends on the same element of the one input."""

BROADCASTING = _names("""
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod
    Mul Or Pow PRelu Sub Sum Where Xor
""")

COMMUTATIVE = _names("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Mul Or Xor")

REDUCTIONS = _names("""
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
""")

RESHAPES = _names("Reshape Flatten Squeeze Unsqueeze")
"""The elements stay in their order, and only the shape changes."""

SOFTMAXES = _names("Softmax LogSoftmax Hardmax")
POOLS = _names("AveragePool MaxPool LpPool")
GLOBAL_POOLS = _names("GlobalAveragePool GlobalMaxPool GlobalLpPool")
RANDOM = _names("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")


def is_random(op: Op) -> bool:
    if op.type == "Dropout":
        training = op.input(2)
        return training is not None and training.uniform_value != 0
    return op.type in RANDOM


def is_repeatable(op: Op) -> bool:
    """Whether equal inputs are known to give equal results. An unknown op may hold state or draw random numbers."""
    known = op.schema is not None or op.domain == "mo"
    return known and not is_random(op) and all(is_repeatable(inner) for body in op.bodies for inner in body.ops)
