import pytest

from .applying import applied, weight_shapes

SHUFFLE = """g (float[N,12,4,6] x) => (y) {
    groups = Reshape(x, apart) swapped = Transpose<perm=%s>(groups) y = Reshape(swapped, together)
}"""


@pytest.mark.parametrize(("apart", "perm"), [([0, 3, 4, 4, 6], [0, 2, 1, 3, 4]), ([-1, 2, 6, 24], [0, 2, 1, 3])])
def test_a_shuffle_is_a_gather(apart, perm):
    result = applied("gather_shuffled_channels", SHUFFLE % perm, {"apart": apart, "together": [-1, 12, 4, 6]})
    assert result.op_types == ["Gather"]


@pytest.mark.parametrize("perm", [[0, 2, 1, 4, 3], [0, 1, 3, 2, 4], [1, 0, 2, 3, 4]])
def test_moving_pixels_or_samples_is_no_shuffle(perm):
    result = applied("gather_shuffled_channels", SHUFFLE % perm, {"apart": [0, 3, 4, 4, 6], "together": [-1, 12, 4, 6]})
    assert "Gather" not in result.op_types


def test_even_and_odd_channels_taken_through_the_batch_axis():
    model = """g (float[N,12,4,6] x) => (even, odd) <int64 zero = {0}, int64 one = {1}> {
        pairs = Reshape(x, apart) swapped = Transpose<perm=[1,0,2]>(pairs) both = Reshape(swapped, together)
        even = Gather(both, zero) odd = Gather(both, one)
    }"""
    result = applied("gather_shuffled_channels", model, {"apart": [-1, 2, 24], "together": [2, -1, 6, 4, 6]})
    assert result.op_types == ["Gather", "Gather"]


def test_the_gathers_of_a_split_shuffle_also_pad(block):
    model = """g (float[N,16,4,6] x) => (y, kept) {
        c = Conv(x, first) groups = Reshape(c, apart) swapped = Transpose<perm=[0,2,1,3,4]>(groups)
        shuffled = Reshape(swapped, together) kept, half = Split<axis=1>(shuffled) y = Conv(half, last)
    }"""
    weights = {"first": (20, 16, 1, 1), "last": (16, 10, 1, 1), "apart": [0, 2, 10, 4, 6], "together": [0, 20, 4, 6]}
    result = applied("gather_shuffled_channels pad_channels", model, weights)
    assert sorted(result.op_types) == ["Conv", "Conv", "Gather", "Gather"]
    assert weight_shapes(result)[1] == (16, 16)


PATCHES = "g (float[%s] x) => (y) { a = Reshape(x, apart) t = Transpose<perm=%s>(a) y = Reshape(t, together) }"


@pytest.mark.parametrize("batch", ["1", "N"])
def test_a_map_is_cut_into_patches_by_a_gather(batch):
    sizes = {"apart": [-1, 5, 3, 2, 4, 2], "together": [-1, 12, 5]}
    result = applied("gather_patches", PATCHES % (f"{batch},5,6,8", [0, 3, 5, 2, 4, 1]), sizes)
    assert result.op("Transpose")["perm"] == (0, 2, 3, 1)
    assert "Gather" in result.op_types


@pytest.mark.parametrize("batch", ["1", "N"])
def test_patches_are_joined_by_a_gather(batch):
    sizes = {"apart": [-1, 2, 2, 3, 4, 5], "together": [-1, 5, 6, 8]}
    result = applied("gather_patches", PATCHES % (f"{batch},4,12,5", [0, 5, 3, 1, 4, 2]), sizes)
    assert result.op("Transpose")["perm"] == (0, 3, 1, 2)
    assert "Gather" in result.op_types


@pytest.mark.parametrize("perm", [[0, 3, 5, 2, 1, 4], [3, 0, 5, 2, 4, 1]])
def test_patches_that_mix_channels_or_samples_stay(perm):
    sizes = {"apart": [-1, 5, 3, 2, 4, 2], "together": [-1, 12, 5]}
    assert not applied("gather_patches", PATCHES % ("2,5,6,8", perm), sizes).fired("gather_patches")
