"""Means that are spelled as sums."""

from __future__ import annotations

import math

import mo
from mo.patterns import Pattern, number, ops, tensor

from ..common import fill_value, is_single_or_half, shape

_LATER = ("fuse_standardization", "choose_layout")

x = tensor("x").where(is_single_or_half)
count = tensor("count")
reciprocal = number("reciprocal")
total: Pattern = ops.ReduceSum(x, ...).where(lambda data: data.sole_user)
quotient = ops.Div(total, count).where(lambda data: data.sole_user)


@mo.rule(ops.Div(total, count) | ops.Mul(total, reciprocal), before=_LATER)
def fuse_mean(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A sum that is divided by the number of its terms is ReduceMean."""
    op = match.op(total)
    terms = _term_count(op)
    if not isinstance(terms, int) or not terms or match.root.output.shape != op.output.shape:
        return None
    if reciprocal in match:
        is_mean = math.isclose(match[reciprocal] * terms, 1, rel_tol=1e-6)
        if not is_mean or build.context.must_be_exact(match.root.output):
            return None
    elif not _is_term_count(match[count], op):
        return None
    return build.ReduceMean(*op.inputs, **op.attrs)


@mo.rule(ops.Where(ops.Equal(count, 0), 0, quotient), allow_shared=True, before=_LATER)
def fuse_guarded_mean(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """TensorFlow's weighted mean with weights of 1 is ReduceMean, which is also 0 where there are no terms."""
    op = match.op(total)
    if _is_term_count(match[count], op) and match.root.output.shape == op.output.shape:
        return build.ReduceMean(*op.inputs, **op.attrs)
    return None


def _term_count(reduction: mo.Op) -> mo.Dim:
    return math.prod(shape(reduction.inputs[0])[axis] for axis in mo.reduced_axes(reduction))


def _is_term_count(data: mo.Data, reduction: mo.Op) -> bool:
    """Whether every element of `data` is the number of the reduction's terms."""
    if ones := data.made_by("ReduceSum"):
        return fill_value(ones.inputs[0]) == 1 and _term_count(ones) == _term_count(reduction)
    return fill_value(data) == _term_count(reduction)
