import numpy as np
import pytest

from mo.back.tensorrt.evaluator import CannotEvaluate
from tests.back.tensorrt.evaluator.building import assert_close, configured, noise, out, trt


def attend(net, causal="NONE", norm="SOFTMAX"):
    """Two queries with equal scores for four keys, whose values make the output the attention weights."""
    query, key = np.ones((1, 1, 2, 4), np.float32), np.ones((1, 1, 4, 4), np.float32)
    inputs = [net.input(value) for value in (query, key, np.eye(4, dtype=np.float32)[None, None])]
    return net.add_attention_v2(
        *inputs, getattr(trt.AttentionNormalizationOp, norm), getattr(trt.CausalMaskKind, causal)
    )


@pytest.mark.parametrize(
    ("causal", "length", "visible"),
    [("UPPER_LEFT", None, [1, 2]), ("LOWER_RIGHT", None, [3, 4]), ("LOWER_RIGHT", 3, [2, 3]), ("NONE", 3, [3, 3])],
)
def test_causal_masks_and_key_lengths(net, causal, length, visible):
    attention = attend(net, causal)
    if length:
        attention.key_value_lengths = net.input([length])
    assert_close(net.run(attention)[0, 0], [[1 / count] * count + [0] * (4 - count) for count in visible])


def test_scores_are_not_scaled(net):
    assert (net.run(attend(net, norm="NONE")) == 4).all()


def test_quantized_attention_weights(net):
    attention = configured(attend(net), normalization_quantize_scale=net.constant(0.1875))
    attention.normalization_quantize_to_type = trt.int8
    assert (net.run(attention) == 0.1875).all()


def test_packed_sequences_are_refused(net):
    x, lengths = net.input(noise(3, 1, 4)), net.input([0, 3])
    attention = net.add_attention_v2(x, x, x, trt.AttentionNormalizationOp.SOFTMAX, trt.CausalMaskKind.NONE)
    configured(attention, query_form=trt.AttentionIOForm.PACKED_NHD, key_value_form=trt.AttentionIOForm.PACKED_NHD)
    with pytest.raises(CannotEvaluate, match="packed"):
        net.run(configured(attention, query_lengths=lengths, key_value_lengths=lengths))


def test_cache_update_leaves_the_feed_alone(net):
    cache, update = np.zeros((2, 1, 3, 1), np.float32), np.ones((2, 1, 2, 1), np.float32)
    layer = net.add_kv_cache_update(net.input(cache), net.input(update), net.input([1, 0]), trt.KVCacheMode.LINEAR)
    assert net.run(out(layer)).reshape(2, 3).tolist() == [[0, 1, 1], [1, 1, 0]]
    assert not cache.any()
