import pytest

import mo
from mo.back.tensorrt.building import _configure, build_engine
from mo.back.tensorrt.network import make_network
from mo.back.tensorrt.profile import shape_ranges
from tests.back.tensorrt.engines import context_of, network_of
from tests.decoders import MASK, decoder, merged_decoder
from tests.support import parse

RELU = "g (float[N,3,W] x) => (y) { y = Relu(x) }"
PRODUCT = "g (float[2,K] a, float[L,2] b) => (y) { y = MatMul(a, b) }"
RESHAPE = "g (float[12] x, int64[2] s) => (y) { y = Reshape(x, s) }"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"input": "x[1..8,3,4..9]"}, [(1, 3, 4), (8, 3, 9), (8, 3, 9)]),
        ({"input": "x[1..8,3,4..9]", "opt_shape": "x[2,3,5]"}, [(1, 3, 4), (2, 3, 5), (8, 3, 9)]),
        ({"minShapes": "x:1x3x4", "optShapes": "x:2x3x5", "maxShapes": "x:8x3x9"}, [(1, 3, 4), (2, 3, 5), (8, 3, 9)]),
        ({"optShapes": "x:2x3x5"}, [(2, 3, 5)] * 3),
    ],
)
def test_ranges_from_each_flag(flags, expected):
    assert list(shape_ranges(context_of(RELU, **flags))["x"]) == expected


def test_all_dims_without_a_range_are_one_error_with_a_flag_that_works():
    model = "g (float[N,3,W] x, float[M] z) => (y, w) { y = Relu(x) w = Neg(z) }"
    with pytest.raises(mo.UsageError, match=r"(?s)'x', axes 0 \(N\), 2 \(W\).*'z', axis 0 \(M\)") as error:
        network_of(model)
    assert network_of(model, dims=str(error.value).split('"')[1]).profile.keys() == {"x", "z"}


@pytest.mark.parametrize("ranges", ["a[2,3..5],b", "a,b[3..5,2]", "a[2,1..5],b[3..9,2]"])
def test_dims_that_must_be_equal_share_a_range_and_a_name(ranges):
    network = network_of(PRODUCT, input=ranges)
    a, b = network.profile.values()
    assert (a.min[1], a.max[1]) == (b.min[0], b.max[0]) == (3, 5)
    assert network.network.get_input(0).get_dimension_name(1) == network.network.get_input(1).get_dimension_name(0)


def test_dims_that_only_share_a_name_are_unrelated():
    model = parse("g (float[N,N] x) => (y) { y = Relu(x) }")
    context = context_of(model, input="x[1..2,5..9]")
    network = network_of(model, input="x[1..2,5..9]")
    assert build_engine(network, context.options).nbytes


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (RELU, {"optShapes": "z:1x3x4"}, "no input 'z'"),
        (RELU, {"optShapes": "x:1x3"}, "gives 'x' 2 axes"),
        (RELU, {"optShapes": "x:1x4x4"}, "axis 1 of 'x' size 4, but it is 3"),
        (RELU, {"input": "x[1..8,3,4]", "opt_shape": "x[9,3,4]"}, "size 9, but it is 1..8"),
        (RELU, {"minShapes": "x:4x3x4", "maxShapes": "x:2x3x4"}, "least size of 4 and a greatest of only 2"),
        (PRODUCT, {"optShapes": "a:2x3,b:4x2"}, "the model needs it to be"),
        (RESHAPE, {}, r'--shape_values "s\[1..8,1..8\]"'),
        (RESHAPE, {"shape_values": "s[3]"}, "has 2 values"),
        (RESHAPE, {"shape_values": "x[3]"}, "not an input that decides a shape"),
    ],
)
def test_ranges_that_cannot_be(model, flags, message):
    with pytest.raises(mo.UsageError, match=message):
        network_of(model, **flags)


def test_trtexec_gives_the_values_of_shape_inputs_as_shapes():
    network = network_of(RESHAPE, optShapes="s:3x4")
    assert network.shape_values == {"s": ((3, 4),) * 3}
    assert network.profile["s"].max == (2,)


def lengths(profile, name, axis):
    return tuple(shape[axis] for shape in profile[name])


@pytest.mark.parametrize("mask", [MASK, "total_sequence_length", "past_sequence_length + 1"])
@pytest.mark.parametrize(
    "flags",
    [
        {"dims": "batch_size=1,sequence_length=1..4..9,past_sequence_length=0..20"},
        {
            "input": "*_ids[1,1..9],attention_mask[1,?],past*[1,2,0..20,8]",
            "opt_shape": "input_ids[1,4],position_ids[1,4]",
        },
    ],
)
def test_a_dim_that_is_named_as_a_sum_needs_no_range(mask, flags):
    assert lengths(network_of(decoder(mask), **flags).profile, "attention_mask", 1) == (1, 24, 29)


@pytest.mark.parametrize("flags", [{"dims": "past=0..9,s=1..4"}, {"input": "k[0..9],x[1..4]"}])
def test_a_dim_that_is_forced_to_be_a_sum_needs_no_range(flags):
    model = "g (float[all] m, float[past] k, float[s] x) => (y) { c = Concat<axis=0>(k, x)  y = MatMul(m, c) }"
    assert lengths(network_of(model, **flags).profile, "m", 0) == (1, 13, 13)


def test_a_part_of_a_sum_cannot_be_negative():
    model = "g (float[all] m, float[s] x, float[past] k) => (y) { c = Concat<axis=0>(k, x)  y = MatMul(m, c) }"
    with pytest.raises(mo.UsageError, match=r"axis 0 of 'k' to be .*, which is 0 at the least .* -5 at the greatest"):
        network_of(model, dims="all=1..4,s=1..9")


def test_inputs_that_a_frozen_switch_leaves_unread_need_no_range():
    context = context_of(merged_decoder(), dims="batch_size=2..3,sequence_length=1..9", input="use_cache_branch->False")
    found = shape_ranges(context)
    assert list(found["past_key_values.0.key"]) == [(2, 2, 0, 8), (3, 2, 1, 8), (3, 2, 1, 8)]
    assert lengths(found, "attention_mask", 1) == (1, 9, 9)
    assert "nothing reads 'past_key_values.0.key'" in context.warnings[0]


PREFILL, DECODE = "sequence_length=2..9,past_sequence_length=0", "sequence_length=1,past_sequence_length=1..5..20"


def test_each_profile_has_its_own_ranges_and_the_common_ones():
    context = context_of(decoder(), dims="batch_size=1..2", profile=[PREFILL, DECODE], optimization_level=0)
    network = make_network(context)
    assert [list(each["attention_mask"]) for each in network.profiles] == [
        [(1, 2), (2, 9), (2, 9)],
        [(1, 2), (2, 6), (2, 21)],
    ]
    assert _configure(network, context.options).num_optimization_profiles == 2
    assert build_engine(network, context.options).nbytes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"profile": ["N=1,W=2", "N=2"]}, "only some profiles give 'W'"),
        ({"dims": "N=1..4,W=2", "profile": ["N=1", "N=5"]}, "--profile N=5 goes beyond --dims N=1..4"),
        ({"profile": ["N=1,W=N", "N=2,W=2"]}, "the same sum in every profile"),
        ({"profile": "N=1,W=2", "optShapes": "x:1x3x2"}, "exclude each other"),
        ({"profile": ["N=1", "N=5"], "input": "x[5,3,2]"}, "cannot take N=1"),
    ],
)
def test_profiles_that_cannot_be(flags, message):
    with pytest.raises(mo.UsageError, match=message):
        network_of(RELU, **flags)
