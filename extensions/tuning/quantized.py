"""The tunable rules that gain so reliably beside quantized layers that --quantize applies them without timing."""

from __future__ import annotations

import mo

from .gates import as_pool
from .kernels import as_sum


@mo.rule("Add", phase="back", after="quantize")
def sum_in_quantized_model(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """With --quantize, write a residual Add as Sum, as `sum_before_normalization` does under --tune."""
    if not _is_wanted(build.context, "Sum"):
        return None
    return as_sum(op, build)


@mo.rule("ReduceMean", phase="back", after="quantize")
def pool_in_quantized_model(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """With --quantize, average the result of a float Conv by GlobalAveragePool, as `pool_spatial_mean` does."""
    if not _is_wanted(build.context, "GlobalAveragePool") or not _comes_from_float_conv(op.inputs[0]):
        return None
    return as_pool(op, build)


def _is_wanted(context: mo.Context, op_type: str) -> bool:
    """Under --tune the clock decides."""
    if not context.quantization or context.is_tuning:
        return False
    return context.runs_on_onnx_runtime and context.target_has(op_type)


def _comes_from_float_conv(data: mo.Data) -> bool:
    """Directly, or through one activation. The result of a quantized Conv comes from a DequantizeLinear."""
    op = data.producer
    if op and op.type != "Conv" and len(op.inputs) == 1:
        op = op.inputs[0].producer
    return op is not None and op.type == "Conv"
