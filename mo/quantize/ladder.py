"""The ladder of forms that a layer may fall back along, from the fastest to the most accurate. Float32 follows it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mo.graph import dtypes
from mo.quantize.costs import estimate
from mo.quantize.layers import WeightedLayer
from mo.quantize.placement import QuantizerPlacement
from mo.quantize.plan import QuantizationPlan
from mo.quantize.rotation.heads import tie_factor
from mo.transform.capabilities import Feature, QuantizedForm

_FLOAT16_PEAKS = (2.0**-10, float(np.finfo(np.float16).max))  # under the first, most weights would be subnormal
_MOST_TIED_WEIGHTS = 1 << 29  # ONNX Runtime does not fold the Transpose of a much larger constant


def add_fallback_forms(plan: QuantizationPlan) -> None:
    """Extend each layer's `forms`. This comes after the weights are rounded, since the new forms share those."""
    placement = plan.placement()
    for layer in plan.quantized:
        layer.calibrated_form = layer.form
        fallbacks = plan.context.target.fallback_forms(layer.op, layer.shape, layer.forms[-1])
        usable = [form for form in fallbacks if _is_usable(layer, form, plan, placement)]
        if plan.is_dynamic(layer):
            layer.forms = fallbacks[:1]  # the dynamic twin of its static form
        layer.forms = list(dict.fromkeys([*layer.forms, *usable]))
    if not plan.context.target.supports(Feature.GATHER_FROM_QUANTIZED):
        _tie_tables(plan)


def _tie_tables(plan: QuantizationPlan) -> None:
    """A table's first form is to read the weights of a MatMul with the same matrix, as a language model's head has."""
    heads = [layer for layer in plan.quantized if layer.op.type in ("MatMul", "Gemm")]
    for table in plan.quantized:
        if not table.is_table or table.weights.size > _MOST_TIED_WEIGHTS:
            continue
        table.tied_head = next((head for head in heads if tie_factor(table, head) == 1), None)
        if table.tied_head:
            table.forms.insert(0, replace(table.forms[0], is_tied=True))


def _is_usable(
    layer: WeightedLayer, form: QuantizedForm, plan: QuantizationPlan, placement: QuantizerPlacement
) -> bool:
    if form.weights is dtypes.FLOAT16:
        least, most = _FLOAT16_PEAKS
        matrix = layer.matrix()
        return bool(least <= max(matrix.max(), -matrix.min()) <= most)
    if form.is_storage_only:
        return True
    if plan.would_unpack_on_each_run(layer, form):
        return False
    return estimate(layer, form, plan, placement).time < estimate(layer, None, plan, placement).time
