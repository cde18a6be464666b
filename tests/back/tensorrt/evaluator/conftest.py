import pytest


@pytest.fixture
def net():
    # Imported late, so that a missing TensorRT skips these tests and no others.
    from tests.back.tensorrt.evaluator.building import Net

    return Net()
