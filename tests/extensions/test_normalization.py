import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

MEAN = "m = ReduceMean(x, AXES); c = x - m; "
SPELLINGS = {
    "pytorch": MEAN + "y = c / Sqrt(ReduceMean(c**2, AXES) + 0.01) * s + b",
    "power": MEAN + "y = b + s * (c * (0.01 + ReduceMean(c * c, AXES)) ** -0.5)",
    "keras": MEAN + "e = ReduceMean(c, AXES); v = Max(ReduceMean(c * c, AXES) - e * e, 0);"
    "y = c * (Reciprocal(Sqrt(v + 0.01)) * s) + b",
    "moments": MEAN + "y = c * (1 / Sqrt(Relu(ReduceMean(x * x, AXES) - m**2) + 0.01)) * s + b",
    "tensorflow": MEAN + "i = Reciprocal(Sqrt(ReduceMean(c * c, AXES) + 0.01)) * s; y = x * i + (b - m * i)",
    "negated": MEAN + "i = s / Sqrt(ReduceMean(c * c, AXES) + 0.01); y = x * i + (-m * i + b)",
    "unsqueezed": "c = x - Unsqueeze(ReduceMean(x, AXES, keepdims=0), AXES);"
    "y = c / Sqrt(Unsqueeze(ReduceMean(c**2, AXES, keepdims=0), AXES) + 0.01) * s + b",
}
PYTORCH = SPELLINGS["pytorch"]


def compiled_norm(formula, axes="[-1]", inputs="float[N,4,3,6] x", scale=(6,), opset=21, outputs="y", **flags):
    model = spelled(inputs, formula.replace("AXES", axes), max(opset, 18), outputs, s=scale, b=scale)
    return compiled_and_compared(model, opset=opset, **flags)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("axes", "scale", "fused"), [("[-1]", (6,), "LayerNormalization"), ("[2,3]", (4, 1, 1), "InstanceNormalization")]
)
def test_a_spelling_is_fused(spelling, axes, scale, fused):
    assert compiled_norm(SPELLINGS[spelling], axes, scale=scale).op_types == [fused]


def test_a_global_pool_is_a_mean():
    formula = "c = x - GlobalAveragePool(x); y = c / Sqrt(GlobalAveragePool(c * c) + 0.01) * s + b"
    result = compiled_norm(formula, inputs="float[N,4,H,W] x", scale=(4, 1, 1), input="x[?,4,1..9,1..9]")
    assert result.op_types == ["InstanceNormalization"]


def test_the_scale_tells_a_layer_from_an_instance():
    assert compiled_norm(PYTORCH, "[2,3]", scale=(3, 6)).op_types == ["LayerNormalization"]
    assert compiled_norm(PYTORCH, "[2]", "float[N,4,6] x", (4, 1)).op_types == ["InstanceNormalization"]


@pytest.mark.parametrize("opset", [13, 21])
def test_normalizing_the_channels_adds_no_transposes(opset):
    assert "Transpose" not in compiled_norm(PYTORCH, "[1]", scale=(4, 1, 1), opset=opset).op_types


@pytest.mark.parametrize("opset", [13, 23])
@pytest.mark.parametrize("formula", [PYTORCH, "y = x / Sqrt(ReduceMean(x * x, AXES) + 0.01) * s"])
def test_normalizing_a_whole_image_does_not_grow_the_file(formula, opset):
    result = compiled_norm(formula, "[1,2,3]", "float[N,4,32,32] x", (4, 1, 1), opset)
    assert result.proto.ByteSize() < 4096


def test_a_wide_layer_is_still_one_op():
    assert compiled_norm(PYTORCH, inputs="float[N,4096] x", scale=(4096,)).op_types == ["LayerNormalization"]


@pytest.mark.parametrize(
    "formula",
    [
        PYTORCH.replace("c**2, AXES", "c**2, [1]"),
        PYTORCH.replace("c**2", "c**4"),
        PYTORCH.replace("x - m", "x + m"),
        MEAN + "y = c / (Sqrt(ReduceMean(c**2, AXES)) + 0.01)",
        "c = x - ReduceMean(x, AXES, keepdims=0); y = c / Sqrt(ReduceMean(c**2, AXES) + 0.01)",
    ],
)
def test_a_look_alike_is_left(formula):
    assert not compiled_norm(formula, inputs="float[6,6,6] x").fired("fuse_standardization")


def test_a_mean_that_is_also_an_output_is_not_taken_twice():
    assert compiled_norm(PYTORCH, outputs="y, m", opset=23).op_types == ["ReduceMean", "Sub", "RMSNormalization", "Add"]


@pytest.mark.parametrize(
    "formula",
    [
        "y = s * (x * Reciprocal(Sqrt(ReduceMean(x**2, AXES) + 0.01)))",
        "y = x * (s / Sqrt(ReduceMean(x * x, AXES) + 0.01))",
    ],
)
def test_root_mean_square(formula):
    assert compiled_norm(formula, opset=23).op_types == ["RMSNormalization"]
    assert len(compiled_norm(formula, opset=18).op_types) == 6
    assert not compiled_norm(formula, "[1]", opset=23).fired("fuse_rms_normalization")


def test_casts_around_a_half_precision_norm_go():
    formula = "x = Cast(h, to=1); y = s * Cast(x / Sqrt(ReduceMean(x * x, [-1]) + e), to=10)"
    weights = {"s": np.arange(6, dtype=np.float16), "e": np.array(0.01, np.float32)}
    assert compiled_and_compared(spelled("float16[N,6] h", formula, 23, **weights)).op_types == ["RMSNormalization"]


def test_half_precision_gains_no_casts_where_the_target_lacks_the_op():
    formula = PYTORCH.replace(" * s + b", "")
    assert len(compiled_norm(formula, inputs="float16[N,6] x", opset=13).op_types) == 7


def torch_groups(groups=2, result="Shape(x)", opset=21, height=5):
    formula = f"y = Reshape(InstanceNormalization(Reshape(x, [0,{groups},-1]), g, o), {result}) * s + b"
    return spelled(f"float[N,6,{height},4] x", formula, opset, g=(groups,), o=(groups,), s=(6, 1, 1), b=(6, 1, 1))


def test_pytorchs_groups():
    result = compiled_and_compared(torch_groups())
    assert result.fired("fuse_group_normalization") == 1
    assert result.op("InstanceNormalization").inputs[1].shape == (2,)
    assert compiled_and_compared(torch_groups(6)).op_types == ["InstanceNormalization"]


@pytest.mark.parametrize("opset", [13, 21])
def test_groups_are_found_at_any_opset_and_still_take_an_empty_image(opset):
    result = compiled_and_compared(torch_groups(opset=opset, height="H"), sizes=(2, 5, {"N": 2, "H": 0}))
    assert result.fired("fuse_group_normalization") == 1
    assert len(result.op_types) <= 6


@pytest.mark.parametrize("model", [torch_groups(4), torch_groups(result="[0,6,4,-1]")])
def test_groups_that_cut_channels_or_end_in_another_shape_are_left(model):
    assert not compiled_and_compared(model).fired("fuse_group_normalization")


def test_groups_keep_their_digits_beside_a_large_mean():
    x = np.random.default_rng(0).normal(1000, 1, (2, 6, 5, 4)).astype(np.float32)
    result = compiled_and_compared(torch_groups(), feeds=[{"x": x}], tolerance=2e-3)
    assert result.fired("fuse_group_normalization") == 1


@pytest.mark.parametrize(
    ("scale", "is_fused"), [((1, 1, 1, 2, 3), True), ((2, 1), True), ((3,), True), ((5, 1, 1), False)]
)
def test_channels_last_groups(scale, is_fused):
    formula = f"x = Reshape(Transpose(p, perm=[0,2,3,1]), [-1,4,5,2,3]); {SPELLINGS['keras']};"
    formula += "z = Transpose(Reshape(y, [-1,4,5,6]), perm=[0,3,1,2])"
    result = compiled_norm(formula, "[1,2,4]", "float[2,6,4,5] p", scale, outputs="z")
    assert bool(result.fired("fuse_group_normalization")) == is_fused


def test_channels_last_groups_get_no_transposes_that_nothing_cancels():
    formula = f"x = Reshape(p, [-1,4,5,2,3]); {PYTORCH}; z = Reshape(y, [-1,4,5,6])"
    assert "Transpose" not in compiled_norm(formula, "[1,2,4]", "float[2,4,5,6] p", (2, 3), outputs="z").op_types


def test_a_norm_is_not_its_own_scale():
    formula = MEAN + "n = c / Sqrt(ReduceMean(c * c, AXES) + 0.01); y = n * n"
    assert compiled_norm(formula, inputs="float[6] x").op_types == ["LayerNormalization", "Mul"]


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize(("axes", "scale"), [("[2]", (4, 1)), ("[1,2]", (1,))])
def test_an_axis_that_may_be_empty_is_not_given_to_a_kernel(axes, scale, opset):
    result = compiled_norm(PYTORCH, axes, "float[2,4,L] x", scale, opset, sizes=(0, 3))
    assert not any("Normalization" in op_type for op_type in result.op_types)


def test_groups_that_may_be_empty_are_not_given_to_a_kernel():
    formula = """g = Reshape(x, [2,2,2,-1]); c = g - ReduceMean(g, [2,3])
                 y = Reshape(c / Sqrt(ReduceMean(c * c, [2,3]) + 0.01), [2,4,-1])"""
    model = spelled("float[2,4,L] x", formula, 18)
    assert not compiled_and_compared(model, sizes=(0, 3)).fired("fuse_group_normalization")
    assert compiled_and_compared(model, input="x[2,4,1..9]").fired("fuse_group_normalization")


@pytest.mark.parametrize("opset", [None, 17])
def test_a_layer_normalization_from_before_opset_17_has_the_type_of_its_scale(opset):
    model = "g (float16[3,6] x) => (float[3,6] y) { y = LayerNormalization<axis=-1>(x, gain) }"
    result = compiled_and_compared(model, 14, {"gain": (6,)}, tolerance=1e-2, opset=opset)
    assert result.proto.graph.output == result.source.graph.output
