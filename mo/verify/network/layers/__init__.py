"""The arithmetic of TensorRT's layers, a file for each family. Importing this package registers every kernel."""

from mo.verify.network.layers import (  # noqa: F401
    attention,
    convolution,
    detection,
    indexing,
    matrices,
    movement,
    normalization,
    pointwise,
    pooling,
    quantization,
    reduction,
    sampling,
    sources,
)
