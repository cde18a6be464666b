import numpy as np
import pytest

import mo


@pytest.fixture
def misweigh():
    """Makes a wrong transform, which scales the first element of a named constant."""

    def make(name, factor):
        @mo.graph_transform()
        def misweigh(graph, context):
            for op in graph.walk():
                for index, data in enumerate(op.inputs):
                    if data.name == name and data.is_constant:
                        value = np.array(data.value)
                        value.flat[0] *= factor
                        graph.set_input(op, index, context.builder(op).constant(value))

        return misweigh

    return make
