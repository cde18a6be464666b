"""Small causal decoders with optimum's interface, and with their masks in the forms that exporters have written."""

import numpy as np

from tests.support import parse

VOCABULARY, HEADS = 50, 4
DIMS = "sequence_length=1..,past_sequence_length=?"

_SIZES = """
    ids_shape = Shape(input_ids)  batch = Gather(ids_shape, i0)  tokens = Gather(ids_shape, i1)
    past_shape = Shape("past_key_values.0.key")  past = Gather(past_shape, i2)  total = Add(past, tokens)
    batch_ = Unsqueeze(batch, a0)  tokens_ = Unsqueeze(tokens, a0)  past_ = Unsqueeze(past, a0)
    total_ = Unsqueeze(total, a0)  matrix = Concat<axis=0>(tokens_, total_)
    keys = Range(i0, total, i1)  slots = Range(past, total, i1)  queries = Unsqueeze(slots, a1)
    padding = Unsqueeze(attention_mask, a12)  kept = Cast<to=9>(padding)"""

_FILLED = """
    full = Expand(lowest, matrix)  upper = Trilu(full, i1)  future = Greater(keys, queries)
    factor = Cast<to=1>(future)  plain = Mul(upper, factor)
    whole = Concat<axis=0>(batch_, a1, matrix)  causal = Expand(plain, whole)
    floats = Cast<to=1>(padding)  sum = Add(causal, floats)  is_padding = Equal(sum, zero)
    filled = Where(is_padding, lowest, causal)"""

_GRID = """
    rows = Range(i0, batch, i1)  news = Range(i0, tokens, i1)
    r0 = Unsqueeze(rows, a123)  r2 = Unsqueeze(news, a1)
    e0 = Expand(r0, whole)  e1 = Expand(i0, whole)  e2 = Expand(r2, whole)  e3 = Expand(keys, whole)
    g0 = Unsqueeze(e0, last)  g1 = Unsqueeze(e1, last)  g2 = Unsqueeze(e2, last)  g3 = Unsqueeze(e3, last)
    grid = Concat<axis=-1>(g0, g1, g2, g3)"""

_SEEN = "earlier = LessOrEqual(keys, queries)  seen = And(earlier, kept)"

# Each makes the heads `$c` of the queries, the keys or the values.
_PLAIN = "$a = MatMul(x#, $w)  $b = Reshape($a, split)  $c = Transpose<perm=[0,2,1,3]>($b)"
BIASED = _PLAIN.replace(
    "$a = MatMul(x#, $w)", "$m = MatMul(x#, $w)  $s = ReduceMax<keepdims=0>($w, a0)  $a = Add($m, $s)"
)
NORMALIZED = (
    _PLAIN.replace("$c =", "$t =") + "  $g = Concat<axis=0>(frequencies, frequencies)  $c = LayerNormalization($t, $g)"
)

# Each makes `mask`, which is added to the scores.
MASKS = {
    "boolean": f"{_SEEN}  mask = Where(seen, zero, minus_infinity)",
    "lowest": f"{_SEEN}  mask = Where(seen, zero, lowest)",
    "filled": f"{_FILLED}  mask = Identity(filled)",
    "scattered": f"{_FILLED} {_GRID}  mask = ScatterND(causal, grid, filled)",
    "joined": """
        square = Concat<axis=0>(tokens_, tokens_)  full = Expand(lowest, square)  count = Range(i0, tokens, i1)
        next = Add(count, i1)  ends = Unsqueeze(next, a1)  earlier = Less(count, ends)  new = Where(earlier, zero, full)
        block = Concat<axis=0>(tokens_, past_)  old = Expand(zero, block)  causal = Concat<axis=-1>(old, new)
        floats = Cast<to=1>(padding)  inverted = Sub(one, floats)  is_padding = Cast<to=9>(inverted)
        hidden = Where(is_padding, lowest, inverted)  mask = Add(hidden, causal)""",
    "window": f"""{_SEEN}  first = Sub(queries, i2)  near = GreaterOrEqual(keys, first)  within = And(seen, near)
        mask = Where(within, zero, lowest)""",
    "alibi": f"""{_SEEN}  hidden = Where(seen, zero, lowest)  distances = Cast<to=1>(keys)
        ramps = Mul(slopes, distances)  mask = Add(ramps, hidden)""",
    "cut": """rows = Slice(triangle, past_, total_, a0)  earlier = Slice(rows, a0, total_, a1)
        seen = And(earlier, kept)  mask = Where(seen, zero, lowest)""",
    # These let some query see a later key.
    "padding alone": "mask = Where(kept, zero, lowest)",
    "one ahead": """next = Add(queries, i1)  earlier = LessOrEqual(keys, next)  seen = And(earlier, kept)
        mask = Where(seen, zero, lowest)""",
    "prefix": f"{_SEEN}  is_prefix = Less(keys, i2)  either = Or(seen, is_prefix)  mask = Where(either, zero, lowest)",
    "cut too low": """first = Add(past_, a1)  end = Add(total_, a1)  rows = Slice(triangle, first, end, a0)
        earlier = Slice(rows, a0, total_, a1)  seen = And(earlier, kept)  mask = Where(seen, zero, lowest)""",
    "weak": f"{_SEEN}  mask = Where(seen, zero, minus_ten)",
    "reversed": "later = GreaterOrEqual(keys, queries)  seen = And(later, kept)  mask = Where(seen, zero, lowest)",
    "unmasked rows": f"""{_SEEN}  hidden = Where(seen, zero, lowest)  peak = ReduceMax(hidden, last)
        sees = Equal(peak, zero)  factor = Cast<to=1>(sees)  mask = Mul(hidden, factor)""",
}


def causal_decoder(
    mask="boolean", kv_heads=2, size=16, rotary=True, guarded=None, softcap=False, layers=2, extra="", projection=_PLAIN
):
    """Without `rotary`, it adds a row of a table for each position, as GPT-2 does."""
    width = HEADS * size
    guarded = mask == "boolean" if guarded is None else guarded
    lines = [_SIZES, MASKS[mask], "words = Gather(embedding, input_ids)"]
    if rotary:
        lines.append(
            """x0 = Identity(words)  places = Cast<to=1>(position_ids)  column = Unsqueeze(places, a13)
            angles = Mul(column, frequencies)  twice = Concat<axis=-1>(angles, angles)
            cos = Cos(twice)  sin = Sin(twice)"""
        )
    else:
        lines.append("places = Gather(positions, position_ids)  x0 = Add(words, places)")
    shapes = {"embedding": (VOCABULARY, width), "positions": (2048, width), "head": (width, VOCABULARY)}
    layer = _layer(rotary, kv_heads < HEADS, guarded, softcap, projection)
    for n in range(layers):
        lines.append(layer.replace("#", str(n)).replace("@", str(n + 1)))
        shapes |= {f"q{n}w": (width, width), f"o{n}w": (width, width)}
        shapes |= {f"{kind}{n}w": (width, kv_heads * size) for kind in "kv"}
    lines += [f"logits = MatMul(x{layers}, head)", extra]
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, width**-0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    weights["embedding"] *= width**0.5
    weights |= _constants(kv_heads, size) | {"triangle": np.tri(64, dtype=bool)}
    caches = [f"{n}.{kind}" for n in range(layers) for kind in ("key", "value")]
    inputs = [
        "int64[batch_size,sequence_length] input_ids",
        'int64[batch_size,"past_sequence_length + sequence_length"] attention_mask',
        "int64[batch_size,sequence_length] position_ids",
        *(f'float[batch_size,{kv_heads},past_sequence_length,{size}] "past_key_values.{each}"' for each in caches),
    ]
    outputs = ["logits", *(f'"present.{each}"' for each in caches), *(["extra"] if extra else [])]
    return parse(f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}", 18, weights)


def _layer(rotary, repeats, guarded, softcap, projection):
    lines = []
    for kind in "qkv":
        text = projection
        if rotary and kind != "v":
            text += """  $lo, $hi = Split<axis=3, num_outputs=2>($c)  $neg = Neg($hi)
                $turned = Concat<axis=-1>($neg, $lo)
                $x = Mul($c, cos)  $y = Mul($turned, sin)  $d = Add($x, $y)"""
        else:
            text += "  $d = Identity($c)"
        if kind != "q":
            cache = "#.key" if kind == "k" else "#.value"
            text += f'  "present.{cache}" = Concat<axis=-2>("past_key_values.{cache}", $d)'
            if repeats:
                text += f"""  $e = Unsqueeze("present.{cache}", a2)  $f = Expand($e, copies)
                    $to = Concat<axis=0>(batch_, heads, total_, size)  $all = Reshape($f, $to)"""
            else:
                text += f'  $all = Identity("present.{cache}")'
        lines.append(text.replace("$", f"{kind}#"))
    lines.append("kt# = Transpose<perm=[0,1,3,2]>(k#all)  s# = MatMul(q#d, kt#)  t# = Mul(s#, scale)")
    lines.append("capped# = Tanh(t#)  u# = Mul(capped#, cap)" if softcap else "u# = Identity(t#)")
    lines.append("m# = Add(u#, mask)  p# = Softmax<axis=-1>(m#)")
    lines.append("nan# = IsNaN(p#)  w# = Where(nan#, zero, p#)" if guarded else "w# = Identity(p#)")
    lines.append(
        """y# = MatMul(w#, v#all)  z# = Transpose<perm=[0,2,1,3]>(y#)  j# = Reshape(z#, joined)
        o# = MatMul(j#, o#w)  x@ = Add(x#, o#)"""
    )
    return "\n".join(lines)


def _constants(kv_heads, size):
    integers = {"i0": 0, "i1": 1, "i2": 2, "a0": [0], "a1": [1], "a2": [2], "last": [-1]}
    integers |= {"a12": [1, 2], "a13": [1, 3], "a123": [1, 2, 3], "heads": [HEADS], "size": [size]}
    integers |= {"split": [0, 0, -1, size], "joined": [0, 0, HEADS * size], "copies": [1, 1, HEADS // kv_heads, 1, 1]}
    floats = {"zero": 0, "one": 1, "minus_ten": -10, "cap": 3, "scale": 0.2}
    floats |= {"lowest": np.finfo(np.float32).min, "minus_infinity": -np.inf}
    floats |= {"frequencies": 0.5 ** np.arange(size // 2), "slopes": 0.5 ** np.arange(HEADS).reshape(-1, 1, 1)}
    return {name: np.array(value, np.int64) for name, value in integers.items()} | {
        name: np.array(value, np.float32) for name, value in floats.items()
    }


def decoder_feed(model, mask, tokens):
    """Random tokens, positions and caches. `mask` has a row of "0" and "1" for each sample."""
    rng = np.random.default_rng(len(mask[0]) + tokens)
    mask = np.array([list(map(int, row)) for row in mask], np.int64)
    batch, total = mask.shape
    feed = {"input_ids": rng.integers(0, VOCABULARY, (batch, tokens)), "attention_mask": mask}
    feed["position_ids"] = rng.integers(0, 30, (batch, tokens))
    for info in model.graph.input[3:]:
        _, heads, _, size = (dim.dim_value for dim in info.type.tensor_type.shape.dim)
        feed[info.name] = rng.normal(size=(batch, heads, total - tokens, size)).astype(np.float32)
    return feed
