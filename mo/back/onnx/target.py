"""Standard ONNX of one opset, tuned to ONNX Runtime's CPU kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from mo.back import cpu_costs
from mo.back.onnx import kernel_costs, quantized_forms
from mo.back.target import Target
from mo.errors import UsageError
from mo.export.inner_shapes import declare_inner_shapes
from mo.export.opset import OpsetCapabilities, opset_to_write
from mo.export.opset_conversion import check_opset, lower_to_opset, require_opset
from mo.export.toolchain import fit_toolchain, require_toolchain_fit
from mo.export.writer import write_onnx
from mo.graph import Model, Op, dtypes, schemas
from mo.measure.runtime.blocked_layout import channel_block_size
from mo.ops.history.changes import LEGACY
from mo.ops.orders import Order
from mo.ops.record import Trait, has_trait
from mo.options import Options
from mo.transform import Context, Transform
from mo.transform.capabilities import ConversionCost, Feature, InputRange, KernelCost, QuantizedForm

if TYPE_CHECKING:
    from mo.verify.result_form import ResultForm

_QUANTIZING_OPSETS = {"int8": 13, "int4": 21}  # for a scale per channel, and for blocks


class OnnxTarget(OpsetCapabilities, Target):
    name = "onnx"
    passes: ClassVar[Sequence[Transform]] = (
        check_opset,
        fit_toolchain,
        lower_to_opset,
        require_toolchain_fit,
        require_opset,
        declare_inner_shapes,
    )
    writes_onnx = True

    def __init__(self, model: Model, options: Options) -> None:
        OpsetCapabilities.__init__(self, opset_to_write(model, options), options.standard_ops)
        self.max_rank = options.max_rank
        # In lower case, since the flags cannot correct the spelling of another domain's op.
        self._avoided = {op_type.lower() for op_type in options.avoid_ops}
        self._supported = options.supported_ops and {op_type.lower() for op_type in options.supported_ops.types}
        integer_layers = ["QLinearConv", "QLinearMatMul", *(["MatMulInteger", "Cast"] if options.quantize else [])]
        self.needs_qdq_form = not all(map(self.allows, integer_layers))

    def allows(self, op_type: str) -> bool:
        if op_type.lower() in self._avoided:
            return False
        if self._supported is None or op_type.lower() in self._supported:
            return True
        return op_type.startswith((f"{schemas.INTERNAL}::", LEGACY))  # these are written under other names

    @classmethod
    def opset_to_quantize_at(cls, model: Model, options: Options) -> int | None:
        if options.quantize is None:
            return None
        if options.quantize not in _QUANTIZING_OPSETS:
            raise UsageError(
                f"--quantize {options.quantize} is for engines, as ONNX Runtime's CPU kernels gain nothing from it\n"
                "  Write an engine, with -o NAME.engine, or give --quantize int8."
            )
        least = _QUANTIZING_OPSETS[options.quantize]
        if options.opset is not None and options.opset < least:
            raise UsageError(f"--quantize {options.quantize} needs opset {least} or later\n  Leave out --opset.")
        return least if (options.opset or model.opsets.get("", least)) < least else None

    @classmethod
    def must_widen_to_quantize(cls, model: Model, options: Options) -> bool:
        if options.quantize is None:
            return False
        narrow = (dtypes.BFLOAT16,) if options.quantize == "int4" else (dtypes.FLOAT16, dtypes.BFLOAT16)
        layers = (op for op in model.graph.walk() if has_trait(op, Trait.WEIGHTED))
        # Types are not inferred yet, so only the weights tell, which may reach their layer through a Transpose.
        operands = (data for op in layers for data in op.inputs if data)
        stored = (op.inputs[0] if (op := data.made_by("Transpose")) else data for data in operands)
        return any(data.is_constant and data.dtype in narrow for data in stored)

    def slowdown(self, op: Op, order: Order, new_type: str) -> float:
        if new_type != op.type and not self.allows(new_type):
            return math.inf
        return cpu_costs.slowdown(op, order, new_type)

    def channel_block_size(self) -> int:
        return channel_block_size()

    def quantized_forms(self, layer: Op, shape: tuple[int, int, int], kind: str) -> list[QuantizedForm]:
        return self._allowed_forms(quantized_forms.quantized_forms(layer, shape, kind))

    def fallback_forms(self, layer: Op, shape: tuple[int, int, int], form: QuantizedForm) -> list[QuantizedForm]:
        has_blocks = self.supports(Feature.BLOCK_DEQUANTIZATION)
        return self._allowed_forms(quantized_forms.fallback_forms(layer, shape, form, has_blocks))

    def _allowed_forms(self, forms: list[QuantizedForm]) -> list[QuantizedForm]:
        """A toolchain may lack the ops that find a range at run time."""
        if self.supports(Feature.DYNAMIC_QUANTIZATION) and not self.needs_qdq_form:
            return forms
        return [replace(form, may_be_dynamic=False) for form in forms if form.input_range is InputRange.STATIC]

    def kernel_cost(self, layer: Op, shape: tuple[int, int, int], form: QuantizedForm | None) -> KernelCost:
        return quantized_forms.kernel_cost(layer, shape, form)

    def conversion_cost(self) -> ConversionCost:
        return kernel_costs.CONVERSIONS

    def runs_on_integers(self, op: Op) -> bool:
        return quantized_forms.runs_on_integers(op)

    def prepare(self, context: Context) -> None:
        """The pass `require_opset` has already refused what cannot be written."""

    def write(self, context: Context, path: Path, may_fork: bool = False) -> None:
        write_onnx(context.model, context.options.opset, path)

    def result_forms(self, context: Context, file: Path | None) -> list[ResultForm]:
        from mo.measure.onnx_executables import FileExecutable, GraphExecutable  # not needed under --no_verify
        from mo.verify.result_form import ResultForm

        if file is None:
            return [ResultForm("the result", GraphExecutable(context.model, context.options.opset), must_run=True)]
        return [ResultForm("the result", FileExecutable(file, context.model.definitions), must_run=True)]
