"""Small decoders with a cache, with the interface that optimum gives them."""

import numpy as np

from tests.support import parse

MASK = "past_sequence_length + sequence_length"
_CONSTANTS = """int64[4] heads = {0,0,2,8}, int64[3] joined = {0,0,16}, int64[2] middle = {1,2},
    float scale = {0.35}, float lowest = {-1e30}, float zero = {0}"""
_LAYERS = range(2)
_CACHES = [f"{layer}.{kind}" for layer in _LAYERS for kind in ("key", "value")]


def _step(has_past, end=""):
    """`end` keeps the names of two branches apart."""
    lines = [
        "words$ = Gather(embedding, input_ids)  places$ = Gather(positions, position_ids)  x0$ = Add(words$, places$)",
        "kept$ = Cast<to=9>(attention_mask)  row$ = Where(kept$, zero, lowest)  bias$ = Unsqueeze(row$, middle)",
    ]
    for n in _LAYERS:
        for kind in ("query", "key", "value"):
            split = f"{kind}{n}$" if has_past or kind == "query" else f'"present.{n}.{kind}$"'
            lines.append(
                f"{kind}{n}a$ = MatMul(x{n}$, {kind}{n}w)  {kind}{n}b$ = Reshape({kind}{n}a$, heads)"
                f"  {split} = Transpose<perm=[0,2,1,3]>({kind}{n}b$)"
            )
            if has_past and kind != "query":
                lines.append(f'"present.{n}.{kind}$" = Concat<axis=2>("past_key_values.{n}.{kind}", {split})')
        lines.append(
            f'k{n}$ = Transpose<perm=[0,1,3,2]>("present.{n}.key$")  s{n}$ = MatMul(query{n}$, k{n}$)'
            f"  t{n}$ = Mul(s{n}$, scale)  u{n}$ = Add(t{n}$, bias$)  p{n}$ = Softmax<axis=-1>(u{n}$)"
            f'  a{n}$ = MatMul(p{n}$, "present.{n}.value$")  b{n}$ = Transpose<perm=[0,2,1,3]>(a{n}$)'
            f"  c{n}$ = Reshape(b{n}$, joined)  x{n + 1}$ = Add(x{n}$, c{n}$)"
        )
    return "\n".join([*lines, f"logits$ = MatMul(x{len(_LAYERS)}$, head)"]).replace("$", end)


def _outputs(end=""):
    return ", ".join([f"logits{end}", *(f'"present.{cache}{end}"' for cache in _CACHES)])


def _model(body, mask, *more_inputs):
    inputs = [
        "int64[batch_size,sequence_length] input_ids",
        f'int64[batch_size,"{mask}"] attention_mask',
        "int64[batch_size,sequence_length] position_ids",
        *(f'float[batch_size,2,past_sequence_length,8] "past_key_values.{cache}"' for cache in _CACHES),
        *more_inputs,
    ]
    shapes = {"embedding": (50, 16), "positions": (40, 16), "head": (16, 50)}
    shapes |= {f"{kind}{n}w": (16, 16) for n in _LAYERS for kind in ("query", "key", "value")}
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.25, shape).astype(np.float32) for name, shape in shapes.items()}
    return parse(f"g ({', '.join(inputs)}) => ({_outputs()}) <{_CONSTANTS}> {{ {body} }}", 18, weights)


def decoder(mask=MASK):
    return _model(_step(has_past=True), mask)


def merged_decoder():
    later, first = (f"b () => ({_outputs(end)}) {{ {_step(end == '_t', end)} }}" for end in ("_t", "_e"))
    body = f"[merged] {_outputs()} = If<then_branch = {later}, else_branch = {first}>(use_cache_branch)"
    return _model(body, MASK, "bool[1] use_cache_branch")


def without_dim_names(model):
    for dim in (dim for info in model.graph.input for dim in info.type.tensor_type.shape.dim):
        dim.ClearField("dim_param")
    return model
