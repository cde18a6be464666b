import itertools

import numpy as np
import pytest

from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds

FAR = 2**63 - 1


def vectors(**values):
    return {name: np.array(value, np.int64) for name, value in values.items()}


@pytest.mark.parametrize("dtype", ["float", "float16", "int64", "bool"])
def test_every_type_moves(dtype):
    lines = [
        *("Transpose(x)", "Flatten<axis=2>(x)", "Unsqueeze(x, ends)", "Squeeze(x, one)", "Reshape(x, target)"),
        *("Concat<axis=-1>(x, x)", "Tile(x, times)", "Expand(x, times)", "Slice(x, one, far, zero)"),
        *("Pad(x, pads)", "a, b = Split<num_outputs=2>(x); Concat<axis=0>(b, a)"),
    ]
    weights = vectors(ends=[0, -1], one=[1], zero=[0], far=[FAR], target=[0, -1], times=[1, 3, 1], pads=[1, 0, 2] * 2)
    built_and_compared(all_of(f"{dtype}[N,1,M] x", *lines), weights=weights)


def test_slices_of_a_dynamic_axis_clamp():
    spans = [(1, FAR, 1), (-3, -1, 1), (0, 5, 2), (-1, -FAR, -1), (5, 1, -2), (-5, 9, 3), (5, 6, 1), (0, 3, FAR)]
    spans.append((3, FAR, -1))
    weights = vectors(
        axis=[1], **{f"{key}{at}": [n] for at, span in enumerate(spans) for key, n in zip("set", span, strict=True)}
    )
    lines = [f"Slice(x, s{at}, e{at}, axis, t{at})" for at in range(len(spans))]
    built_and_compared(all_of("float[2,N] x", *lines), weights=weights, sizes=(2, 4, 7))


def test_slice_with_starts_ends_and_steps_from_inputs():
    model = all_of("float[6] x, int64[1] s, int64[1] e, int64[1] t", "Slice(x, s, e, , t)")
    x = np.arange(6, dtype=np.float32)
    cases = itertools.product((-9, -2, 0, 4, 9), (-9, -1, 3, 9), (-2, 1, 3))
    feeds = [{"x": x} | vectors(s=[s], e=[e], t=[t]) for s, e, t in cases]
    built_and_compared(model, feeds=feeds, shape_values="s[-9..0..9],e[-9..9],t[-2..1..3]")


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding_in_every_mode(mode):
    lines = [f'Pad<mode="{mode}">(x, {arguments})' for arguments in ("grow, fill", "mixed", "last, fill, axis", "p")]
    weights = vectors(grow=[1, 2, 2, 1], mixed=[0, -1, 0, 2], last=[2, 1], axis=[-1]) | {
        "fill": np.array(3, np.float32)
    }
    feeds = [{"x": np.arange(4 * n, dtype=np.float32).reshape(4, n)} | vectors(p=[0, n - 4, 1, 2]) for n in (4, 6)]
    model = all_of("float[4,N] x, int64[4] p", *lines)
    built_and_compared(model, weights=weights, feeds=feeds, shape_values="p[0,0..2,1,2]")


def test_blocks_between_depth_and_space():
    lines = "DepthToSpace<blocksize=2>(x)", 'DepthToSpace<blocksize=2, mode="CRD">(x)', "SpaceToDepth<blocksize=2>(x)"
    built_and_compared(all_of("float[N,8,H,W] x", *lines), sizes=(2, 4))


def test_expanding_a_dim_that_may_be_one():
    feeds = [{"x": np.arange(n, dtype=np.float32), "z": np.ones((2, 3), np.float32)} for n in (1, 3)]
    built_and_compared(all_of("float[N] x, float[2,3] z", "s = Shape(z); Expand(x, s)"), feeds=feeds)


def test_shapes_from_the_values_of_an_input():
    lines = "Reshape(x, s)", "ConstantOfShape(s)", "Tile(x, s)", "Expand(one, s)"
    feeds = [{"x": np.arange(4 * n, dtype=np.float32).reshape(n, 4)} | vectors(s=[2, 2 * n]) for n in (1, 3)]
    model = all_of("float[N,4] x, int64[2] s", *lines, constants="float one = {1}")
    built_and_compared(model, feeds=feeds, shape_values="s[2,2..6]")


def test_a_target_that_inference_knows_needs_no_shape_layers():
    line = "s = Shape<end=2>(x); t = Concat<axis=0>(s, heads); Reshape(x, t)"
    network = built_and_compared(all_of("float[N,S,6] x", line), weights=vectors(heads=[2, 3]), build=False)
    assert layer_kinds(network) == {"SHUFFLE": 1}


def test_reverse_sequence():
    feed = {"x": np.arange(12, dtype=np.float32).reshape(4, 3)} | vectors(n=[1, 4, 2])
    built_and_compared(all_of("float[4,3] x, int64[3] n", "ReverseSequence(x, n)"), feeds=[feed])
