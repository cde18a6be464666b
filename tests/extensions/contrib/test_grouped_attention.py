import numpy as np
import pytest

from mo.testing import assert_same, compiled, run
from tests.extensions.contrib.nodes import Node, floats, ints, weights

SIZE = 16
# Each has the new tokens, the length of the past, and the length of each sample afterwards.
STEPS = {
    "prompt": (5, 0, [5, 5, 5]),
    "padded prompt": (5, 0, [5, 2, 1]),
    "prompt with no past": (5, None, [5, 3, 5]),
    "next token": (1, 7, [8, 8, 8]),
    "next tokens of other lengths": (1, 7, [8, 3, 1]),
    "second prompt": (5, 7, [12]),
    "prompt into a buffer": (5, 13, [5, 4, 5]),
    "next token into a buffer": (1, 13, [9, 6, 7]),
    "second prompt into a buffer": (5, 13, [9]),
}


def grouped(step, optional=None, packed=False, dtype=np.float32, outputs=(1, 1, 1), is_open=True, **settings):
    tokens, room, lengths = STEPS[step]
    batch, operands = len(lengths), dict(optional or {})
    for at, heads in enumerate([8] if packed else [4, 2, 2]):
        operands[at] = floats(batch, tokens, heads * SIZE, dtype=dtype)
    if room is not None:
        operands |= {at: floats(batch, 2, room, SIZE, dtype=dtype) for at in (3, 4) if at not in operands}
    operands |= {5: ints(*lengths) - 1, 6: np.array(max(lengths), np.int32)}
    listed = map(operands.get, range(max(operands) + 1))
    sizes = (batch, tokens, room, max(lengths)) if is_open else ()
    return Node(
        "GroupQueryAttention", *listed, num_heads=4, kv_num_heads=2, outputs=outputs, open_sizes=sizes, **settings
    )


def tables(half=SIZE // 2, dtype=np.float32):
    return {7: weights(20, half, dtype=dtype), 8: weights(20, half, dtype=dtype)}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("is_open", [False, True])
def test_each_kind_of_step(step, is_open):
    op_types = grouped(step, tables(), do_rotary=1, is_open=is_open).check().op_types
    assert (op_types.count("Attention"), op_types.count("RotaryEmbedding"), op_types.count("Softmax")) == (
        not is_open,
        2,
        is_open,
    )


SOME_STEPS = pytest.mark.parametrize("step", ["padded prompt", "next token into a buffer", "second prompt"])


@SOME_STEPS
@pytest.mark.parametrize(
    "settings",
    [{"packed": True}, {"softcap": 1.5, "scale": 0.4}, {"local_window_size": 3}, {"smooth_softmax": 1}, {"causal": 0}],
    ids=lambda settings: "-".join(settings),
)
def test_attributes(step, settings):
    grouped(step, **settings).check()


@SOME_STEPS
def test_sinks_and_a_bias(step):
    tokens, _, lengths = STEPS[step]
    bias = floats(len(lengths), 1, tokens, max(lengths))
    grouped(step, {10: bias}, softcap=2.0).check()
    grouped(step, {10: bias, 11: weights(4)}, local_window_size=2).check()


@pytest.mark.parametrize("settings", [{}, {"softcap": 2.0}])
def test_a_bias_that_hides_whole_rows(settings):
    grouped("second prompt", {10: np.full((1, 1, 5, 12), np.finfo(np.float32).min)}, **settings).check()


@SOME_STEPS
def test_given_positions(step):
    tokens, _, lengths = STEPS[step]
    positions = np.random.default_rng(0).integers(0, 10, (len(lengths), tokens))
    grouped(step, tables() | {9: positions}, do_rotary=1, rotary_interleaved=1).check()


def test_norms_of_queries_and_keys():
    """The CPU kernel lacks them, so it is given queries and keys that have been through theirs."""
    rotation, scales = tables(), {14: weights(SIZE), 15: weights(SIZE)}
    node = grouped("second prompt", rotation | scales, do_rotary=1, k_norm_epsilon=0.5)
    feed = dict(node.feed)
    for name, scale, epsilon in (("x0", scales[14], 1e-6), ("x1", scales[15], 0.5)):
        x = feed[name].reshape(-1, SIZE)
        feed[name] = (x / np.sqrt((x * x).mean(1, keepdims=True) + epsilon) * scale.array).reshape(feed[name].shape)
    wanted = run(grouped("second prompt", rotation, do_rotary=1).model, feed)
    assert_same(run(compiled(node.model, standard_ops=True).proto, node.feed), wanted)


@pytest.mark.parametrize("settings", [{}, {"softcap": 2.0}, {"smooth_softmax": 1}, {"dtype": np.float16}])
def test_a_window_over_padding(settings):
    grouped("padded prompt", local_window_size=2, **settings).check()


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(("tokens", "room", "lengths"), [(3, 7, [7]), (3, 7, [5]), (1, 7, [7, 4]), (3, 3, [3, 2])])
def test_a_layer_that_shares_the_cache_of_another(tokens, room, lengths, is_open):
    batch = len(lengths)
    new = floats(batch, tokens, 4 * SIZE), floats(batch, 0, 2 * SIZE), floats(batch, 0, 2 * SIZE)
    past = floats(batch, 2, room, SIZE), floats(batch, 2, room, SIZE)
    operands = *new, *past, ints(*lengths) - 1, np.array(max(lengths), np.int32), *tables().values()
    settings = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "open_sizes": [0, tokens] * is_open}
    Node("GroupQueryAttention", *operands, outputs=(1, 1, 1), **settings).check()


def test_float16():
    grouped("second prompt", tables(dtype=np.float16), do_rotary=1, dtype=np.float16).check()


def test_variants_without_a_form_are_named():
    cache = np.zeros((1, 2, 7, SIZE), np.int8)
    quantized = {3: cache, 4: cache, 12: weights(1), 13: weights(1)}
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    grouped("second prompt", quantized, **kinds).check_refused("quantized")
    grouped("next token", sliding_window_cache=1, local_window_size=4).check_refused("sliding_window_cache")
    grouped("second prompt", {16: ints(3)}).check_refused("query_seqlens")
    grouped("prompt", outputs=(1, 1, 1, 1), qk_output=1).check_refused("qk_output")
