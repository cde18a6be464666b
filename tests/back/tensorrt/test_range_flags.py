"""Each flag or command that an error suggests is followed, and must give an engine."""

import shlex

import onnx
import pytest

import mo
from mo.cli.arguments import parse_arguments
from mo.cli.main import main
from tests.back.tensorrt.engines import network_of
from tests.decoders import decoder, merged_decoder, without_dim_names
from tests.support import parse

QUICK = {"backend": "tensorrt", "optimization_level": 0}


def suggested(model, **flags):
    with pytest.raises(mo.UsageError, match="needs a range") as error:
        mo.convert_model(model, **QUICK, **flags)
    words = shlex.split(str(error.value).partition(", as in ")[2].splitlines()[0])
    return parse_arguments(words)[1]


@pytest.fixture
def builds(tmp_path):
    def build(model, **flags):
        return mo.convert_model(model, output_dir=tmp_path / "m.engine", no_verify=True, **QUICK, **flags)

    return build


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({}, "batch_size=1..8,sequence_length=1..512,past_sequence_length=0..512"),
        ({"dims": "sequence_length=1..4..9"}, "sequence_length=1..4..9,batch_size=1..8,past_sequence_length=0..512"),
        ({"input": "input_ids[2,1..9]"}, "batch_size=2,sequence_length=1..9,past_sequence_length=0..512"),
        ({"profile": ["sequence_length=1", "sequence_length=9"]}, "batch_size=1..8,past_sequence_length=0..512"),
    ],
)
def test_named_dims_get_one_flag_that_keeps_what_was_typed(typed, expected, builds):
    assert suggested(decoder(), **typed) == {"dims": expected}
    builds(decoder(), **typed | {"dims": expected})


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({"dims": "b=2..,s=1..8"}, "b=2..8,s=1..8"),
        ({"dims": "b=?,s=600.."}, "b=1..8,s=600"),
        ({"dims": "b=1", "profile": ["s=1..8", "s=9.."]}, "b=1,s=1..512"),
        ({"dims": "b=1", "profile": ["s=1..600", "s=?"]}, "b=1,s=1..600"),
        ({"profile": ["b=1..,s=1", "b=1,s=2.."]}, "b=1..8,s=1..512"),
    ],
)
def test_open_ranges_are_closed(typed, expected, builds):
    model = parse("g (float[b,s] x) => (y) { y = Relu(x) }")
    assert suggested(model, **typed) == {"dims": expected}
    builds(model, **typed | {"dims": expected})


def test_a_fixed_sum_is_not_advised_to_be_a_sum_of_ranges(builds):
    model = parse('g (float[p,s] x, float["p + s"] m) => (y, z) { y = Relu(x)  z = Relu(m) }')
    builds(model, **{"input": "m[10]"} | suggested(model, input="m[10]"))


def test_a_pattern_that_the_advice_overrules_is_left_out():
    model = parse("g (float[?,?] x0, float[?,?] x1) => (y, z) { y = Relu(x0)  z = Relu(x1) }")
    assert suggested(model, input="x*[2,?]") == {"input": "*[2,1..512]"}


def test_a_merged_decoder_gets_its_open_ranges_closed():
    with pytest.raises(mo.MoError, match="merged decoder") as error:
        mo.convert_model(merged_decoder(), dims="batch_size=2..", **QUICK)
    commands = [parse_arguments(shlex.split(line)[1:])[1] for line in str(error.value).splitlines()[2:]]
    assert [[x for x in flags["dims"].split(",") if "batch" in x] for flags in commands] == [["batch_size=2..8"]] * 2


def test_a_mask_of_another_name_gets_room_for_the_cache_and_the_tokens(builds):
    flags = suggested(decoder(mask="keys"))
    assert flags["dims"].endswith("keys=1..1024")
    builds(decoder(mask="keys"), **flags)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (None, "*ids[1..8,1..512],attention_mask[1..8,1..1024],past*[1..8,2,0..512,8]"),
        (
            "input_ids[2,1..9]{i32}",
            "input_ids[2,1..9]{int32},attention_mask[2,1..521],position_ids[2,1..9],past*[2,2,0..512,8]",
        ),
        ("past*[1,2,0..9,8]", "*ids[1,1..512],attention_mask[1,1..521],past*[1,2,0..9,8]"),
    ],
)
def test_unnamed_dims_get_patterns(typed, expected, builds):
    model = without_dim_names(decoder())
    assert suggested(model, input=typed) == {"input": expected}
    builds(model, input=expected)


def test_dims_that_are_sums_of_others_are_not_asked_for(builds):
    model = parse("""g (float[2,past,4] k, float[2,s1,4] x, float[2,past2,4] v, float[2,s2,4] z) => (y) {
        c = Concat<axis=1>(k, x)  d = Concat<axis=1>(v, z)  t = Transpose<perm=[0,2,1]>(c)  y = MatMul(t, d)
    }""")
    assert suggested(model) == {"dims": "past=0..512,s1=1..512,past2=0..512"}
    builds(model, **suggested(model))


def test_the_parts_of_a_sum_are_asked_for_and_not_the_total(builds):
    model = parse("""g (float[2,all] m, float[2,s] x, float[2,past] k) => (y) {
        c = Concat<axis=1>(k, x)  y = Concat<axis=0>(m, c)
    }""")
    assert suggested(model) == {"dims": "s=1..512,past=0..512"}
    builds(model, **suggested(model))


def test_the_sizes_stay_within_a_table(builds):
    model = parse(
        """g (float[b,s] x, float[b,s] m) => (y) <int64[1] zero = {0}> {
            n = Shape<start=1>(x)  p = Slice(table, zero, n)  q = Add(x, p)  y = Mul(q, m)
        }""",
        weights={"table": (100,)},
    )
    assert suggested(model) == {"dims": "b=1..8,s=1..64"}
    builds(model, **suggested(model))


def test_a_name_that_was_given_two_ranges_is_not_suggested():
    model = parse("g (float[n] a, float[n] b, float[n] c) => (y) { y = Concat<axis=0>(a, b, c) }")
    assert suggested(model, input="a[1..2],b[5..9]") == {"input": "a[1..2],b[5..9],c[1..2]"}


def test_shapes_are_suggested_in_the_layout_of_the_source(builds):
    model = parse("g (float[?,?,5,3] x) => (y) { y = Relu(x) }")
    assert suggested(model, layout="nhwc->nchw") == {"input": "x[1..8,1..512,5,3]"}


def test_a_flag_that_excludes_the_suggested_one_is_named():
    with pytest.raises(mo.UsageError, match=r'in place of your --batch, as in --input "x\[1..4,1..512\]"'):
        network_of("g (float[?,?] x) => (y) { y = Relu(x) }", batch="1..4")


def test_a_name_stays_text_in_a_shell():
    with pytest.raises(mo.UsageError, match=r"--dims '\$\(id\)=1..8'"):
        network_of('g (float["$(id)"] a, float["$(id)"] b) => (y) { y = Add(a, b) }')


@pytest.mark.parametrize(
    ("model", "typed"),
    [
        (merged_decoder, []),
        (merged_decoder, ["--dims", "batch_size=1,sequence_length=1..9,past_sequence_length=1..20"]),
        (merged_decoder, ["--input", "input_ids[1,1..9]", "--precision", "fp16"]),
        (lambda: without_dim_names(merged_decoder()), []),
    ],
)
def test_a_merged_decoder_gets_a_command_for_each_branch(model, typed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(), "my model.onnx")
    assert main(["my model.onnx", "-o", "m.engine", "--optimization_level", "0", "--no_verify", *typed]) == 1
    commands = [shlex.split(line) for line in capsys.readouterr().err.splitlines() if line.startswith("  mo ")]
    for words in commands:
        assert set(typed) <= set(words)
        assert main(words[1:]) == 0
    assert sorted(path.name for path in tmp_path.glob("*.engine")) == ["m.first.engine", "m.with_past.engine"]


def test_another_if_on_an_input_is_built(builds):
    model = parse("""g (float[n] a, float[n] b, bool c) => (y) {
        y = If(c) <then_branch = t () => (p) { p = Abs(a) }, else_branch = e () => (q) { q = Neg(b) }>
    }""")
    builds(model, dims="n=1..4")
