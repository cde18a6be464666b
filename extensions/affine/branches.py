"""Structural re-parameterization, as in RepVGG and MobileOne: summed linear branches of one tensor are one Conv."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

import mo

from ..common import Array, fixed, shape
from .layers import LinearLayer
from .steps import affine_step, cast_constant

_SUMS = ("Add", "Sum")


class _Branch(NamedTuple):
    """A term of a sum, read as a convolution of `x`. A scale for each channel is a depthwise one of size 1."""

    term: mo.Data
    x: mo.Data
    weight: Array
    bias: Array
    groups: int
    strides: tuple[int, ...]
    taps: tuple[range, ...]  # for each spatial axis, the positions of `x` that the first window reads
    conv: LinearLayer | None = None

    def covers(self, other: _Branch) -> bool:
        """Whether this Conv already reads all that `other` does, so that taking it in costs nothing."""
        has_taps = all(set(theirs) <= set(own) for own, theirs in zip(self.taps, other.taps, strict=True))
        return has_taps and self.strides == other.strides and other.groups % self.groups == 0


@mo.rule(*_SUMS, after="absorb_padding", before="slices_to_split")
def merge_summed_branches(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Conv, BatchNormalization and identity branches of one tensor that are summed are one Conv."""
    if _is_partial_sum(op.output):
        return None  # the last Add takes them all at once
    terms = _terms(op)
    if not any(term.made_by("Conv") for term in terms):
        return None
    by_input: dict[mo.Data, list[_Branch]] = defaultdict(list)
    for term in terms:
        if term.shape == shape(op.output):
            for branch in _as_branches(term):
                by_input[branch.x].append(branch)
    for branches in by_input.values():
        for host in branches:
            guests = [branch for branch in branches if branch is not host and host.covers(branch)]
            if not guests or host.conv is None or not host.conv.may_rescale:
                continue
            host.conv.require_rounding_is_harmless(build, op.output)
            total = _merged(host, guests, build)
            for branch in (host, *guests):
                terms.remove(branch.term)
            for term in terms:
                total = build.Add(total, term)
            return total
    return None


def _is_partial_sum(data: mo.Data) -> bool:
    user = data.sole_user
    op = data.made_by(*_SUMS)
    if op is None or user is None or user.type not in _SUMS or user.graph is not op.graph:
        return False
    return user.inputs.count(data) == 1 and not any(operand.is_constant for operand in op.inputs)


def _terms(op: mo.Op) -> list[mo.Data]:
    terms = []
    pending = list(reversed(op.inputs))
    while pending:
        data = pending.pop()
        if data.producer is not None and _is_partial_sum(data):
            pending += reversed(data.producer.inputs)
        else:
            terms.append(data)
    return terms


def _as_branches(term: mo.Data) -> list[_Branch]:
    """A term is the identity branch of itself, and may also be a branch of what its producer reads."""
    try:
        channels = fixed(shape(term)[1])
        found = [_scaling(term, term, np.ones(channels), np.zeros(channels))]
        if not term.sole_user:
            return found
        if conv := term.made_by("Conv"):
            found.append(_convolution(conv))
        elif step := affine_step(term.producer):
            found.append(_scaling(term, step.x, *step.along(1 - len(shape(term)), channels)))
    except mo.Unknown:
        return []
    return found


def _scaling(term: mo.Data, x: mo.Data, scale: Array, shift: Array) -> _Branch:
    ones = (1,) * (len(shape(x)) - 2)
    return _Branch(term, x, scale.reshape(-1, 1, *ones), shift, len(scale), ones, (range(1),) * len(ones))


def _convolution(op: mo.Op) -> _Branch:
    layer = LinearLayer.of(op)
    weight = np.asarray(op.inputs[1].value)
    ones = (1,) * (weight.ndim - 2)
    strides = tuple(op.get("strides", ones))
    taps = []
    for axis, dilation in enumerate(op.get("dilations", ones)):
        window = (weight.shape[2 + axis] - 1) * dilation + 1
        padding = _padding_before(op, axis, window, strides[axis])
        taps.append(range(-padding, window - padding, dilation))
    return _Branch(op.output, op.inputs[0], weight, layer.bias(), layer.groups, strides, tuple(taps), layer)


def _padding_before(op: mo.Op, axis: int, window: int, stride: int) -> int:
    if not op["auto_pad"].startswith("SAME"):
        return int(op["pads"][axis]) if op.get("pads") else 0
    total = window - 1
    if stride > 1:
        total -= (fixed(shape(op.inputs[0])[2 + axis]) - 1) % stride
    if total < 0:
        raise mo.Unknown  # runtimes differ on where the windows then start
    return total // 2 if op["auto_pad"] == "SAME_UPPER" else total - total // 2


def _merged(host: _Branch, guests: list[_Branch], build: mo.Builder) -> mo.Data:
    assert host.conv is not None
    weight = host.weight.astype(np.float64)
    bias = host.bias
    outputs, inputs = weight.shape[:2]
    for guest in guests:
        # A guest with more groups fills blocks along the diagonal of each of the host's groups.
        group = np.arange(outputs) // (outputs // guest.groups)
        first_input = group * guest.weight.shape[1] % inputs
        rows = np.arange(outputs)[:, None]
        columns = first_input[:, None] + np.arange(guest.weight.shape[1])
        for tap in np.ndindex(*guest.weight.shape[2:]):
            place = [own.index(theirs[at]) for own, theirs, at in zip(host.taps, guest.taps, tap, strict=True)]
            weight[(rows, columns, *place)] += guest.weight[(..., *tap)]
        bias = bias + guest.bias
    return host.conv.rebuilt(build, host.x, cast_constant(weight, host.x), bias)
