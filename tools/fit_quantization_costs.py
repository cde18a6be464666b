"""Fit the constants of mo/back/onnx/kernel_costs.py to this CPU, and print them. It takes a minute or two.

Small networks are quantized in each form and timed on one thread. The estimate of a model's time is linear in the
constants, so non-negative least squares finds those with the least relative error.

    python -m tools.fit_quantization_costs [--rounds N]
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple
from unittest import mock

import numpy as np
import onnx

import mo
from mo.back.onnx import kernel_costs
from mo.graph.tensor import Array
from mo.measure.executable import Executable
from mo.measure.graph_copy import GraphCopy
from mo.quantize.calibration import assign_forms, calibrate
from mo.quantize.costs import CostModel, model_time
from mo.quantize.data import choose_dataset
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.smoothing import equalize_channels
from mo.quantize.writing import insert_quantizers
from mo.testing import parse
from mo.transform.capabilities import ConversionCost, KernelCost, QuantizedForm

_RUNS_IN_A_TURN = 3
_RANDOM = np.random.default_rng(0)


class Constant(NamedTuple):
    kernels: tuple[str, ...]  # it is added to this field of each, or with none to that of the conversion costs
    field: str


class Timed(NamedTuple):
    amounts: list[float]  # what each constant is multiplied by
    seconds: float


def _constants(fields: str, *kernels: str) -> list[Constant]:
    return [Constant(kernels, field) for field in fields.split()]


# Only the terms that a kernel really has, since each further one would fit noise.
CONSTANTS = [
    *_constants("multiplication weight output", "float MatMul"),
    *_constants("multiplication weight output", "static MatMul", "dynamic MatMul", "per-token MatMul"),
    *_constants("input", "static MatMul", "dynamic MatMul", "per-token MatMul"),
    *_constants("input", "dynamic MatMul", "per-token MatMul"),  # what finding the range adds
    *_constants("input output", "per-token MatMul"),
    *_constants("multiplication weight input output", "8-bit weights MatMul"),
    *_constants("multiplication weight input output", "4-bit weights MatMul"),
    *_constants("multiplication", *(f"float {kind}Conv" for kind in ("", "pointwise ", "grouped ", "thin "))),
    *_constants("multiplication", *(f"int8 {kind}Conv" for kind in ("", "pointwise ", "grouped ", "thin "))),
    *_constants("weight", "float Conv", "float pointwise Conv", "float grouped Conv"),
    *_constants("weight", "int8 Conv", "int8 pointwise Conv", "int8 grouped Conv"),
    *_constants("output", "int8 Conv"),
    *_constants("output", "int8 pointwise Conv"),
    *_constants("multiplication output", "float depthwise Conv"),
    *_constants("multiplication output", "int8 depthwise Conv"),
    *_constants("input", "float grouped Conv"),
    *_constants("input", "int8 grouped Conv"),
    *_constants("output", "float thin Conv"),
    *_constants("input output", "int8 thin Conv"),
    *_constants("layout rounding activation other_op call"),
]


class Network:
    """A chain of layers in ONNX's text syntax."""

    def __init__(self, *shape: int) -> None:
        self.feed = {"t0": _RANDOM.standard_normal(shape).astype(np.float32)}
        self.channels = shape[1] if len(shape) == 4 else shape[-1]
        self._lines: list[str] = []
        self._constants: dict[str, Array] = {}

    @property
    def last(self) -> str:
        return f"t{len(self._lines)}"

    def add(self, op: str, *operands: str | Array) -> Network:
        names = [self.last]
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(self._constants)}")
            if not isinstance(operand, str):
                self._constants[names[-1]] = operand.astype(np.float32)
        self._lines.append(f"t{len(self._lines) + 1} = {op}({', '.join(names)})")
        return self

    def dense(self, width: int) -> Network:
        weights = _RANDOM.standard_normal((self.channels, width)) / np.sqrt(self.channels)
        self.channels = width
        return self.add("MatMul", weights).add("Add", _RANDOM.standard_normal(width))

    def conv(self, width: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> Network:
        """Its channels are uneven, as trained ones are, so that they are equalized."""
        weights = _RANDOM.standard_normal((width, self.channels // groups, kernel, kernel))
        weights *= np.exp(_RANDOM.uniform(-1.5, 0.5, (width, 1, 1, 1))) / np.sqrt(weights[0].size)
        self.channels = width
        attributes = f"group={groups}, strides={[stride] * 2}, pads={[kernel // 2] * 4}"
        return self.add(f"Conv<{attributes}>", weights, _RANDOM.standard_normal(width) / 10)

    def activation(self, name: str) -> Network:
        before = self.last
        return self.add("Sigmoid").add("Mul", before) if name == "Swish" else self.add(name)

    def model(self) -> onnx.ModelProto:
        sizes = ",".join(map(str, self.feed["t0"].shape[1:]))
        return parse(f"g (float[N,{sizes}] t0) => ({self.last}) {{ {' '.join(self._lines)} }}", 21, self._constants)


def networks() -> Iterator[Network]:
    for rows, (depth, width) in itertools.product((1, 24, 160), ((128, 128), (128, 768), (1024, 128), (768, 768))):
        yield Network(1, rows, depth).dense(width)
    for size, width, kernel, stride in (
        (224, 16, 3, 2),
        (224, 32, 3, 2),
        (160, 64, 7, 2),
        (96, 48, 3, 1),
        (32, 16, 3, 1),
    ):
        yield Network(1, 3, size, size).conv(width, kernel, stride).activation("Relu")
    for size, channels in (56, 16), (56, 64), (28, 32), (28, 128), (14, 64), (14, 256), (7, 256), (4, 32):
        network = Network(1, channels, size, size).conv(channels, 3).activation("Relu")
        yield network.conv(2 * channels, 3, 2).activation("Relu").conv(channels, 3)
    blocks = (56, 16, 64, 3), (56, 24, 144, 3), (28, 40, 240, 5), (14, 80, 480, 3), (7, 192, 768, 5), (7, 48, 96, 3)
    for (size, narrow, wide, kernel), name in itertools.product(blocks, ("Relu", "HardSwish", "Swish")):
        network = Network(1, narrow, size, size).conv(wide).activation(name)
        yield network.conv(wide, kernel, groups=wide).activation(name).conv(narrow).add("Add", "t0").conv(narrow)
    for (size, channels), group_width in itertools.product(((28, 96), (14, 192), (7, 384)), (8, 16, 48)):
        network = Network(1, channels, size, size).conv(channels).activation("Relu")
        yield network.conv(channels, 3, groups=channels // group_width).activation("Relu").conv(channels)
    for wide, narrow in (96, 24), (576, 144), (1024, 512):
        yield Network(1, wide, 1, 1).conv(narrow).activation("Relu").conv(wide)


def form_choices(plan: QuantizationPlan) -> list[list[QuantizedForm | None]]:
    """Each is a form for every layer: a MatMul in each of its forms, or a few mixes of quantized and float Convs."""
    target = plan.context.target
    first = plan.layers[0]
    assert first.form is not None
    if not first.is_convolution:
        fallbacks = [x for x in target.fallback_forms(first.op, first.shape, first.form) if not x.is_storage_only]
        return [[form] for form in (None, first.form, *fallbacks, first.forms_on(target, "int4").forms[0])]
    tests: list[Callable[[int, WeightedLayer], bool]] = [
        lambda index, layer: False,
        lambda index, layer: True,
        lambda index, layer: index != 1,
        lambda index, layer: index == 1,
    ]
    mixes = (tuple(x.form if test(index, x) else None for index, x in enumerate(plan.layers)) for test in tests)
    return [list(mix) for mix in dict.fromkeys(mixes)]


def amounts(plan: QuantizationPlan) -> list[float]:
    """The estimate with each constant at 1 and all others at 0."""

    def estimate_with(constant: Constant | None) -> float:
        kernels = dict.fromkeys(kernel_costs.KERNELS, KernelCost(multiplication=0))
        conversions = ConversionCost()
        if constant and constant.kernels:
            kernels |= dict.fromkeys(constant.kernels, KernelCost(**{"multiplication": 0, constant.field: 1}))
        elif constant:
            conversions = ConversionCost(**{constant.field: 1})
        with mock.patch.multiple(kernel_costs, KERNELS=kernels, CONVERSIONS=conversions):
            return model_time(plan, CostModel(plan))

    without_constants = estimate_with(None)
    return [estimate_with(constant) - without_constants for constant in CONSTANTS]


def time_forms(network: Network, rounds: int) -> list[Timed]:
    executables: list[Executable] = []
    features = []

    @mo.graph_transform(phase="back", before="quantize")
    def write_each_form(graph: mo.Graph, context: mo.Context) -> None:
        with contextlib.closing(choose_dataset(context, GraphCopy(context))) as dataset:
            plan = QuantizationPlan(context, "int8", dataset, None)
            assign_forms(plan)
            calibrate(plan)
        equalize_channels(plan)
        for forms in form_choices(plan):
            for layer, form in zip(plan.layers, forms, strict=True):
                layer.forms = [form] if form else []
            copy = GraphCopy(context)
            insert_quantizers(plan, copy)
            executables.append(copy.executable().for_timing(threads=1))
            features.append(amounts(plan))

    flags = {"quantize": "int8", "calibration_data": [network.feed], "min_snr": 0, "disable": "round_weights"}
    mo.convert_model(network.model(), extensions=[write_each_form], no_verify=True, log_level="ERROR", **flags)
    with contextlib.ExitStack() as loaded:
        for each in executables:
            loaded.enter_context(each)
        turns = [[min(each.time(network.feed, _RUNS_IN_A_TURN)) for each in executables] for _ in range(rounds)]
    return list(map(Timed, features, np.min(turns, axis=0)))


def fit(timings: list[Timed]) -> tuple[dict[Constant, float], Array]:
    """The constants in seconds, and the relative error of each estimate."""
    with_overhead = [[*each.amounts, 1] for each in timings]  # that of a run is no cost of any kernel
    matrix = np.array(with_overhead) / np.array([[each.seconds] for each in timings])
    norms = np.linalg.norm(matrix, axis=0)
    active = norms > 0
    while True:  # leave out the most negative constant, until none is
        solution = np.zeros(len(norms))
        solution[active] = np.linalg.lstsq(matrix[:, active] / norms[active], np.ones(len(matrix)), rcond=None)[0]
        if solution.min() >= 0:
            break
        active[solution.argmin()] = False
    solution[active] /= norms[active]
    return dict(zip(CONSTANTS, solution[:-1].tolist(), strict=True)), matrix @ solution - 1


def as_source(seconds: dict[Constant, float]) -> str:
    unit = seconds[Constant(("float MatMul",), "multiplication")]

    totals = defaultdict[str | None, dict[str, float]](dict)
    for (names, field), value in seconds.items():
        for name in names or [None]:
            totals[name][field] = totals[name].get(field, 0) + value / unit

    def arguments(name: str | None) -> str:
        return ", ".join(f"{field}={float(f'{value:.2g}'):g}" for field, value in totals[name].items())

    kernels = "".join(f'    "{kernel}": KernelCost({arguments(kernel)}),\n' for kernel in kernel_costs.KERNELS)
    return f"KERNELS = {{\n{kernels}}}\nCONVERSIONS = ConversionCost({arguments(None)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=40, help="the turns that each model is timed in")
    rounds = parser.parse_args().rounds
    seconds, errors = fit([each for network in networks() for each in time_forms(network, rounds)])
    print(as_source(seconds))
    median, worst_tenth = np.percentile(np.abs(errors), [50, 90])
    print(f"# Of {len(errors)} timings, half are met within {median:.0%}, and nine in ten within {worst_tenth:.0%}.")


if __name__ == "__main__":
    main()
