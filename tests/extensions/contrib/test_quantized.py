import ml_dtypes
import numpy as np
import onnxruntime
import pytest

from tests.extensions.contrib.nodes import Fixed, Node, floats, weights

OPSETS = (None, 21)


def random_bytes(*shape):
    return Fixed(np.random.default_rng(shape).integers(0, 256, shape, np.uint8))


def product(inputs=96, outputs=64, bits=4, zeros=None, blocks_of_rows=None, dtype=np.float32, **settings):
    blocks = -(-inputs // 32)
    scales = floats(outputs, blocks, dtype=dtype) / dtype(2**bits)  # of both signs, as ONNX Runtime's quantizer's are
    scales[0, 0] = 0
    zero_points = {
        None: None,
        "packed": random_bytes(outputs, -(-blocks * bits // 8)),
        "floats": Fixed(floats(outputs, blocks, dtype=dtype) + dtype(2 ** (bits - 1))),
    }[zeros]
    stored = random_bytes(outputs, blocks, 4 * bits), Fixed(scales), zero_points, blocks_of_rows
    operands = floats(2, 5, inputs, dtype=dtype), *stored, weights(outputs, dtype=dtype)
    return Node("MatMulNBits", *operands, K=inputs, N=outputs, bits=bits, block_size=32, **settings)


SHUFFLED = Fixed(np.random.default_rng(0).permutation(96).astype(np.int32) // 32)
PRODUCTS = {
    "symmetric": {},
    "zero points": {"zeros": "packed"},
    "float zero points": {"zeros": "floats"},
    "a short last block": {"inputs": 80, "zeros": "packed"},
    "shuffled rows": {"zeros": "floats", "blocks_of_rows": SHUFFLED},
    "float16": {"dtype": np.float16},
    "8 bits": {"bits": 8},
    "8 bits with zero points": {"bits": 8, "zeros": "packed"},
    "2 bits": {"bits": 2},
    "2 bits with zero points": {"bits": 2, "zeros": "packed"},
}


@pytest.mark.parametrize("kind", PRODUCTS)
def test_products(kind):
    product(open_sizes=[2, 5], **PRODUCTS[kind]).check(OPSETS)


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("zeros", [None, "packed"])
def test_the_weights_of_a_product_stay_small(opset, zeros):
    node = product(512, 512, zeros=zeros)
    result = node.check([opset])
    assert result.proto.ByteSize() < 1.25 * node.model.ByteSize()
    assert ("DequantizeLinear" in result.op_types) == (opset == 21)


@pytest.mark.parametrize("kind", ["symmetric", "zero points", "8 bits"])
def test_a_float_product_stays_exact_in_a_default_session(kind):
    node = product(**PRODUCTS[kind])
    models = node.check([21]).proto, node.model
    got, wanted = (onnxruntime.InferenceSession(x.SerializeToString()).run(None, node.feed)[0] for x in models)
    np.testing.assert_allclose(got, wanted, atol=1e-5 * np.abs(wanted).max())


def test_a_product_that_may_round_its_input_gets_the_form_that_fuses():
    assert product(accuracy_level=4).check([21], tolerance=0.05).op_types == ["DequantizeLinear", "MatMul", "Add"]


def test_products_without_a_form_are_named():
    product(weight_prepacked=1).check_refused("weight_prepacked")
    product(blocks_of_rows=Fixed(np.zeros(96, np.int32))).check_refused("differ in size")
    product(zeros="packed", blocks_of_rows=SHUFFLED).check_refused("g_idx and packed zero points")
    operands = floats(2, 32), random_bytes(4, 1, 16).array, weights(4, 1)
    Node("MatMulNBits", *operands, K=32, N=4, block_size=32).check_refused("not constants")


def table(kind, shape=(40, 48), has_zeros=False, bits=4, gather_axis=0, quantize_axis=1, dtype=np.float32):
    indices = np.array([[0, 7, -1], [shape[gather_axis] - 1, 17, 1000]])
    blocks = list(shape)
    blocks[quantize_axis] = -(-shape[quantize_axis] // 16)

    def codes(*sizes):
        if kind is np.uint8:
            return random_bytes(*sizes[:-1], -(-sizes[-1] * bits // 8))
        return Fixed((random_bytes(*sizes).array & 15).view(kind))

    operands = codes(*shape), indices, weights(*blocks, dtype=dtype), *([codes(*blocks)] if has_zeros else [])
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    return Node("GatherBlockQuantized", *operands, bits=bits, block_size=16, source_opset=21, open_sizes=[3], **axes)


TABLES = {
    **{
        f"{bits} bits in bytes{' with zero points' * has_zeros}": {
            "kind": np.uint8,
            "bits": bits,
            "has_zeros": has_zeros,
        }
        for bits in (2, 4, 8)
        for has_zeros in (False, True)
    },
    "int4": {"kind": ml_dtypes.int4, "dtype": np.float16},
    "uint4": {"kind": ml_dtypes.uint4, "shape": (40, 37)},
    "int4 with zero points": {"kind": ml_dtypes.int4, "has_zeros": True},
    "blocks of rows": {"kind": ml_dtypes.uint4, "has_zeros": True, "quantize_axis": 0},
    "columns": {"kind": ml_dtypes.int4, "has_zeros": True, "gather_axis": 1, "quantize_axis": 0},
    "a middle axis": {"kind": ml_dtypes.int4, "shape": (3, 20, 33), "gather_axis": 1, "quantize_axis": -1},
    "float8": {"kind": ml_dtypes.float8_e4m3fn},
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables(kind):
    table(**TABLES[kind]).check([None])


def test_a_table_stays_small():
    node = table(np.uint8, (1024, 256), has_zeros=True)
    assert node.check([None]).proto.ByteSize() < 1.1 * node.model.ByteSize()
