"""Verification holds each network against the kernel of the op that it came from."""

import ml_dtypes
import numpy as np
import pytest

import mo
from tests.extensions.contrib import test_attention, test_grouped_attention, test_layers, test_quantized
from tests.extensions.contrib.nodes import Node, floats, ints, weights

pytest.importorskip("tensorrt_rtx")


def verified(node, folder, **flags):
    np.savez(folder / "feed.npz", **node.feed)
    result = mo.convert_model(node.model, backend="tensorrt", verify_inputs=folder / "feed.npz", **flags)
    assert result.verification.status == "verified"
    assert not result.report["warnings"]
    return result


def fixed(node):
    for info in node.model.graph.input:
        for dim, size in zip(info.type.tensor_type.shape.dim, node.feed[info.name].shape, strict=True):
            dim.dim_value = size
    return node


NODES = {
    "attention": test_attention.attention(ints(5, 2, 1), unidirectional=1),
    "multi-head": test_attention.multi_head(weights(48), ints(9, 2, 1)),
    "rotary": test_attention.rotary(floats(3, 5, 16), ints(2)),
    "grouped": test_grouped_attention.grouped("next token into a buffer", {11: weights(4)}, softcap=2.0),
    "skip norm": Node("SkipLayerNormalization", floats(2, 5, 8), floats(2, 5, 8), weights(8), outputs=(1, 0, 0, 1)),
    "convolution": Node("FusedConv", floats(2, 4, 7, 9), weights(6, 4, 3, 2), activation="Relu"),
    "group norm": test_layers.GPU_ONLY[3],
    **{f"product, {name}": test_quantized.product(**each) for name, each in test_quantized.PRODUCTS.items()},
    **{f"table, {name}": test_quantized.table(**each) for name, each in test_quantized.TABLES.items()},
}


@pytest.mark.parametrize("name", NODES)
def test_the_network_agrees_with_the_kernel(name, tmp_path):
    verified(fixed(NODES[name]), tmp_path, shape_values="x6[1..13]" if name == "grouped" else None)


@pytest.mark.parametrize(
    ("node", "precision"),
    [
        (test_quantized.product(2048, 1024), "fp32"),
        (test_quantized.product(2048, 1024, zeros="packed"), "fp16"),
        (test_quantized.table(np.uint8, (2048, 1024), has_zeros=True, dtype=np.float16), None),
        (test_quantized.table(ml_dtypes.int4, (2048, 1024)), "fp16"),
    ],
    ids=["product", "product with zero points", "table of bytes", "table of int4"],
)
def test_four_bit_weights_stay_small_in_an_engine(node, precision, tmp_path):
    verified(fixed(node), tmp_path, precision=precision).save(tmp_path / "model.engine")
    assert (tmp_path / "model.engine").stat().st_size * 8 / (2048 * 1024) < 8  # bits for each weight, scales and all


def test_a_variant_without_a_form_is_named():
    with pytest.raises(mo.MoError, match=r"(?s)Attention 'it' cannot be written in standard ops: .*do_rotary.*Cut the"):
        mo.convert_model(test_attention.attention(do_rotary=1).model, backend="tensorrt")
