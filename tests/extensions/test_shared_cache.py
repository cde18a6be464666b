"""GroupQueryAttention for `--backend onnxruntime`: the source's results for any mask, also from one shared buffer."""

import runpy
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import mo
from mo.cli.main import main
from tests.causal_decoders import BIASED, DIMS, NORMALIZED, causal_decoder, decoder_feed
from tests.support import assert_same, compiled, compiled_and_compared, run, session_for

RULE = "use_group_query_attention"
ONE_ROW = {"backend": "onnxruntime", "dims": f"batch_size=1,{DIMS}"}
BATCHES = {"backend": "onnxruntime", "dims": f"batch_size=1..,{DIMS}", "single_token_steps": True}

# Each is the rows of a mask, and the number of new tokens.
SINGLE = [(["1"], 1), (["00111"], 5), (["11100"], 5), (["1011011"], 3), (["0000011"], 4), (["0111"], 1), (["0000"], 2)]
BATCHED = [(["11111", "00111", "11010"], 5), (["11111", "00011", "10110", "00000"], 1)]


def checked(model, runs, **flags):
    """Compare with the source, once with caches of their own lengths and once with longer, shared ones."""
    feeds = [decoder_feed(model, *each) for each in runs]
    result = compiled_and_compared(model, feeds=feeds, **flags)
    assert result.op_types.count("GroupQueryAttention") == 2
    session = ort.InferenceSession(result.proto.SerializeToString())
    source = session_for(model)
    for feed in feeds:
        assert_same(run_in_place(session, feed), source.run(None, feed))
    return result


def run_in_place(session, feed):
    total = feed["attention_mask"].shape[1]
    binding, buffers = session.io_binding(), []
    binding.bind_output("logits")
    for name, value in feed.items():
        if name.startswith("past"):
            unused = total + 5 - value.shape[2]
            buffers.append(np.pad(value, ((0, 0), (0, 0), (0, unused), (0, 0)), constant_values=np.nan))
            cache = ort.OrtValue.ortvalue_from_numpy(buffers[-1])
            binding.bind_ortvalue_input(name, cache)
            binding.bind_ortvalue_output(name.replace("past_key_values", "present"), cache)
        else:
            binding.bind_cpu_input(name, value)
    session.run_with_iobinding(binding)
    return [binding.get_outputs()[0].numpy().copy(), *(buffer[:, :, :total] for buffer in buffers)]


def refusal(model, **flags):
    result = compiled(model, explain=RULE, **flags)
    assert "GroupQueryAttention" not in result.op_types
    return " ".join(result.context.refusals[RULE].values())


@pytest.mark.parametrize("mask", ["boolean", "lowest", "filled", "scattered", "joined", "window", "alibi"])
def test_every_causal_mask_gives_the_results_of_the_source(mask):
    checked(causal_decoder(mask), SINGLE + BATCHED, **BATCHES)


@pytest.mark.parametrize(
    "form",
    [{"mask": "joined", "guarded": True}, {"softcap": True}, {"mask": "filled", "kv_heads": 4, "rotary": False}],
    ids=str,
)
def test_other_forms_of_attention(form):
    checked(causal_decoder(**form), SINGLE + BATCHED, **BATCHES)


def test_a_mask_that_is_cut_from_a_constant_triangle():
    flags = ONE_ROW | {"dims": "batch_size=1,sequence_length=1..16,past_sequence_length=0..31"}
    checked(causal_decoder("cut"), SINGLE, **flags)
    assert "not known to hide every key" in refusal(causal_decoder("cut too low", layers=1), **flags)


def test_one_row_needs_no_flag_and_is_rotated_inside_the_op():
    result = checked(causal_decoder(), [*SINGLE, (["0" * 300 + "1" * 300], 400)], **ONE_ROW)
    assert not {"RotaryEmbedding", "Softmax", "Neg"} & set(result.op_types)
    assert all(op["do_rotary"] for op in result.graph.ops if op.type.endswith("GroupQueryAttention"))


def test_a_head_too_small_for_that_is_rotated_before_the_op():
    result = checked(causal_decoder(size=8, kv_heads=1), SINGLE, **ONE_ROW)
    assert [node.domain for node in result.proto.graph.node if node.op_type == "RotaryEmbedding"] == 4 * [
        "com.microsoft"
    ]


def test_heads_that_are_normalized_once_they_are_split_are_rotated_inside_the_op_too():
    assert "RotaryEmbedding" not in checked(causal_decoder(projection=NORMALIZED), SINGLE, **ONE_ROW).op_types


@pytest.mark.parametrize(
    ("form", "flags", "layers_saved"),
    [
        ({}, {}, 4),
        ({"projection": BIASED}, {}, 4),
        ({"projection": NORMALIZED}, {}, 0),
        ({"extra": "extra = Neg(v1a)"}, {}, 2),
        ({}, {"keep_precision": "keys"}, 2),
    ],
)
def test_int8_projections_are_packed_and_give_the_same_numbers(form, flags, layers_saved):
    model = causal_decoder(kv_heads=4, size=32, **form)
    next(node for node in model.graph.node if "k0w" in node.input).name = "keys"
    flags = ONE_ROW | {"quantize": "int8", "no_verify": True, "min_snr": 0} | flags
    flags["verify_inputs"] = decoder_feed(model, ["1" * 32], 32)
    packed, apart = (mo.convert_model(model, disable=off, **flags).to_proto() for off in ([], ["pack_projections"]))
    counts = [sum(node.op_type == "MatMulInteger" for node in each.graph.node) for each in (packed, apart)]
    assert counts[1] - counts[0] == layers_saved
    for feed in (decoder_feed(model, *each) for each in SINGLE):
        assert_same(run(packed, feed), run(apart, feed))


@pytest.mark.parametrize(("order", "splits"), [("q0a, k0a, v0a", 0), ("q0a, v0a, k0a", 1)])
def test_one_projection_is_not_split_for_the_op(order, splits):
    model = causal_decoder(kv_heads=4, layers=1)
    nodes = [node for node in model.graph.node if node.output[0] not in ("q0a", "k0a", "v0a")]
    fused = ["w = Concat<axis=1>(q0w, k0w, v0w)", "qkv = MatMul(x0, w)", f"{order} = Split<axis=2, num_outputs=3>(qkv)"]
    at = next(index for index, node in enumerate(nodes) if node.output == ["q0b"])
    nodes[at:at] = map(onnx.parser.parse_node, fused)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    feeds = [decoder_feed(model, *each) for each in SINGLE]
    assert compiled_and_compared(model, feeds=feeds, **ONE_ROW).op_types.count("Split") == splits


def test_steps_of_one_token_need_no_flag():
    dims = "batch_size=1..,sequence_length=1,past_sequence_length=?"
    checked(causal_decoder("padding alone"), BATCHED[1:], backend="onnxruntime", dims=dims)


@pytest.mark.parametrize("mask", ["boolean", "lowest"])
def test_the_standard_op_is_replaced_too(mask):
    source = causal_decoder(mask)
    standard = compiled(source, opset=23, dims=BATCHES["dims"])
    assert standard.op_types.count("Attention") == 2
    result = compiled(standard.proto, **BATCHES)
    assert (result.op_types.count("GroupQueryAttention"), result.op_types.count("Attention")) == (2, 0)
    session = ort.InferenceSession(result.proto.SerializeToString())
    for feed in (decoder_feed(source, *each) for each in SINGLE + BATCHED):
        assert_same(run_in_place(session, feed), run(source, feed))


def test_compiling_the_result_again_keeps_the_buffer_unread():
    source = causal_decoder()
    again = compiled(compiled(source, **ONE_ROW).proto, backend="onnxruntime", dims=DIMS)
    feed = decoder_feed(source, *SINGLE[3])
    assert_same(run_in_place(ort.InferenceSession(again.proto.SerializeToString()), feed), run(source, feed))


@pytest.mark.parametrize("mask", ["padding alone", "one ahead", "prefix", "weak", "reversed", "unmasked rows"])
def test_a_mask_that_shows_a_later_key_stays(mask):
    assert "not known to hide every key" in refusal(causal_decoder(mask, layers=1), **ONE_ROW)


@pytest.mark.parametrize(
    ("form", "flags", "reason"),
    [
        ({}, {"dims": f"batch_size=1..4,{DIMS}"}, "--single_token_steps"),
        ({}, {"dims": "batch_size=1,sequence_length=3,past_sequence_length=5"}, "fixed length"),
        ({}, {"precision": "fp16"}, "float32"),
        ({"size": 12}, {}, "multiple of 8"),
        ({"extra": 'extra = ReduceSum("present.0.key")'}, {}, "reads its cache too"),
        ({"extra": 'extra = ReduceSum("past_key_values.0.value")'}, {}, "reads its cache too"),
        ({}, {"output": "logits"}, "does not return"),
    ],
)
def test_what_the_kernel_or_a_shared_buffer_would_get_wrong_stays(form, flags, reason):
    assert reason in refusal(causal_decoder(layers=1, **form), **ONE_ROW | flags)


def test_standard_onnx_gets_none_of_it():
    result = compiled(causal_decoder(layers=1), dims=ONE_ROW["dims"])
    assert {node.domain for node in result.proto.graph.node} == {""}


def test_rotary_embeddings_use_the_runtimes_op_where_attention_stays():
    model = causal_decoder("prefix", layers=1)
    feeds = [decoder_feed(model, ["1111111", "0011111"], 3)]
    assert compiled_and_compared(model, feeds=feeds, **BATCHES).op_types.count("RotaryEmbedding") == 2


@pytest.mark.parametrize("batch", ["1..4", "2.."])
def test_verification_keeps_to_the_flag_and_pads_prompts_and_steps(batch):
    dims = f"batch_size={batch},sequence_length=1..16,past_sequence_length=0..31"
    result = mo.convert_model(causal_decoder("filled", layers=1), **BATCHES | {"dims": dims})
    assert result.verification.status == "verified"
    tried = "\n".join(result.verification.inputs)
    assert "input_ids[3,7], attention_mask[3,7]" in tried
    assert "input_ids[3,1], attention_mask[3,8]" in tried


def test_verification_notices_an_op_that_ignores_the_padding_in_front_of_a_prompt():
    @mo.rule("com.microsoft::GroupQueryAttention")
    def drop_bias_of_batched_prompts(op, build):
        if op.inputs[10].made_by("Mul"):
            return None
        sizes = build.Shape(op.inputs[0], end=2)
        is_right = build.Equal(build.ReduceMin(sizes), 1)
        return build.copy(op, [*op.inputs[:7], None, None, None, build.Mul(op.inputs[10], build.cast(is_right, "f"))])

    with pytest.raises(mo.MismatchError):
        mo.convert_model(causal_decoder(layers=1), extensions=[drop_bias_of_batched_prompts], **BATCHES)


@pytest.mark.parametrize("flags", [[], ["--dims", f"batch_size=1..4,{DIMS}", "--opset", "23"]])
def test_the_hint_names_flags_that_work(flags, tmp_path, capsys):
    onnx.save(causal_decoder(), tmp_path / "decoder.onnx")
    command = [str(tmp_path / "decoder.onnx"), "-o", str(tmp_path / "fast.onnx"), "--backend", "onnxruntime"]
    assert main([*command, "--no_verify", *flags]) == 0
    (hint,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("hint: 2 attention blocks"))
    advised = shlex.split(hint.partition("become GroupQueryAttention with ")[2])
    assert "--single_token_steps" in advised
    assert main([*command, "--no_verify", *flags, *advised]) == 0
    assert "hint: every cache can keep" in capsys.readouterr().out
    assert [node.op_type for node in onnx.load(tmp_path / "fast.onnx").graph.node].count("GroupQueryAttention") == 2


def test_the_hint_names_a_cache_that_cannot_be_shared():
    model = causal_decoder(extra='extra = ReduceSum("present.1.key")')
    result = mo.convert_model(model, **ONE_ROW)
    assert result.verification.status == "verified"
    assert result.report["hint"][0].endswith("but not past_key_values.1.key, past_key_values.1.value")


def test_comparing_keeps_to_the_flag():
    source = causal_decoder(layers=1)
    dims = "batch_size=1..4,sequence_length=1..16,past_sequence_length=0..31"
    result = compiled(source, **BATCHES | {"dims": dims}).proto
    assert mo.compare(source, result, dims=dims, single_token_steps=True).status == "verified"


@pytest.mark.parametrize("rotary", [True, False])
def test_the_example_gives_each_row_of_a_padded_batch_what_the_source_gives_it_alone(rotary):
    generate = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "generate.py"))["generate"]
    model = causal_decoder(rotary=rotary)
    session = ort.InferenceSession(compiled(model, **BATCHES).proto.SerializeToString())
    prompts = [[3, 1, 4, 1, 5], [9, 2], [6]]
    source = session_for(model)
    for prompt, generated in zip(prompts, generate(session, prompts, 6), strict=True):
        ids = prompt + generated[:-1]
        feed = decoder_feed(model, ["1" * len(ids)], len(ids))
        feed |= {"input_ids": np.array([ids]), "position_ids": np.arange(len(ids))[None]}
        assert source.run(["logits"], feed)[0][0, len(prompt) - 1 :].argmax(-1).tolist() == generated
