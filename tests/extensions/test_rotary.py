import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled, compiled_and_compared

SLICED = "a = Slice(x, [0], [4], [3]); b = Slice(x, [4], [8], [-1]);"
STRIDED = "a = Slice(x, [0], [8], [3], [2]); b = Slice(x, [1], [8], [3], [2]);"
PICKED = "p = Reshape(x, [2,3,5,4,2]); a = Gather(p, zero, axis=4); b = Gather(p, one, axis=4);"
TURNED = "y = x * cos + Concat(-b, a, axis=-1) * sin"
ANGLES = np.arange(20, dtype=np.float32).reshape(5, 4)
TWICE, PAIRED = np.tile(ANGLES, 2), ANGLES.repeat(2, axis=1)


def stacked(a, b):
    return f"Reshape(Concat(Unsqueeze({a}, [-1]), Unsqueeze({b}, [-1]), axis=-1), [0,0,0,-1])"


def result_of(formula, angles, inputs="float[2,3,5,8] x"):
    constants = {"cos": np.cos(angles), "sin": np.sin(angles), "zero": np.array(0), "one": np.array(1)}
    return compiled_and_compared(spelled(inputs, formula, 23, **constants))


@pytest.mark.parametrize(
    ("formula", "angles"),
    [
        (SLICED + TURNED, TWICE),
        ("a, b = Split(x, [4,4], axis=3);" + TURNED, TWICE),
        (f"{STRIDED} y = x * cos + {stacked('-b', 'a')} * sin", PAIRED),
        (f"{PICKED} y = x * cos + {stacked('-b', 'a')} * sin", PAIRED),
        (SLICED + "y = Concat(a * cos - b * sin, b * cos + a * sin, axis=3)", ANGLES),
        (f"{STRIDED} y = {stacked('a * cos - b * sin', 'a * sin + b * cos')}", ANGLES),
        (f"{PICKED} y = {stacked('a * cos - b * sin', 'a * sin + b * cos')}", ANGLES),
    ],
)
def test_a_spelling_is_fused(formula, angles):
    assert result_of(formula, angles).op_types == ["RotaryEmbedding"]


@pytest.mark.parametrize(
    ("formula", "angles"),
    [
        (SLICED + TURNED, PAIRED),
        (SLICED + TURNED.replace("-b, a", "-a, b"), TWICE),
        (STRIDED + TURNED, TWICE),
        (f"{STRIDED} y = x * cos + {stacked('-b', 'a')} * sin", TWICE),
        (f"{SLICED} y = x * cos + {stacked('-b', 'a')} * sin", PAIRED),
        (SLICED + "y = Concat(b * cos - a * sin, b * sin + a * cos, axis=3)", ANGLES),
        (SLICED + TURNED, np.stack([TWICE, 2 * TWICE, TWICE])),
    ],
)
def test_a_look_alike_is_left(formula, angles):
    assert "RotaryEmbedding" not in result_of(formula, angles).op_types


def test_tokens_may_come_before_heads():
    assert "RotaryEmbedding" in result_of(SLICED + TURNED, TWICE[:, None], "float[2,5,3,8] x").op_types


@pytest.mark.parametrize(("rest", "is_whole"), [("[8], [11]", True), ("[7], [10]", False)])
def test_the_rest_of_a_head_passes_through_the_op(rest, is_whole):
    formula = f"x = Slice(z, [0], [8], [3]); {SLICED} y = Concat({TURNED[3:]}, Slice(z, {rest}, [3]), axis=-1)"
    op_types = result_of(formula, TWICE, "float[2,3,5,11] z").op_types
    assert "RotaryEmbedding" in op_types and (len(op_types) == 1) == is_whole


@pytest.mark.parametrize(("rest", "is_whole"), [("[8], [11]", True), ("[7], [10]", False)])
def test_so_it_does_where_the_source_has_the_op(rest, is_whole):
    formula = f"y = Concat(RotaryEmbedding(Slice(z, [0], [8], [3]), cos, sin), Slice(z, {rest}, [3]), axis=-1)"
    op_types = result_of(formula, np.stack([ANGLES, 2 * ANGLES]), "float[2,3,5,11] z").op_types
    assert (op_types == ["RotaryEmbedding"]) == is_whole


@pytest.mark.parametrize(
    ("doubled", "rotation"),
    [
        ("Concat(t, t, axis=-1)", SLICED + TURNED),
        ("Tile(t, [1,1,2])", SLICED + TURNED),
        ("Gather(t, [0,0,1,1,2,2,3,3], axis=2)", f"{STRIDED} y = x * cos + {stacked('-b', 'a')} * sin"),
        ("Reshape(Tile(Unsqueeze(t, [3]), [1,1,1,2]), [0,0,8])", f"{STRIDED} y = x * cos + {stacked('-b', 'a')} * sin"),
    ],
)
def test_tables_are_never_doubled(doubled, rotation):
    formula = f"e = {doubled}; cos = Unsqueeze(Cos(e), [1]); sin = Unsqueeze(Sin(e), [1]); {rotation}"
    result = compiled_and_compared(spelled("float[B,3,S,8] x, float[B,S,4] t", formula, 23), dims="B=1..,S=1..")
    assert result.op_types == ["Cos", "Sin", "RotaryEmbedding"]


def test_tables_from_outside_are_left_with_the_reason():
    model = spelled("float[2,3,5,8] x, float[5,8] cos, float[5,8] sin", SLICED + TURNED, 23)
    lines = compiled(model, explain="fuse_rotary_embedding").context.explanations["fuse_rotary_embedding"]
    assert "fired 0 times" in lines[0] and "do not visibly hold one angle" in lines[1]
