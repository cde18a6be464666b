"""Forms that TensorRT makes fewer kernels of. They were found in the build logs of TensorRT-RTX, in fp16."""

from __future__ import annotations

import numpy as np

from mo.export.lowering.pieces import cast, dtype, fixed, fixed_dim, in_float32
from mo.export.lowering.sampling import sampled
from mo.graph import Data, Op
from mo.ops.operands import shape
from mo.transform import Builder


def in_fewer_kernels(op: Op, build: Builder) -> Data | None:
    if op.type == "GridSample":
        return _sample_before_widening(op, build)
    is_narrow = dtype(op.output).is_float and dtype(op.output).bits == 16
    return _FORMS[op.type](op, build) if is_narrow else None


def _cast_before_transposing(op: Op, build: Builder) -> Data | None:
    turned = op.inputs[0].made_by("Transpose")
    if turned is None or turned.output.sole_user is not op or dtype(turned.output).bits <= 16:
        return None
    return build.copy(turned, build.copy(op, turned.inputs))[0]


def _norm_beside_convolutions(op: Op, build: Builder) -> Data | None:
    """The layer takes channels first, and convolutions have them last. Decomposed, it fuses with its neighbours."""
    x, gain, bias = op.inputs
    if len(sizes := shape(x)) != 4:
        return None
    channels = fixed_dim(sizes[1])
    groups = op.get("num_groups", channels)
    wide = build.reshape(in_float32(build, x), (sizes[0], groups, channels // groups, *sizes[2:]))
    centred = build.Sub(wide, build.ReduceMean(wide, [2, 3, 4]))
    spread = build.Sqrt(build.Add(build.ReduceMean(build.Mul(centred, centred), [2, 3, 4]), op["epsilon"]))
    normal = cast(build, build.reshape(build.Div(centred, spread), sizes), dtype(x))
    return build.Add(build.Mul(normal, build.Unsqueeze(gain, [1, 2])), build.Unsqueeze(bias, [1, 2]))


def _mean_of_pixels(op: Op, build: Builder) -> Data | None:
    x = op.inputs[0]
    if x.rank != 4:
        return None
    means = build.ReduceMean(build.Transpose(x, perm=(0, 2, 3, 1)), [1, 2], keepdims=0)
    return build.Unsqueeze(means, [2, 3])


def _flatten_channels_last(op: Op, build: Builder) -> Data | None:
    """That is how the image lies in memory, and the weights of a MatMul can take its features in any order."""
    x, user = op.inputs[0], op.output.sole_user
    if len(sizes := shape(x)) != 4 or x.made_by("Transpose") or not x.producer or user is None:
        return None
    if op.output in user.inputs[1:]:
        return None
    channels, height, width = fixed(sizes[1:])
    weights = user.inputs[1].value if user.type in ("Gemm", "MatMul") and not user.get("transA") else None
    if weights is None or weights.ndim != 2 or 1 in (channels, height * width):
        return None
    if op.output.shape != (sizes[0], channels * height * width):
        return None
    order = np.arange(channels * height * width).reshape(channels, -1).T.ravel()
    rows = build.Flatten(build.Transpose(x, perm=(0, 2, 3, 1)))
    reordered = build.constant(weights.take(order, user.get("transB", 0)))
    build.replace(user.output, build.copy(user, [rows, reordered, *user.inputs[2:]])[0])
    return None


def _sample_before_widening(op: Op, build: Builder) -> Data | None:
    """The layer wants the image in the type of its grid, which must be float32, and so would copy all of it."""
    widening = op.inputs[0].made_by("Cast")
    narrow = widening.inputs[0] if widening else op.inputs[0]
    return sampled(op, build, narrow) if dtype(narrow).bits == 16 < dtype(op.output).bits else None


def _reshape(op: Op, build: Builder) -> Data | None:
    return _heads_of_one_token(op, build) if op.output.rank == 4 else _flatten_channels_last(op, build)


def _heads_of_one_token(op: Op, build: Builder) -> Data | None:
    """TensorRT fuses the Q, K and V MatMuls. It copies their results unless a Transpose reads them."""
    x, (batch, heads, tokens, size) = op.inputs[0], shape(op.output)
    if not x.made_by("MatMul") or x.shape != (batch, 1, heads * size) or tokens != 1 or heads == 1:
        return None
    return build.Transpose(build.reshape(x, (batch, 1, heads, size)), perm=(0, 2, 1, 3))


_FORMS = {
    "Cast": _cast_before_transposing,
    **dict.fromkeys(("InstanceNormalization", "GroupNormalization"), _norm_beside_convolutions),
    "GlobalAveragePool": _mean_of_pixels,
    **dict.fromkeys(("Flatten", "Reshape"), _reshape),
}
