import numpy as np
import pytest

import mo
from mo.testing import assert_same, compiled, run
from tests.extensions.contrib.nodes import Node, floats, ints, weights

BATCH, TOKENS, PAST, KEYS = 3, 5, 7, 9
OPEN = pytest.mark.parametrize(
    "open_sizes", [(), (BATCH, 2 * BATCH, TOKENS, PAST, KEYS, PAST + TOKENS)], ids=["fixed", "open"]
)
LOWEST = float(np.finfo(np.float32).min)


def zeros_and_ones(*shape):
    mask = (floats(*shape) > 0).astype(np.int32)
    mask[0] = 0  # a sample that sees nothing
    return mask


def masks(keys):
    return {
        "none": None,
        "ends": ints(keys, 2, 0),
        "ends and starts": ints(keys, 4, 3, 0, 2, 3),
        "keys": zeros_and_ones(BATCH, keys),
        "queries and keys": zeros_and_ones(BATCH, TOKENS, keys),
    }


def attention(*optional, width=48, **settings):
    return Node(
        "Attention", floats(BATCH, TOKENS, 8), weights(8, width), weights(width), *optional, num_heads=4, **settings
    )


@OPEN
@pytest.mark.parametrize("mask", masks(1))
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention_with_each_mask(mask, unidirectional, open_sizes):
    node = attention(
        masks(TOKENS)[mask], unidirectional=unidirectional, mask_filter_value=LOWEST, open_sizes=open_sizes
    )
    op_types = node.check().op_types
    assert (op_types.count("Attention"), op_types.count("Softmax")) == ((0, 1) if open_sizes else (1, 0))


def test_the_standard_form_takes_an_empty_batch_or_says_which_ranges_would_fuse_it():
    model = attention(open_sizes=[BATCH]).model
    result = mo.convert_model(model, standard_ops=True, opset=23)
    (empty,) = run(result.to_proto(), {model.graph.input[0].name: floats(0, TOKENS, 8)})
    assert empty.shape == (0, TOKENS, 16)
    assert result.report["hint"][0].startswith("1 attention block would fuse with --dims")
    ranged = mo.convert_model(model, standard_ops=True, opset=23, dims=f"d{BATCH}=1..4")
    assert ranged.report["after"]["ops"]["Attention"] == 1


@OPEN
@pytest.mark.parametrize("mask", ["none", "keys"])
def test_attention_with_a_past_and_a_bias(mask, open_sizes):
    optional = masks(PAST + TOKENS)[mask], floats(2, BATCH, 4, PAST, 4)
    attention(*optional, outputs=(1, 1), unidirectional=1, open_sizes=open_sizes).check(tolerance=5e-3)
    attention(masks(TOKENS)[mask], None, floats(1, 4, TOKENS, TOKENS), open_sizes=open_sizes).check(tolerance=5e-3)


def test_attention_with_wider_values_and_a_scale():
    attention(width=56, qkv_hidden_sizes=[16, 16, 24], scale=0.1).check()


def test_a_mask_of_one_column_hides_nothing():
    attention(np.array([[0], [1], [0]], np.int32), mask_filter_value=LOWEST).check()


def test_attention_variants_without_a_form_are_named():
    attention(do_rotary=1).check_refused("do_rotary")
    shared = None, floats(2, BATCH, 4, 32, 4), None, ints(3)
    attention(*shared, outputs=(1, 1), past_present_share_buffer=1).check_refused("share a buffer")
    attention(np.ones((BATCH, 1, 32, 32), np.int32)).check_refused("four axes")
    attention(np.ones(3 * BATCH + 2, np.int32)).check_refused("packed")


def test_the_standard_form_takes_no_keys_at_all():
    assert "Attention" not in multi_head(open_sizes=[KEYS]).check().op_types


def multi_head(*optional, keys=KEYS, queries=TOKENS, **settings):
    projected = floats(BATCH, queries, 16), floats(BATCH, keys, 16), floats(BATCH, keys, 16)
    return Node("MultiHeadAttention", *projected, *optional, num_heads=4, **settings)


@OPEN
@pytest.mark.parametrize("mask", ["none", "ends", "keys", "queries and keys"])
def test_cross_attention_with_each_mask(mask, open_sizes):
    node = multi_head(weights(48), masks(KEYS)[mask], mask_filter_value=LOWEST, open_sizes=open_sizes)
    assert node.check().op_types.count("Softmax" if open_sizes else "Attention") == 1


@OPEN
@pytest.mark.parametrize("queries", [1, TOKENS])
@pytest.mark.parametrize("keys", [TOKENS, KEYS])
def test_the_causal_diagonal_is_the_kernels(queries, keys, open_sizes):
    multi_head(queries=queries, keys=keys, unidirectional=1, open_sizes=open_sizes).check()


@OPEN
@pytest.mark.parametrize(("unidirectional", "outputs"), [(1, (1, 1, 1)), (0, (1, 1, 1, 1))])
def test_multi_head_attention_with_a_past(unidirectional, outputs, open_sizes):
    optional = weights(48), None, floats(BATCH, 1, TOKENS, PAST + TOKENS), *(floats(BATCH, 4, PAST, 4) for _ in "kv")
    node = multi_head(*optional, keys=TOKENS, outputs=outputs, unidirectional=unidirectional, open_sizes=open_sizes)
    node.model.graph.output[-1].type.tensor_type.elem_type = 1  # ONNX Runtime cannot infer the type of the scores
    node.check()


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", ["none", "keys"])
def test_a_bias_that_hides_whole_rows(mask, unidirectional):
    bias = np.where(zeros_and_ones(BATCH, 1, TOKENS, TOKENS), np.float32(0), np.float32(LOWEST))
    multi_head(None, masks(TOKENS)[mask], bias, keys=TOKENS, unidirectional=unidirectional).check()


def test_a_present_without_a_past():
    multi_head(weights(48), outputs=(1, 1, 1), scale=0.3).check()


def test_keys_and_values_that_come_by_head_take_no_bias():
    by_head = floats(BATCH, 4, KEYS, 4), floats(BATCH, 4, KEYS, 4)
    Node("MultiHeadAttention", floats(BATCH, TOKENS, 16), *by_head, weights(48), num_heads=4).check()


@pytest.mark.parametrize("parts", [2, 3])
def test_packed_operands_give_what_the_kernel_gives_for_separate_ones(parts):
    """Only the kernels for GPUs take them packed."""
    separate = multi_head(keys=TOKENS)
    operands = list(separate.feed.values())
    packed = np.stack([x.reshape(BATCH, TOKENS, 4, 4) for x in operands[-parts:]], axis=3)
    node = Node("MultiHeadAttention", *operands[:-parts], packed, num_heads=4)
    assert_same(run(compiled(node.model, standard_ops=True).proto, node.feed), run(separate.model, separate.feed))


def test_multi_head_variants_without_a_form_are_named():
    multi_head(outputs=(1, 1, 1, 1), unidirectional=1).check_refused("scores are read")
    multi_head(None, None, None, *(floats(BATCH, 4, PAST, 4) for _ in "kv")).check_refused("no present")
    caches = (floats(BATCH, 4, 32, 4) for _ in "kv")
    multi_head(None, None, None, *caches, ints(3), keys=TOKENS, outputs=(1, 1, 1)).check_refused("share a buffer")


def rotary(x, positions, half=4, **settings):
    return Node("RotaryEmbedding", x, positions.astype(np.int64), weights(20, half), weights(20, half), **settings)


@OPEN
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [ints(6), np.arange(15).reshape(BATCH, TOKENS)], ids=["first", "each"])
@pytest.mark.parametrize("shape", [(BATCH, TOKENS, 16), (BATCH, 2, TOKENS, 8)], ids=["by token", "by head"])
def test_rotary_embedding(shape, positions, interleaved, open_sizes):
    assert (
        "RotaryEmbedding"
        in rotary(floats(*shape), positions, interleaved=interleaved, open_sizes=open_sizes).check().op_types
    )


def test_a_partial_rotation():
    rotary(floats(BATCH, TOKENS, 16), ints(2), 2, num_heads=2, rotary_embedding_dim=4).check()
    rotary(floats(BATCH, TOKENS, 16), ints(2), 4, num_heads=2, rotary_embedding_dim=4).check_refused("half as wide")


def test_the_scale_of_a_rotation_is_ignored_as_by_the_kernel():
    rotary(floats(BATCH, TOKENS, 16), ints(2), scale=2.0).check()


def test_packed_sequences_are_named():
    rotary(floats(BATCH, TOKENS, 16), ints(2), is_packed_batching=1).check_refused("is_packed_batching")
