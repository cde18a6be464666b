import numpy as np
import pytest

from tests.back.tensorrt.lowering.checks import assert_refused, lowered

TYPES = ["uint8", "int8", "int16", "uint32", "int32", "int64"]


def numbers(name, seed):
    info = np.iinfo(name)
    drawn = np.random.default_rng(seed).integers(info.min, info.max, 76, name, endpoint=True)
    return np.roll(np.concatenate([drawn, np.array([info.min, info.max, 0, 1], name)]), seed)


@pytest.mark.parametrize("name", TYPES)
def test_bitwise_ops_are_exact_over_the_whole_range(name):
    model = f"""g ({name}[80] a, {name}[80] b) => (w, x, y, z) {{
        w = BitwiseAnd(a, b) \n x = BitwiseOr(a, b) \n y = BitwiseXor(a, b) \n z = BitwiseNot(a)
    }}"""
    lowered(
        model, feeds=[{"a": numbers(name, 0), "b": numbers(name, 1)}], build=name == "int64", on_runtime=name != "int64"
    )


@pytest.mark.parametrize(("mask", "is_remainder"), [(255, True), (254, False)])
def test_a_mask_of_low_bits_is_a_remainder(mask, is_remainder):
    model = f"g (int32[80] a) => (y) <int32 mask = {{{mask}}}> {{ y = BitwiseAnd(a, mask) }}"
    assert ("ReduceSum" not in lowered(model, feeds=[{"a": numbers("int32", 0)}]).op_types) == is_remainder


@pytest.mark.parametrize("name", TYPES)
def test_shifts_by_every_count(name):
    model = f"""g ({name}[80] a, {name}[80] b) => (y, z) {{
        y = BitShift<direction="LEFT">(a, b) \n z = BitShift<direction="RIGHT">(a, b)
    }}"""
    feeds = [{"a": numbers(name, seed), "b": np.arange(-4, 76).astype(name)} for seed in (0, 15, 39)]
    lowered(model, feeds=feeds, opset=28, oracle=lambda a, b: [a << b, a >> b])


def test_the_bits_of_a_float_are_out_of_reach():
    assert_refused("g (float[2] x) => (y) { y = BitCast<to=6>(x) }", "BitCast", opset=26)
