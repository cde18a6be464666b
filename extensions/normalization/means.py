"""Means that are spelled as sums."""

from __future__ import annotations

import math

import mo
from mo.patterns import Pattern, number, ops, tensor

from ..common import filling, is_single_or_half, shape

_LATER = ("fuse_standardization", "choose_layout")

x, count, share = tensor("x").where(is_single_or_half), tensor("count"), number("share")
total: Pattern = ops.ReduceSum(x, ...).where(lambda data: data.sole_user)
quotient = ops.Div(total, count).where(lambda data: data.sole_user)


@mo.rule(ops.Div(total, count) | ops.Mul(total, share), before=_LATER)
def fuse_mean(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A sum that is divided by the number of its terms is ReduceMean."""
    op = match.op(total)
    terms = _terms(op)
    if isinstance(terms, int) and terms and not (share in match and build.context.must_be_exact(match.root.output)):
        is_mean = math.isclose(match[share] * terms, 1, rel_tol=1e-6) if share in match else _counts(match[count], op)
        if is_mean and match.root.output.shape == op.output.shape:
            return build.ReduceMean(*op.inputs, **op.attrs)
    return None


@mo.rule(ops.Where(ops.Equal(count, 0), 0, quotient), allow_shared=True, before=_LATER)
def fuse_guarded_mean(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """TensorFlow's weighted mean with weights of 1 is ReduceMean, which is also 0 where there are no terms."""
    op = match.op(total)
    if _counts(match[count], op) and match.root.output.shape == op.output.shape:
        return build.ReduceMean(*op.inputs, **op.attrs)
    return None


def _terms(reduction: mo.Op) -> mo.Dim:
    return math.prod(shape(reduction.inputs[0])[axis] for axis in mo.reduced_axes(reduction))


def _counts(data: mo.Data, reduction: mo.Op) -> bool:
    """Whether every element of `data` is the number of the reduction's terms."""
    if ones := data.made_by("ReduceSum"):
        return filling(ones.inputs[0]) == 1 and _terms(ones) == _terms(reduction)
    return filling(data) == _terms(reduction)
