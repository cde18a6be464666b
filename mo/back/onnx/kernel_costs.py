"""The times of ONNX Runtime's CPU kernels. `python -m tools.fit_quantization_costs` measures and prints these tables.

They are from x86 with AVX2 and no VNNI, on one thread. With AVX-512 and VNNI, integer kernels save about half as much
again, but conversions also cost that much more beside the faster float kernels, so much the same layers gain.
"""

from __future__ import annotations

from mo.transform.capabilities import ConversionCost, KernelCost

KERNELS = {
    "float MatMul": KernelCost(multiplication=1, weight=3.5, output=12),
    "static MatMul": KernelCost(multiplication=0.47, weight=1.3, output=16, input=18),
    "dynamic MatMul": KernelCost(multiplication=0.47, weight=1.3, output=16, input=18),
    "per-token MatMul": KernelCost(multiplication=0.47, weight=1.3, output=46, input=54),
    "8-bit weights MatMul": KernelCost(multiplication=1.4, weight=0.35, input=15, output=72),
    "4-bit weights MatMul": KernelCost(multiplication=1, weight=1.2, input=30, output=65),
    "float Conv": KernelCost(multiplication=0.97, weight=3.6),
    "int8 Conv": KernelCost(multiplication=0.42, weight=0.96, output=31),
    "float pointwise Conv": KernelCost(multiplication=0.97, weight=3.6),
    "int8 pointwise Conv": KernelCost(multiplication=0.42, weight=0.96, output=0.39),
    "float depthwise Conv": KernelCost(multiplication=2.8, output=8),
    "int8 depthwise Conv": KernelCost(multiplication=2.4, output=30),
    "float grouped Conv": KernelCost(multiplication=0.97, weight=3.6, input=7.7),
    "int8 grouped Conv": KernelCost(multiplication=0.42, weight=0.96, input=24),
    "float thin Conv": KernelCost(multiplication=0.97, output=22),
    "int8 thin Conv": KernelCost(multiplication=0.42, input=27, output=23),
}
CONVERSIONS = ConversionCost(layout=8.6, rounding=10, activation=25, other_op=30, call=48000)
# Of 234 timings, half are met within 5%, and nine in ten within 15%.
