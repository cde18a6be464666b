import shlex

import onnx
import pytest

import mo
from mo.cli.main import main
from mo.driver.inspection import inspection
from tests.extensions.spelling import spelled

ATTENTION = "Softmax(q @ Transpose(k, perm=[0,1,3,2])) @ k"
MASKED = "y = Softmax(q @ Transpose(k, perm=[0,1,3,2]) + m) @ k"
NAMED = "float[b,2,s,8] q, float[b,2,s,8] k"
CACHED = "float[b,2,s,8] q, float[b,2,n,8] past_key", f"k = Concat(past_key, q, axis=2); y = {ATTENTION}"
FALLBACK = "Time it where it will run: on several providers, Attention falls back to the CPU."


def hint_of(inputs, formula=f"y = {ATTENTION}", opset=23, **flags):
    return mo.convert_model(spelled(inputs, formula, opset), no_verify=True, **flags).report["hint"]


@pytest.mark.parametrize(
    ("inputs", "opset", "flags", "advice"),
    [
        (NAMED, 23, {}, '--dims "b=1..,s=1.."'),
        (NAMED, 23, {"input": "q[1..4,2,1..9,8],k[1..4,2,1..9,8]"}, '--dims "b=1..4,s=1..9"'),
        (NAMED, 23, {"dims": "b=0..4"}, '--dims "b=1..4,s=1.."'),
        ("float[1,2,?,8] q, float[1,2,5,8] k", 23, {}, '--input "q[1,2,1..,8]"'),
    ],
)
def test_the_missing_flags_are_given(inputs, opset, flags, advice):
    assert hint_of(inputs, opset=opset, **flags)[0] == f"1 attention block would fuse with {advice}"


def test_a_newer_opset_is_urged_only_for_a_decoder_with_a_cache():
    hint = hint_of(*CACHED, opset=17)
    assert hint[0] == '1 attention block would fuse with --opset 23 --dims "b=1..,s=1..,n=?"'
    assert FALLBACK in hint
    assert hint_of(NAMED, opset=17) == []


def test_an_engine_needs_no_opset():
    pytest.importorskip("tensorrt_rtx")
    hint = hint_of(NAMED, opset=17, backend="tensorrt", input="q[1..4,2,1..9,8],k[1..4,2,1..9,8]")
    assert hint[0] == '1 attention block would fuse with --dims "b=1..4,s=1..9"'


def test_a_cache_may_stay_empty():
    inputs = "float[b,2,s,8] q, float[b,2,n,8] old"
    assert 'n=?"' in hint_of(inputs, f"k = Concat(old, q, axis=2); y = {ATTENTION}")[0]


@pytest.mark.parametrize(
    ("formula", "flags"),
    [
        (f"y = {ATTENTION}", {"opset": 23, "dims": "b=1..4,s=1..9"}),
        ("y = Softmax(Tanh(Tanh(q @ Transpose(k, perm=[0,1,3,2])))) @ k", {}),
        (f"y = {ATTENTION}", {"disable": "fuse_attention"}),
        (f"y = {ATTENTION}", {"opset": 23, "input": "q[1..4,2,1..9,8],k[1..2,2,1..9,8]"}),
        ("y = Softmax(q @ Transpose(k, perm=[0,1,3,2]), axis=1) @ k", {}),
    ],
)
def test_there_is_no_hint_where_no_flag_would_help(formula, flags):
    assert hint_of(NAMED, formula, **flags) == []


def test_an_opset_that_was_chosen_is_not_argued_with():
    assert mo.convert_model(spelled(*CACHED, 17), no_verify=True, opset=17).report["hint"] == []


def test_a_block_that_no_flag_can_fuse_is_told_so():
    model = spelled(NAMED, "p = Softmax(q @ Transpose(k, perm=[0,1,3,2])); y = p @ k + ReduceMax(p)")
    report = mo.convert_model(model, no_verify=True, explain="fuse_attention").report
    assert report["hint"] == []
    assert "needs its scores or weights too" in report["explanations"]["fuse_attention"][1]


def test_the_hint_costs_no_second_compile():
    compiles = []
    count = mo.graph_transform(name="count", phase="front")(lambda graph, context: compiles.append(graph))
    assert hint_of(NAMED, extensions=[count])[0].startswith("1 attention block would fuse")
    assert len(compiles) == 1


def test_every_obstacle_of_a_block_is_explained():
    model = spelled(f"{NAMED}, float[b,1,s,s] m", MASKED, 17)
    reason = mo.convert_model(model, no_verify=True, explain="fuse_attention").report["explanations"]["fuse_attention"][
        1
    ]
    assert all(remedy in reason for remedy in ("--opset 23", "dims of one name equal", "ranges from 1"))


@pytest.mark.parametrize(("mask", "blocks"), [("float[b,1,s,s] m", 1), ("float[other,1,s,s] m", 0)])
def test_a_block_counts_only_if_the_names_make_its_dims_equal(mask, blocks):
    model = spelled(f"{NAMED}, {mask}", MASKED, 23)
    hint = mo.convert_model(model, no_verify=True).report["hint"]
    ranges = "b=1..,s=1.." if blocks else "b=1..,s=1..,other=1.."
    followed = mo.convert_model(model, no_verify=True, opset=23, dims=ranges)
    assert followed.report["after"]["ops"].get("Attention", 0) == blocks
    assert hint[:1] == ([f'1 attention block would fuse with --dims "{ranges}"'] if blocks else [])


def test_no_block_is_promised_whose_size_depends_on_the_data():
    formula = "k = Concat(past_key, q, axis=2); r = Compress(q, keep, axis=2)"
    formula += "; y = Softmax(r @ Transpose(k, perm=[0,1,3,2])) @ k"
    hint = hint_of("float[1,2,5,8] q, float[1,2,n,8] past_key, bool[5] keep", formula, opset=17)
    assert hint == [
        '1 attention block might fuse with --opset 23 --dims "n=?"',
        "That declares dims of one name to be equal, and within those ranges.",
        FALLBACK,
        "--inspect compiles with those flags, and gives the count.",
    ]


def test_inspect_tries_the_flags(tmp_path):
    @mo.rule("Attention")
    def write_out(op, build):
        q, k, v = op.inputs
        return build.Einsum(
            build.Softmax(build.Einsum(q, k, equation="bhqd,bhkd->bhqk")), v, equation="bhqk,bhkd->bhqd"
        )

    onnx.save(spelled("float[2,2,5,8] q, float[2,2,5,8] k", f"y = {ATTENTION}", 17), tmp_path / "in.onnx")
    assert "  1 attention block would fuse with --opset 23" in inspection(tmp_path / "in.onnx", {})
    assert "worth trying:" not in inspection(tmp_path / "in.onnx", {"extensions": [write_out]})


def test_the_summary_gives_flags_that_work(tmp_path, capsys):
    onnx.save(spelled(NAMED, f"y = {ATTENTION}", 23), tmp_path / "in.onnx")
    command = [str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx"), "--no_verify"]
    assert main(command) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("hint: "))
    assert main([*command, *shlex.split(line.partition(" with ")[2])]) == 0
    assert "hint" not in capsys.readouterr().out.replace(str(tmp_path), "")
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Attention"]
