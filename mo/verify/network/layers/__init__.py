"""The arithmetic of TensorRT's layers, a file for each family. Importing this package registers every kernel."""

from mo.verify.network.layers import (  # noqa: F401
    attention,
    convolution,
    detection,
    gather_scatter,
    generators,
    matrices,
    normalization,
    pointwise,
    pooling,
    quantization,
    rearranging,
    reduction,
    sampling,
)
