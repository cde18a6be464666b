import pytest

import mo
from mo.driver.compilation import compile_model
from mo.graph import dims
from mo.options import Options
from mo.testing import compiled, compiled_and_compared, parse

SAME = "g (float[n,3] a, float[n,3] b) => (y) { s = Shape(b)  y = Reshape(a, s) }"
CACHE = """g (float[b,"past + s"] mask, float[b,past] k, float[b,s] x) => (y) {
    c = Concat<axis=1>(k, x)  size = Shape(mask)  y = Reshape(c, size)
}"""


def inputs(result):
    return [data.port.shape for data in result.context.model.graph.inputs]


def declared(model):
    return [[dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input]


@pytest.mark.parametrize("given", ["n=1..8", " n = 1 .. 8 ", {"n": (1, 8)}, {"n": "1..8"}, ["n=1..8"]])
def test_dims_of_a_given_name_are_equal(given):
    result = compiled_and_compared(SAME, dims=given)
    a, b = inputs(result)
    assert a == b and dims.bounds(a[0]) == (1, 8)
    assert "Reshape" not in result.op_types


def test_dims_of_other_names_stay_apart():
    _, k, x = inputs(compiled(CACHE, dims="s=1..4"))
    assert k[0] != x[0]


def test_a_dim_that_is_named_by_a_sum_is_that_sum_and_keeps_its_name():
    sizes = [{"b": 2, "past": past, "s": 3, "past + s": past + 3} for past in (0, 4)]
    result = compiled_and_compared(CACHE, sizes=sizes, dims="b=1..2,past=0..9,s=1..4")
    mask, k, x = inputs(result)
    assert mask[1] == k[1] + x[1]
    assert result.op_types == ["Concat"]
    assert declared(result.proto)[0] == ["b", "past + s"]


def test_a_sum_is_not_believed_unless_all_its_parts_are_listed():
    mask, _, _ = inputs(compiled(CACHE, dims="b=1..2,s=1..4"))
    assert mask[1].atom.name == "past + s"


@pytest.mark.parametrize("given", ["b=?,total=past+s", {"b": None, "total": " past + s "}])
def test_a_dim_may_be_given_as_a_sum(given):
    result = compiled(CACHE.replace('"past + s"', "total"), dims=given)
    mask, k, x = inputs(result)
    assert mask[1] == k[1] + x[1]
    assert declared(result.proto)[0] == ["b", "total"]


@pytest.mark.parametrize("given", ["m=2*n", "m=n*2", "m = n * 2"])
def test_a_factor_may_stand_on_either_side(given):
    a, b = inputs(compiled("g (float[n] a, float[m] b) => (y) { y = Concat<axis=0>(a, b) }", dims=given))
    assert b[0] == 2 * a[0]


@pytest.mark.parametrize(("span", "warns"), [("1..10", True), ("2..13", True), ("1..13", False), ("1..99", False)])
def test_a_range_that_a_sum_does_not_keep_is_reported(span, warns):
    parts = "past=0..9,s=1..4"
    for flags in ({"dims": parts, "input": f"mask[?,{span}]"}, {"dims": f"{parts},past+s={span}"}):
        warnings = compiled(CACHE, **flags).context.warnings
        assert [f"given as {span}, but its parts add up to 1..13" in x for x in warnings] == [True] * warns


def test_a_fixed_sum_of_fixed_parts_is_kept():
    assert inputs(compiled(CACHE, dims="b=1,past=7,s=3", input="mask[1,10]"))[0] == (1, 10)


def test_profiles_are_checked_only_for_an_engine():
    a, _ = inputs(compiled(SAME, dims="n=1..4", profile=["n=9", "other=1"]))
    assert dims.bounds(a[0]) == (1, 4)


def test_a_sum_may_have_factors_and_numbers():
    a, b = inputs(compiled('g (float[n] a, float["2*n + 1"] b) => (y) { y = Concat<axis=0>(a, b) }', dims="n=1..4"))
    assert b[0] == 2 * a[0] + 1


@pytest.mark.parametrize(("tokens", "is_believed"), [("1", True), ("1..4", False)])
def test_a_mask_named_for_one_token_is_believed_only_if_there_is_one(tokens, is_believed):
    model = CACHE.replace("past + s", "past_s + 1").replace("past]", "past_s]")
    mask, k, _ = inputs(compiled(model, dims=f"past_s=0..9,s={tokens}"))
    assert (mask[1] == k[1] + 1) == is_believed


def test_fixed_sizes_are_written_and_verified():
    result = mo.convert_model(parse(CACHE), dims="b=2,past=5,s=3", static_shape=True)
    assert declared(result.to_proto()) == [[2, 8], [2, 5], [2, 3]]
    assert result.verification.status == "verified"


def test_verification_keeps_to_the_ranges_and_tries_an_empty_cache():
    found = mo.convert_model(parse(CACHE), dims="b=2,past=0..9,s=3..4").verification
    shapes = {label.partition(", x")[0] for label in found.inputs}
    assert "mask[2,13], k[2,9]" in shapes
    assert any(label.endswith("k[2,0]") for label in shapes)


def test_a_range_in_input_holds_too():
    result = compiled(SAME, dims="n=1..8", input="a[4..20,3]")
    a, b = inputs(result)
    assert a == b and dims.bounds(a[0]) == (4, 8)
    assert "n=1..8 comes to 4..8" in result.context.warnings[0]


def test_the_dims_of_an_input_that_was_cut_away_may_be_named():
    model = "g (float[n] a, float[m] b) => (y, z) { y = Sin(a)  z = Cos(b) }"
    assert inputs(compiled(model, output="y", dims="n=2,m=3")) == [(2,)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"dims": "bb=1"}, "no dim of the inputs is named 'bb'. Did you mean 'b'"),
        ({"dims": "b=s+t"}, "'t' is neither a size nor a dim's name"),
        *(({"dims": f"b={x}"}, f"'{x}' is neither a size nor") for x in ("2k", "1_000", "None", "dynamic")),
        ({"dims": "b=1 s=8"}, "put commas between"),
        ({"dims": "b=1..2;s=8"}, "put commas between"),
        ({"dims": "b=s*"}, "is not a sum"),
        ({"dims": "past=0..9,s=1..4,past+s=10"}, "given as 10, but its parts add up"),
        ({"dims": "past=0..9,s=1..4", "input": "mask[?,10]"}, "given as 10, but its parts add up"),
        ({"dims": "past=0..9,s=1..4", "input": "mask[?,20..30]"}, "given as 20..30, but its parts add up"),
        ({"backend": "tensorrt", "profile": ["past=0,s=4,past+s=9", "past=8,s=1,past+s=4"]}, "9, but .* up to 4"),
        ({"dims": "b"}, "expected name=size"),
        ({"dims": 4}, "expected names with sizes"),
        ({"dims": "b=4..1"}, "is empty"),
        ({"dims": "b=1..9..4"}, "usual size is outside"),
        ({"dims": "b=1,b=2"}, "listed twice"),
        ({"dims": "b=s+"}, "is not a sum"),
        ({"dims": "s=past,past=s"}, "in terms of itself"),
        ({"dims": "past=0..9,s=1..4,past + s=20"}, r"its parts add up to 1\.\.13"),
        ({"dims": "s=1..4", "input": "x[?,9]"}, "does not fit axis 1 of 'x', which is 9"),
    ],
)
def test_dims_that_cannot_be(flags, message):
    with pytest.raises(mo.UsageError, match=message):
        compiled(CACHE, **flags)


@pytest.mark.parametrize("given", ["k=4", "k=4..9"])
def test_sizes_that_the_ops_rule_out(given):
    with pytest.raises(mo.UsageError, match="--dims"):
        compiled("g (float[2,k] a) => (y) { y = MatMul(a, w) }", weights={"w": (3, 2)}, dims=given)


def test_a_snapshot_keeps_what_was_declared(tmp_path):
    mo.convert_model(
        parse(CACHE.replace('"past + s"', "total")),
        dims="b=1..2,past=0..9,s=1..4,total=past+s",
        output_dir=tmp_path / "m.xml",
    )
    for again, top in (({}, 13), ({"dims": "s=1..2"}, 11), ({"dims": "s=1..99,total=1..200"}, 13)):
        model = compile_model(tmp_path / "m.xml", Options.parse(**again)).model
        mask, k, x = (data.shape for data in model.graph.inputs)
        assert mask == (x[0], k[1] + x[1])
        assert dims.bounds(mask[1]) == (1, top)
    with pytest.raises(mo.UsageError, match="given as 5, but its parts add up"):
        mo.convert_model(tmp_path / "m.xml", dims="total=5")
    result = mo.convert_model(tmp_path / "m.xml")
    assert declared(result.to_proto())[0] == ["b", "total"]
    assert result.verification.status == "verified"


def test_compare_takes_dims():
    source = parse("g (float[n] a) => (y) <int64[1] s = {0}, int64[1] e = {6}> { y = Slice(a, s, e) }")
    result = parse("g (float[n] a) => (y) { y = Identity(a) }")
    assert mo.compare(source, result, dims="n=1..6").status == "verified"
    with pytest.raises(mo.MismatchError):
        mo.compare(source, result, dims="n=1..7")
