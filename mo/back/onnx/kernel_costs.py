"""The times of ONNX Runtime's CPU kernels. `python -m tools.fit_quantization_costs` measures and prints these tables.

They are from x86 with AVX2 and no VNNI, on one thread. With AVX-512 and VNNI, integer kernels save about half as much
again, but conversions also cost that much more beside the faster float kernels, so much the same layers gain.
"""

from __future__ import annotations

from mo.transform.capabilities import ConversionCost, KernelCost

KERNELS = {
    "float MatMul": KernelCost(multiplication=1, weight=2.9, output=15),
    "static MatMul": KernelCost(multiplication=0.45, weight=1.1, output=16, input=18),
    "dynamic MatMul": KernelCost(multiplication=0.45, weight=1.1, output=16, input=19),
    "per-token MatMul": KernelCost(multiplication=0.45, weight=1.1, output=46, input=54),
    "8-bit weights MatMul": KernelCost(multiplication=1.4, weight=0.3, input=25, output=67),
    "4-bit weights MatMul": KernelCost(multiplication=1, weight=1, input=21, output=59),
    "float Conv": KernelCost(multiplication=0.99, weight=5.6),
    "int8 Conv": KernelCost(multiplication=0.41, weight=1.3, output=19),
    "float pointwise Conv": KernelCost(multiplication=1, weight=3.4),
    "int8 pointwise Conv": KernelCost(multiplication=0.49, weight=0.84, output=2.7),
    "float depthwise Conv": KernelCost(multiplication=2.2, output=9.4),
    "int8 depthwise Conv": KernelCost(multiplication=1.6, output=31),
    "float thin Conv": KernelCost(multiplication=0.91, output=29),
    "int8 thin Conv": KernelCost(multiplication=0, input=44, output=20),
}
CONVERSIONS = ConversionCost(layout=11, rounding=7.7, activation=33, other_op=31, call=41000)
# Of 198 timings, half are met within 5%, and nine in ten within 15%.
