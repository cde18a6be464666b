import numpy as np
import pytest

from mo.errors import UsageError
from mo.graph import dtypes
from tests.deploying import verified
from tests.support import compiled

MODEL = """g (float[n,10] x) => (float[n,10] y) <float root = {1.41421356}, float one = {1}, float half = {0.5}> {
    ["block.0/dense"] a = MatMul(x, w)
    d = Div(a, root) [erf] e = Erf(d) p = Add(e, one) m = Mul(a, p) g = Mul(m, half)
    [idle] same = Identity(g)
    ["block.1/dense"] y = MatMul(same, v)
}"""
WEIGHTS = {"w": (10, 10), "v": (10, 10)}


@pytest.mark.parametrize(
    ("entries", "kept"),
    [
        ("block.0/dense", [True, False, False]),
        ("block.*", [True, False, True]),
        ("MatMul", [True, False, True]),
        ("Gelu", [False, True, False]),
        ("Erf", [False, True, False]),
        ("erf,*.1/*", [False, True, True]),
    ],
)
def test_ops_go_by_name_pattern_and_type_also_where_they_were_fused(entries, kept):
    result = compiled(MODEL, 20, WEIGHTS, precision="fp16", keep_precision=entries)
    assert [op.output.dtype is dtypes.FLOAT32 for op in result.graph.ops if op.type != "Cast"] == kept
    verified(MODEL, 20, WEIGHTS, precision="fp16", keep_precision=entries)


@pytest.mark.parametrize("entry", ["QuickGelu", "com.microsoft::QuickGelu"])
def test_an_op_that_was_written_out_goes_by_its_type(entry):
    model = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[n,10] x) => (float[n,10] y) { a = MatMul(x, w) y = com.microsoft.QuickGelu(a) }"""
    result = compiled(model, weights={"w": (10, 10)}, precision="fp16", standard_ops=True, keep_precision=entry)
    assert (result.op("MatMul").output.dtype, result.op("Sigmoid").output.dtype) == (dtypes.FLOAT16, dtypes.FLOAT32)


def test_an_op_that_has_another_type_within_mo_goes_by_the_source_s():
    model = "g (float[n,m,k] x) => (y) { a = Abs(x) y = Softmax<axis=1>(a) }"
    result = compiled(model, 11, precision="fp16", keep_precision="Softmax")
    assert [op.output.dtype for op in result.graph.ops if "Softmax" in op.type] == [dtypes.FLOAT32]


def test_the_weights_of_a_kept_op_are_not_compressed():
    proto = verified(MODEL, 20, WEIGHTS, compress_to_fp16=True, keep_precision="block.1/dense")
    assert [x.data_type for x in proto.graph.initializer if np.prod(x.dims) > 64] == [10, 1]


@pytest.mark.parametrize("flags", [{"precision": "fp16"}, {"compress_to_fp16": True}])
def test_an_entry_that_fits_nothing_is_refused(flags):
    with pytest.raises(UsageError, match=r"fits 'matmul'\. Did you mean 'MatMul'"):
        compiled(MODEL, 20, WEIGHTS, keep_precision="matmul", **flags)


def test_what_does_nothing_is_reported():
    assert (
        "folded or removed" in compiled(MODEL, 20, WEIGHTS, precision="fp16", keep_precision="idle").context.warnings[0]
    )
    assert "does nothing here" in compiled(MODEL, 20, WEIGHTS, keep_precision="MatMul").context.warnings[0]
