"""What Attention can do itself on the way in and out: share heads, extend a cache, split and join heads."""

from __future__ import annotations

import mo
from mo.patterns import ops, tensor

from ..common import RESHAPES, fixed, shape
from .repeats import without_repeats
from .shapes import SWAP_HEADS_AND_TOKENS, measure_elsewhere, shape_readers


def _is_plain(op: mo.Op) -> bool:
    """Whether it has no cache yet, and its inputs are split into heads."""
    return len(op.outputs) == 1 and not any(op.inputs[4:]) and all(data.rank == 4 for data in op.inputs[:3])


@mo.rule("Attention", before="choose_layout")
def fuse_grouped_heads(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Attention itself repeats the keys and values that a group of heads shares."""
    if not _is_plain(op):
        return None
    shared = shared_heads(build, op.inputs[1], op.inputs[2])
    if shared is None:
        return None
    return build.copy(op, [op.inputs[0], *shared, op.input(3)], q_num_heads=None, kv_num_heads=None)[0]


def shared_heads(build: mo.Builder, key: mo.Data, value: mo.Data) -> tuple[mo.Data, mo.Data] | None:
    """The keys and values before their heads were repeated, if they visibly were."""
    heads = fixed(shape(key)[1])
    for group in range(heads, 1, -1):
        if heads % group:
            continue
        k = without_repeats(build, key, 1, group)
        v = without_repeats(build, value, 1, group)
        if k and v:
            return k, v
    return None


@mo.rule("Attention", before="choose_layout")
def fuse_cache(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Attention itself appends the new keys and values to the past ones, and returns both."""
    if not build.context.target_supports(mo.Feature.ATTENTION_CACHE):
        return None
    query = op.inputs[0]
    joined = op.inputs[1:3]  # the keys and the values, each after its past
    concats = [each for data in joined if (each := data.made_by("Concat")) and each["axis"] in (2, -2)]
    if not _is_plain(op) or len(set(concats)) != 2 or any(len(each.inputs) != 2 for each in concats):
        return None
    (past_key, key), (past_value, value) = (each.inputs for each in concats)
    if op["is_causal"] or max(op["left_window_size"], op["right_window_size"]) >= 0:
        # Both are placed by the position of each query, which Attention counts from the end of its past.
        raise mo.Unknown("a past would move its causal mask or its window")
    for data in joined:
        others = [user for user in data.users if user is not op and user.type != "Shape"]
        if not others or any(user.outputs for user in others) or data in (query, op.input(3)):
            raise mo.Unknown("its keys and values are no cache, which the model returns and nothing else reads")
    if any(each.graph is not op.graph for each in concats):
        raise mo.Unknown("its cache is extended outside the body that it is in")
    if not shape(query)[2] == shape(key)[2] == shape(value)[2]:
        raise mo.Unknown("it is not known to have as many new keys and values as queries")
    measure_elsewhere(build, shape_readers(joined), [])
    operands = query, key, value, op.input(3), past_key, past_value
    result, *present = build.op_with_outputs("Attention", 3, *operands, **op.attrs)
    for old, new in zip(joined, present, strict=True):
        build.replace(old, new)
    return result


attention = ops.Attention(tensor("query"), ...)
joined_heads = ops.Transpose(attention, perm=SWAP_HEADS_AND_TOKENS) | ops[RESHAPES](attention, ...)


# Some exporters' splitting shows only once their Transposes are merged.
@mo.rule(joined_heads, allow_shared=True, after="choose_layout", before="absorb_cropping")
def fuse_splitting_of_heads(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Attention itself splits its inputs into heads and joins them again."""
    if not build.context.target_supports(mo.Feature.ATTENTION_ON_JOINED_HEADS):
        return None
    op = match.op(attention)
    if len(op.outputs) > 3 or not op.output.sole_user or op.output.rank != 4:
        return None
    sizes = shape(op.output)
    if match.root.type != "Transpose" and 1 not in sizes[1:3]:
        return None
    operands = [packed(build, data) for data in op.inputs[:3]]
    heads = {"q_num_heads": fixed(sizes[1]), "kv_num_heads": fixed(shape(op.inputs[1])[1])}
    result, *present = build.copy(op, [*operands, *map(op.input, range(3, len(op.inputs)))], **heads)
    joined = build.reshape(result, shape(match.root.output))
    for old, new in zip(op.outputs[1:], present, strict=True):
        build.replace(old, new)
    return joined


def packed(build: mo.Builder, data: mo.Data) -> mo.Data:
    """[batch, heads, tokens, size] as [batch, tokens, heads * size], where that spares a Transpose or needs none."""
    batch, heads, tokens, size = shape(data)
    has_one_reader = sum(user.type != "Shape" and user not in build.made for user in data.users) == 1
    if has_one_reader and (op := data.made_by("RotaryEmbedding")):
        return build.copy(op, [packed(build, op.inputs[0]), *op.inputs[1:]], num_heads=fixed(heads))[0]
    if (op := data.made_by("Transpose")) and op.get("perm") == SWAP_HEADS_AND_TOKENS:
        data = op.inputs[0]
    elif 1 not in (heads, tokens):
        raise mo.Unknown("its queries, keys and values do not all come from splitting tokens into heads")
    return build.reshape(data, (batch, tokens, fixed(heads) * fixed(size)))
