import pytest


@pytest.fixture(params=[8, 16])
def block(request, monkeypatch):
    """The rules see each block size in turn, whatever this CPU has."""
    monkeypatch.setattr("mo.back.onnx.target.channel_block_size", lambda: request.param)
    return request.param
