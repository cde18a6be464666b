import numpy as np
import pytest
from onnx import helper, numpy_helper

from mo.errors import MoError
from mo.graph import Tensor, dtypes, storage
from mo.graph.graph import constant

NUMBERS = np.arange(4096, dtype=np.float32).reshape(64, 64)


@pytest.fixture
def lazy(tmp_path):
    (tmp_path / "weights").write_bytes(b"header" + NUMBERS.tobytes() + b"trailer")
    return Tensor(dtypes.FLOAT32, (64, 64), storage.Span(storage.SourceFile(tmp_path / "weights"), 6, NUMBERS.nbytes))


def test_lazy_tensor_is_like_one_in_memory(lazy, monkeypatch):
    monkeypatch.setattr(storage, "CHUNK", 1000)
    held = Tensor.of(NUMBERS)
    np.testing.assert_array_equal(lazy.array, NUMBERS, strict=True)
    assert max(map(len, lazy.chunks())) == 1000
    assert (lazy.digest(), lazy.likeness(), lazy.to_proto()) == (held.digest(), held.likeness(), held.to_proto())


def test_reshaping_reads_nothing_and_a_changed_file_is_an_error(lazy):
    lazy.span.file.path.write_bytes(b"other")
    flat = lazy.reshaped((4096,))
    with pytest.raises(MoError, match="has changed"):
        flat.array.sum()


@pytest.mark.parametrize("dtype", [dtype for dtype in dtypes.ALL if dtype is not dtypes.STRING], ids=str)
def test_tensor_spills_once_the_budget_is_spent(dtype, monkeypatch):
    monkeypatch.setattr(storage, "MEMORY_BUDGET", 0)
    array = (np.arange(3 * 6001).reshape(3, -1) % 2).astype(dtype.numpy).T
    tensor = Tensor.of(array)
    assert tensor.span is not None
    assert tensor.array.tobytes() == array.tobytes()
    assert tensor.to_proto().raw_data == numpy_helper.from_array(array).raw_data
    assert tensor.likeness() == Tensor(dtype, array.shape, array).likeness()


def test_budget_is_returned_when_a_tensor_goes(monkeypatch):
    monkeypatch.setattr(storage._Memory, "held", 0)
    monkeypatch.setattr(storage, "MEMORY_BUDGET", NUMBERS.nbytes)
    first = Tensor.of(NUMBERS)
    assert first.span is None
    assert Tensor.of(NUMBERS).span is not None
    del first
    assert Tensor.of(NUMBERS).span is None


def test_numbers_are_read_only(lazy):
    assert not Tensor.of(NUMBERS).array.flags.writeable
    assert not lazy.array.flags.writeable


def test_digest_tells_type_shape_and_sign_of_zero():
    arrays = np.float32([0, 0]), np.float32([0, -0.0]), np.int32([0, 0]), np.float32([[0, 0]]), ["a", "b"], ["ab", ""]
    assert len({Tensor.of(array).digest() for array in arrays}) == len(arrays)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensor(indices):
    tensor = Tensor(dtypes.FLOAT32, (2, 3), None)
    parts = numpy_helper.from_array(np.float32([7, 8])), numpy_helper.from_array(np.array(indices))
    tensor.sparse = helper.make_sparse_tensor(*parts, (2, 3))
    assert tensor.array.tolist() == [[0, 7, 0], [0, 0, 8]]


@pytest.mark.parametrize(("numbers", "wanted"), [([3] * 999, 3), ([3] * 999 + [4], None), ([], None), (["a"], None)])
def test_uniform_value(numbers, wanted):
    assert constant(Tensor.of(numbers)).uniform_value == wanted
