"""One causal layer, in each of the forms that optimum exports, and an encoder for it."""

import json

import numpy as np
import onnx

from tests.support import parse

VOCABULARY, WIDTH, POSITIONS = 160, 128, 320
_CONSTANTS = """int64[4] heads = {0,0,2,64}, int64[3] joined = {0,0,128}, int64[2] middle = {1,2},
    int64[1] second = {1}, float scale = {0.125}, float lowest = {-1e9}, float zero = {0},
    int64 one = {1}, int64 two = {2}, int64 none = {0}"""
_IDS = "int64[batch_size,sequence_length] input_ids"
_POSITIONS = "int64[batch_size,sequence_length] position_ids"
_STATES = "float[batch_size,encoder_sequence_length,128] encoder_hidden_states"
_ENCODER_MASK = "int64[batch_size,encoder_sequence_length] encoder_attention_mask"
_KINDS = ("key", "value")


def _heads(result, source, weights):
    return f"""{weights}_a$ = MatMul({source}, {weights})  {weights}_b$ = Reshape({weights}_a$, heads)
        {result} = Transpose<perm=[0,2,1,3]>({weights}_b$)"""


def _attention(result, source, part, key, value, bias):
    return f"""{_heads(f"{part}_q$", source, f"{part}_query")}  {part}_k$ = Transpose<perm=[0,1,3,2]>({key})
        {part}_s$ = MatMul({part}_q$, {part}_k$)  {part}_t$ = Mul({part}_s$, scale)  {part}_u$ = Add({part}_t$, {bias})
        {part}_p$ = Softmax<axis=-1>({part}_u$)  {part}_a$ = MatMul({part}_p$, {value})
        {part}_b$ = Transpose<perm=[0,2,1,3]>({part}_a$)  {part}_c$ = Reshape({part}_b$, joined)
        {result} = Add({source}, {part}_c$)"""


def _bias(result, mask):
    return f"""{mask}_a$ = Cast<to=9>({mask})  {mask}_b$ = Where({mask}_a$, zero, lowest)
        {result} = Unsqueeze({mask}_b$, middle)"""


def _layer(has_past, has_encoder, is_causal=True, end=""):
    lines = [
        "words$ = Gather(embedding, input_ids)  places$ = Gather(positions, position_ids)  x$ = Add(words$, places$)"
    ]
    for kind in _KINDS:
        present = f'"present.0.decoder.{kind}$"'
        lines.append(_heads(f"new_{kind}$" if has_past else present, "x$", f"decoder_{kind}"))
        if has_past:
            lines.append(f'{present} = Concat<axis=2>("past_key_values.0.decoder.{kind}", new_{kind}$)')
    lines.append(
        f"""{_bias("padding$", "attention_mask")}
        sizes$ = Shape("present.0.decoder.key$")  total$ = Gather(sizes$, two)
        own$ = Shape(input_ids)  count$ = Gather(own$, one)  past$ = Sub(total$, count$)
        keys$ = Range(none, total$, one)  rows$ = Range(past$, total$, one)  queries$ = Unsqueeze(rows$, second)
        seen$ = LessOrEqual(keys$, {"queries$" if is_causal else "total$"})  bias$ = Where(seen$, padding$, lowest)"""
    )
    lines.append(_attention("y$", "x$", "decoder", '"present.0.decoder.key$"', '"present.0.decoder.value$"', "bias$"))
    if has_encoder:
        for kind in _KINDS:
            present = f'"present.0.encoder.{kind}$"'
            copied = f'{present} = Identity("past_key_values.0.encoder.{kind}")'
            lines.append(copied if has_past else _heads(present, "encoder_hidden_states", f"encoder_{kind}"))
        lines.append(_bias("cross$", "encoder_attention_mask"))
        lines.append(
            _attention("z$", "y$", "encoder", '"present.0.encoder.key$"', '"present.0.encoder.value$"', "cross$")
        )
    lines.append(f"logits$ = MatMul({'z$' if has_encoder else 'y$'}, head)")
    return "\n".join(lines).replace("$", end)


def _presents(parts, end=""):
    return [f'float[?,2,?,64] "present.0.{part}.{kind}{end}"' for part in parts for kind in _KINDS]


def _branch(has_past, parts, end):
    body = _layer(has_past, "encoder" in parts, end=end)
    return f"b () => (logits{end}, {', '.join(_presents(parts, end))}) {{ {body} }}"


def _weights(**shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(0, spread, shape).astype(np.float32) for name, (shape, spread) in shapes.items()}


def decoder(form="with_past", has_encoder=False, is_causal=True):
    """`form` is "first", "with_past" or "merged"."""
    parts = ["decoder", "encoder"] if has_encoder else ["decoder"]
    total = "sequence_length" if form == "first" else '"past_sequence_length + sequence_length"'
    inputs = [_IDS, f"int64[batch_size,{total}] attention_mask", _POSITIONS]
    if has_encoder:
        inputs += [_ENCODER_MASK] if form == "with_past" else [_ENCODER_MASK, _STATES]
    if form != "first":
        lengths = {"decoder": "past_sequence_length", "encoder": "encoder_sequence_length"}
        inputs += [f'float[batch_size,2,{lengths[x]},64] "past_key_values.0.{x}.{y}"' for x in parts for y in _KINDS]
    outputs = [f"float[?,?,{VOCABULARY}] logits", *_presents(parts[:1] if form == "with_past" else parts)]
    body = _layer(form == "with_past", has_encoder, is_causal)
    if form == "merged":
        inputs.append("bool[1] use_cache_branch")
        later, first = _branch(True, parts, "_t"), _branch(False, parts, "_e")
        names = ", ".join(each.split()[-1] for each in outputs)
        body = f"{names} = If<then_branch = {later}, else_branch = {first}>(use_cache_branch)"
    weights = _weights(
        embedding=((VOCABULARY, WIDTH), 1),
        positions=((POSITIONS, WIDTH), 0.5),
        head=((WIDTH, VOCABULARY), 0.3),
        **{f"{part}_{kind}": ((WIDTH, WIDTH), 0.1) for part in parts for kind in ("query", *_KINDS)},
    )
    return parse(f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) <{_CONSTANTS}> {{ {body} }}", 18, weights)


def encoder(mask="attention_mask"):
    """Its dims have the names that optimum gives to T5's."""
    inputs = ", ".join(f"int64[batch_size,encoder_sequence_length] {x}" for x in ("input_ids", mask, "token_type_ids"))
    body = f"""words = Gather(embedding, input_ids)  types = Gather(segments, token_type_ids)  x = Add(words, types)
        {_heads("k", "x", "own_key")}  {_heads("v", "x", "own_value")}  {_bias("bias", mask)}
        {_attention("last_hidden_state", "x", "own", "k", "v", "bias")}""".replace("$", "")
    weights = _weights(
        embedding=((VOCABULARY, WIDTH), 1),
        segments=((2, WIDTH), 1),
        **{f"own_{kind}": ((WIDTH, WIDTH), 0.1) for kind in ("query", *_KINDS)},
    )
    return parse(f"g ({inputs}) => (float[?,?,128] last_hidden_state) <{_CONSTANTS}> {{ {body} }}", 18, weights)


def save_export(folder):
    onnx.save(encoder(), folder / "encoder_model.onnx")
    for form, name in ("first", "model"), ("with_past", "with_past_model"), ("merged", "model_merged"):
        onnx.save(decoder(form, has_encoder=True), folder / f"decoder_{name}.onnx")
    (folder / "generation_config.json").write_text(json.dumps({"decoder_start_token_id": 7, "eos_token_id": None}))


def token_ids(rows, length):
    return np.random.default_rng(1).integers(2, VOCABULARY, (rows, length))
