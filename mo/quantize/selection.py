"""Widen the layers that do most harm for what they save, until the outputs are good enough."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from mo.errors import MismatchError
from mo.quantize.costs import drop_slower_layers, time_saved, work
from mo.quantize.harm import measure_harms
from mo.quantize.layers import Layer
from mo.quantize.measuring import Errors, Meter, worst_noise
from mo.quantize.plan import Plan
from mo.quantize.writing import write_plan
from mo.transform import Context
from mo.transform.capabilities import QuantizedForm


class _Aim(NamedTuple):
    least: float  # in dB, whatever that costs
    wanted: float  # in dB, if it comes cheaply
    allowance: float  # the share of the gain that may be given up for that


_DEFAULTS = {"int8": _Aim(15, 30, 0.2), "fp8": _Aim(15, 30, 0.2), "int4": _Aim(8, 20, 0.02)}
_SIZE_WORTH = 0.25  # of saving every byte, where saving all the time is 1
_LEAST_RETURN = 1.5  # without --min_snr, the share of the noise that must go for each share of the gain
_SPARE = 0.5  # dB, where the result has other arithmetic than the graph that is measured
_MARGIN = 0.9  # harms do not quite add up, and each round of measuring takes time


@dataclass(frozen=True)
class _Step:
    """A layer's move to its next form."""

    layer: Layer
    relief: float  # the noise that goes
    price: float  # the share of the gain that goes


def held_out_errors(plan: Plan, meter: Meter, context: Context) -> Errors:
    """Of the graph as it would be written. Where the target is ONNX Runtime, its integer kernels do the sums."""
    return meter.errors(
        lambda probe: write_plan(plan, probe.context, probe.twin),
        plan.samples.held_out,
        "measuring the error",
        optimized=context.target.runs_on_onnx_runtime,
    )[0]


def choose(plan: Plan, context: Context) -> None:
    if plan.samples.held_out and (plan.quantized or context.known_ranges):
        meter = Meter(context, plan.reference, plan.samples)
        plan.choosers, plan.chosen_outputs = meter.choosers, meter.chosen_outputs
        with meter.running():
            plan.errors = _select(plan, meter, context)


def _select(plan: Plan, meter: Meter, context: Context) -> Errors:
    assert context.options.quantize is not None
    asked = context.options.min_snr
    aim = _DEFAULTS[context.options.quantize] if asked is None else _Aim(asked, asked, 0)
    plan.least_decibels, allowance, margin = aim.least, aim.allowance, _MARGIN
    base = measure_harms(plan, meter)
    is_final = context.target.runs_on_onnx_runtime and context.options.precision == "fp32"
    wanted, least = (10 ** (-(x + (0 if is_final else _SPARE)) / 10) for x in (aim.wanted, aim.least))
    if asked is None:  # no layer can help the base, and made-up inputs prove too little to pay any price
        wanted, least = wanted + 2 * base, least + 2 * base if plan.samples.is_real else math.inf
    steps = _steps(plan)
    while (noise := worst_noise(errors := held_out_errors(plan, meter, context))) > wanted:
        steps = [step for step in steps if step.layer.form]
        left, before = sum(step.relief for step in steps), len(steps)
        goal, must = (left * margin * each / noise if math.isfinite(noise) else left / 2 for each in (wanted, least))
        for step in list(steps):
            is_first = len(steps) == before
            is_needed = noise > least and (left > must or is_first)
            is_worthwhile = step.price <= allowance and step.relief >= _LEAST_RETURN * step.price * left
            is_next = step is next(each for each in steps if each.layer is step.layer)
            if is_next and (is_needed or (is_worthwhile and (left > goal or is_first))):
                step.layer.forms.pop(0)
                step.layer.reason, left, allowance = "it does most harm", left - step.relief, allowance - step.price
                steps.remove(step)
        if len(steps) == before:
            break
        drop_slower_layers(plan)
        if asked is not None and not plan.quantized:
            raise MismatchError(_out_of_reach(asked, noise))
        margin *= _MARGIN
    return errors


def _steps(plan: Plan) -> list[_Step]:
    """The best first. A form of more bits is taken to have a quarter of the noise for each."""
    placement, layers = plan.placement(), plan.quantized
    all_work, all_bits = (
        sum(work(x, plan) for x in plan.layers) or 1,
        sum(x.weights.size * x.dtype.bits for x in layers),
    )
    found = []
    for layer in layers:
        bits = [*map(_bits, layer.forms), layer.dtype.bits]
        harms = [*((layer.harm or 0) / 4 ** (each - bits[0]) for each in bits[:-1]), 0]
        for at in range(len(layer.forms)):
            price = _SIZE_WORTH * layer.weights.size * (bits[at + 1] - bits[at]) / all_bits
            price += 0 if at else max(time_saved(layer, plan, placement), 0) / all_work
            found.append((layer, harms[at] - harms[at + 1], price))
    gain = sum(price for _, _, price in found)
    return sorted((_Step(x, relief, price / gain) for x, relief, price in found), key=lambda x: -x.relief / x.price)


def _bits(form: QuantizedForm) -> int:
    return form.weights.bits


def _out_of_reach(asked: float, noise: float) -> str:
    return (
        f"--min_snr {asked:g} cannot be met with any layer quantized: the best was {-10 * math.log10(noise):.1f} dB"
        "\n  Ask for less, or leave out --min_snr to see what can be had."
    )
