"""Inferred shapes, static and symbolic, are those that ONNX Runtime produces."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mo
from mo.ops.families.windows import explicit_pads
from mo.ops.operands import Unknown
from tests.ops.random_ops import FAMILIES, Case, floats, quickly
from tests.ops.shapes.agreement import assert_agrees, inferred
from tests.support import assert_same, parse, run


@pytest.mark.parametrize("family", FAMILIES)
def test_single_ops(family):
    known = []

    @quickly
    @given(FAMILIES[family])
    def check(case):
        if (results := case.results()) is not None:
            assert_agrees(inferred(case.model("dynamic")), {"x": case.x}, results)
            assert_agrees(inferred(case.model("static")), {"x": case.x}, results)
            known.append(assert_agrees(inferred(case.model("constant")), {}, results))

    check()
    assert len(known) >= 15
    assert sum(known) >= len(known) / 2


@pytest.mark.parametrize("size", range(1, 7))
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_pool_whose_window_overhangs(size, ceil_mode):
    case = Case("MaxPool", floats(1, 1, size), [], {"kernel_shape": [5], "strides": [3], "ceil_mode": ceil_mode})
    for form in ("static", "dynamic"):
        assert_agrees(inferred(case.model(form)), {"x": case.x}, case.results())


@pytest.mark.parametrize("family", ["convolutions", "deconvolutions", "pools"])
def test_explicit_pads_give_the_same_numbers(family):
    compared = []

    @quickly
    @given(
        FAMILIES[family].filter(lambda case: "pads" not in case.attributes or "output_shape" in case.attributes),
        st.sampled_from(["static", "dynamic"]),
    )
    def check(case, form):
        if (results := case.results()) is None:
            return
        try:
            pads = explicit_pads(inferred(case.model(form)).ops[0])
        except Unknown:
            return
        kept = {name: value for name, value in case.attributes.items() if name not in ("auto_pad", "output_shape")}
        spelled_out = dataclasses.replace(case, attributes=kept | {"pads": pads}).results()
        assert spelled_out is not None, pads
        assert_same(spelled_out, results)
        compared.append(case)

    check()
    assert len(compared) >= 10


@pytest.mark.parametrize("backend", ["onnx", "tensorrt"])
def test_a_reshape_copies_a_size_where_two_derived_sizes_are_zero(backend):
    if backend == "tensorrt":
        pytest.importorskip("tensorrt_rtx")
    model = parse(
        """g (float[rows,columns] x) => (y) <int64[1] one = {1}, int64[1] two = {2}, int64[1] zero = {0},
                int64[1] end = {999}> {
            rest = Slice(x, one, end, zero)
            height = Shape<end=1>(rest)
            width = Shape<start=1>(rest)
            pairs = Div(width, two)
            target = Concat<axis=0>(height, pairs, two)
            y = Reshape(rest, target)
        }""",
        17,
    )
    result = mo.convert_model(model, dims="rows=1..8,columns=1..8", backend=backend)
    assert result.verification.status == "verified"
    if backend == "onnx":
        [y] = run(result.to_proto(), {"x": np.ones((1, 1), np.float32)})
        assert y.shape == (0, 1, 2)
