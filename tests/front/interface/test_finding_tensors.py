"""Patterns in --output, suggestions for part of a name, and what --inspect says of tensors."""

import pytest

import mo
from tests.support import compiled, parse

BLOCKS = """g (float[n,4] x) => (float[n,4] y) {
    ["/stem/act"] stem = Relu(x)
    ["/block/act"] block_a = Sin(stem)
    unused = Cos(stem)
    k = Constant<value_float=2.0>()
    block_b = Mul(block_a, k)
    ["/block/sum/Add"] joined = Add(stem, block_b)
    y = Tanh(joined)
}"""


@pytest.mark.parametrize(
    ("flags", "outputs"),
    [
        ({"output": "*"}, ["stem", "block_a", "block_b", "joined", "y"]),
        ({"output": "y,block_*,block_a"}, ["y", "block_b", "block_a"]),
        ({"output": "*/act"}, ["stem", "block_a"]),
        ({"output": "*", "input": "joined"}, ["y"]),
        ({"output": "block*[:,0]{f16}"}, ["block_a", "block_b"]),
    ],
)
def test_a_pattern_exposes_each_tensor_that_it_matches(flags, outputs):
    result = mo.convert_model(parse(BLOCKS), **flags)
    assert list(result.report["after"]["outputs"]) == list(result.verification.errors) == outputs
    assert result.verification.status == "verified"


def test_each_match_gets_the_index_and_the_type():
    graph = compiled(BLOCKS, output="block*[:,0]{f16}").graph
    assert {(str(end.data.dtype), end.data.rank) for end in graph.outputs} == {("float16", 1)}


def test_a_pattern_takes_a_snapshots_output_under_the_outputs_name(tmp_path):
    source = parse("g (float[4] x) => (y, z) { h = Tanh(x)  y = Identity(h)  z = Neg(h) }")
    mo.convert_model(source, output_dir=tmp_path / "m.xml")
    assert set(mo.convert_model(tmp_path / "m.xml", output="*", strict=True).verification.errors) == {"y", "z"}


def test_a_name_with_a_star_is_no_pattern():
    graph = compiled('g (float[2] x) => (y) { "a*" = Sin(x) ab = Cos("a*") y = Neg(ab) }', output="a*").graph
    assert [end.name for end in graph.outputs] == ["a*"]


@pytest.mark.parametrize(("typed", "offered"), [("sum", "'/block/sum/Add'"), ("lock_*", "'block_a' or 'block_b'")])
def test_part_of_a_name_gets_a_suggestion(typed, offered):
    with pytest.raises(mo.UsageError, match=f"Did you mean {offered}"):
        compiled(BLOCKS, output=typed)


def test_tensors_are_listed_with_their_shapes_under_the_flags():
    assert mo.inspect_model(parse(BLOCKS), tensors="*", input="x[3,4]").splitlines() == [
        "x        float[3,4]  input",
        "stem     float[3,4]  Relu   split point",
        "block_a  float[3,4]  Sin",
        "block_b  float[3,4]  Mul",
        "joined   float[3,4]  Add    split point",
        "y        float[3,4]  Tanh   output",
    ]
    assert mo.inspect_model(parse(BLOCKS), tensors="k_b") == "block_b  float[n,4]  Mul"
    assert mo.inspect_model(parse(BLOCKS), tensors=["block_b"]) == "block_b  float[n,4]  Mul"


def test_a_tensor_that_another_input_or_a_capture_goes_around_is_no_split_point():
    model = """g (float[2] x, bool c) => (y) {
        a = Sin(x)
        b = Cos(a)
        chosen = If(c) <then_branch = t () => (float[2] p) { p = Neg(a) },
                        else_branch = e () => (float[2] q) { q = Neg(b) }>
        y = Tanh(chosen)
    }"""
    lines = mo.inspect_model(parse(model), tensors="*").splitlines()
    assert [line.split()[0] for line in lines if line.endswith("split point")] == ["chosen"]


def test_cache_ports_are_folded_and_split_points_named():
    inputs = [f"past_{layer}_{kind}" for layer in range(30) for kind in ("key", "value")]
    declared = ", ".join(f"float[n,4] {name}" for name in inputs)
    text = mo.inspect_model(
        parse(f"g (float[4] x, {declared}) => (y) {{ s = Sum(x, {', '.join(inputs)}) y = Sin(s) }}")
    )
    assert [line for line in text.splitlines() if line.startswith("input")] == [
        "input   x  float[4]",
        "input   past_*_key  float[n,4]  (30 of them, past_0_key to past_29_key)",
        "input   past_*_value  float[n,4]  (30 of them, past_0_value to past_29_value)",
    ]
    assert "after 1 of 2 ops" in text
